"""Transcendental functions on vectors: a range reduction, then a fit that is made here from the function itself."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tosajit.dialects import vector
from tosajit.dialects.elements import F32, F64, I32, I64, Element
from tosajit.dialects.vector import Index, Vec, select

_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 2**12) / 2**12  # short enough that its product with an exponent is exact


@cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> tuple[float, ...]:
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.tolist())


@cache
def _ratio(function: Callable[[float], float], high: float, degree: int) -> tuple[list[float], list[float]]:
    """P and Q with f(x) = x P(x^2) / Q(x^2), by least squares on P - Q f(x) / x. Each round weighs that by the last
    round's Q, so that it tends to the relative error."""
    x = high * np.sin(np.linspace(0, np.pi / 2, 201)[1:])
    y = np.vectorize(function)(x) / x
    powers = np.vander((x / high) ** 2, degree + 1, increasing=True)
    q = np.ones(1)
    for _ in range(3):
        weights = 1 / (y * (powers[:, : q.size] @ q))
        terms = np.hstack([powers, -y[:, None] * powers[:, 1:]]) * weights[:, None]
        p, rest = np.split(np.linalg.lstsq(terms, y * weights, rcond=None)[0], [degree + 1])
        q = np.concatenate([[1], rest])
    scales = high ** (2.0 * np.arange(degree + 1))
    return (p / scales).tolist(), (q / scales).tolist()


def _horner(x: Vec, coefficients: Sequence[float]) -> Vec:
    y = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        y = y.fma(x, coefficient)
    return y


def _approximate(x: Vec, function: Callable[[float], float], low: float, high: float, degree: int) -> Vec:
    return _horner(x, _coefficients(function, low, high, degree))


def _saturating(x: Vec, function: Callable[[float], float], high: float, degree: int) -> Vec:
    """An odd function that is all but 1 at `high`. Its fit goes on rising from there, so the clamp gives exactly 1."""
    x = x.at_least(-2 * high).at_most(2 * high)
    p, q = (_horner(x * x, coefficients) for coefficients in _ratio(function, high, degree))
    return (x * p / q).at_least(-1.0).at_most(1.0)


def _layout(x: Vec) -> tuple[Element, int, int]:
    """The integer type of the same width, the bits of the fraction, and the exponent's bias."""
    return (I32, 23, 127) if x.element is F32 else (I64, 52, 1023)


def _with_sign(magnitude: Vec, x: Vec) -> Vec:
    return magnitude.apply("math.copysign", x)


def _exp_slope(r: float) -> float:
    return 2 * math.expm1(r) / r if r else 2.0


def exp(x: Vec) -> Vec:
    """2^n * e^r, with r within half of ln 2. In f32, results below 2^-125 become 0."""
    integer, fraction, bias = _layout(x)
    least = (2 - bias) * _LN2 if x.element is F32 else -110.0
    bounded = x.at_least(least).at_most(89.0)
    magic = 1.5 * 2**fraction + bias - 1  # adding it rounds to an integer and leaves 2^(n-1)'s exponent in the low bits
    biased = bounded.fma(1 / _LN2, magic)
    n = biased - magic
    r = n.fma(_LN2_HIGH - _LN2, n.fma(-_LN2_HIGH, bounded))
    twice = _approximate(r, _exp_slope, -_LN2 / 2, _LN2 / 2, 5 if x.element is F32 else 8).fma(r, 2.0)
    return select(x < least, 0.0, twice * (biased.bitcast(integer) << fraction).bitcast(x.element))


def _log_ratio(square: float) -> float:
    return 2 * math.atanh(math.sqrt(square)) / math.sqrt(square)


def log(x: Vec) -> Vec:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), for x = 2^n * m with m within a factor of sqrt 2 of 1."""
    integer, fraction, _ = _layout(x)
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**24, x).bitcast(integer)
    exponent = (bits - int(np.array(math.sqrt(0.5), f"f{x.bits // 8}").view(f"i{x.bits // 8}"))) >> fraction
    m = (bits - (exponent << fraction)).bitcast(x.element)
    n = exponent.to(I32).to(x.element) - select(subnormal, x.like(24.0), 0.0)
    s = (m - 1.0) / (m + 1.0)
    y = n.fma(_LN2, s * _approximate(s * s, _log_ratio, 0, 0.0295, 3 if x.element is F32 else 6))
    edge = select(x.compare("eq", 0.0), -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), y, edge)


def pow_(x: Vec, y: Vec) -> Vec:
    """In f64, so that exact powers come out exact. The special cases are C's."""
    magnitude = exp(log(abs(x).to(F64)) * y.to(F64)).to(x.element)
    magnitude = select(y.compare("eq", 0.0) | abs(x).compare("eq", 1.0), 1.0, magnitude)
    whole, even = (z.apply("math.floor").compare("eq", z) for z in (y, y * 0.5))
    signed = select(whole & ~even, _with_sign(magnitude, x), magnitude)
    return select((x < 0.0) & (x > -math.inf) & ~whole, math.nan, signed)


def sigmoid(x: Vec) -> Vec:
    return 1.0 / (exp(-x) + 1.0)


def tanh(x: Vec) -> Vec:
    return _saturating(x, math.tanh, 8.5, 4)


def erf(x: Vec) -> Vec:
    return _saturating(x, math.erf, 3.9, 5)


def _sine_ratio(square: float) -> float:
    return math.sin(math.sqrt(square)) / math.sqrt(square)


def _sine(x: Vec, quarter_turns: int, exact: str) -> Vec:
    """(-1)^n sin r for x + quarter_turns * pi / 2 = n pi + r, reduced in f64. Huge angles are left to libm."""
    wide = x.to(F64)
    magic = 1.5 * 2**52
    biased = wide.fma(1 / math.pi, quarter_turns / 2) + magic
    r = ((biased - magic) - quarter_turns / 2).fma(-math.pi, wide).to(F32)
    y = r * _approximate(r * r, _sine_ratio, 0, 2.47, 5)
    y = (y.bitcast(I32) ^ biased.bitcast(I64).to(I32) << 31).bitcast(F32)
    huge = abs(x) > 2.0**20
    turns = Index.of(vector.pure("arith.index_castui", [huge.any()], vector.scalar(0).type))
    return vector.fold(0, turns, [y], lambda *_: [select(huge, x.apply(exact, lift=False), y)])[0]


def sin(x: Vec) -> Vec:
    return _sine(x, 0, "math.sin")


def cos(x: Vec) -> Vec:
    return _sine(x, 1, "math.cos")
