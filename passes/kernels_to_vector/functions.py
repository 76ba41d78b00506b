"""Transcendental functions on vectors: a range reduction, then a Chebyshev fit made here from the function itself."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tosajit.dialects import vector
from tosajit.dialects.vector import Index, Vec, select

_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 2**12) / 2**12  # short enough that its product with an exponent is exact


@cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> tuple[float, ...]:
    fit = Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return tuple(fit.convert(kind=Polynomial).coef.tolist())


def _approximate(x: Vec, function: Callable[[float], float], low: float, high: float, degree: int) -> Vec:
    *rest, highest = _coefficients(function, low, high, degree)
    y = x.like(highest)
    for coefficient in reversed(rest):
        y = y.fma(x, coefficient)
    return y


def _layout(x: Vec) -> tuple[str, int, int]:
    """The integer type of the same width, the bits of the fraction, and the exponent's bias."""
    return ("i32", 23, 127) if x.element == "f32" else ("i64", 52, 1023)


def _with_sign(magnitude: Vec, x: Vec) -> Vec:
    return magnitude.apply("math.copysign", x)


def _exp_slope(r: float) -> float:
    return 2 * math.expm1(r) / r if r else 2.0


def exp(x: Vec) -> Vec:
    """2^n * e^r, with r within half of ln 2. In f32, results below 2^-125 become 0."""
    integer, fraction, bias = _layout(x)
    least = (2 - bias) * _LN2 if x.element == "f32" else -110.0
    bounded = x.at_least(least).at_most(89.0)
    magic = 1.5 * 2**fraction + bias - 1  # adding it rounds to an integer and leaves 2^(n-1)'s exponent in the low bits
    biased = bounded.fma(1 / _LN2, magic)
    n = biased - magic
    r = n.fma(_LN2_HIGH - _LN2, n.fma(-_LN2_HIGH, bounded))
    twice = _approximate(r, _exp_slope, -_LN2 / 2, _LN2 / 2, 5 if x.element == "f32" else 8).fma(r, 2.0)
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
    n = exponent.to("i32").to(x.element) - select(subnormal, x.like(24.0), 0.0)
    s = (m - 1.0) / (m + 1.0)
    y = n.fma(_LN2, s * _approximate(s * s, _log_ratio, 0, 0.0295, 3 if x.element == "f32" else 6))
    edge = select(x.compare("eq", 0.0), -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), y, edge)


def pow_(x: Vec, y: Vec) -> Vec:
    """In f64, so that exact powers come out exact. The special cases are C's."""
    magnitude = exp(log(abs(x).to("f64")) * y.to("f64")).to(x.element)
    magnitude = select(y.compare("eq", 0.0) | abs(x).compare("eq", 1.0), 1.0, magnitude)
    whole, even = (z.apply("math.floor").compare("eq", z) for z in (y, y * 0.5))
    signed = select(whole & ~even, _with_sign(magnitude, x), magnitude)
    return select((x < 0.0) & (x > -math.inf) & ~whole, math.nan, signed)


def sigmoid(x: Vec) -> Vec:
    return 1.0 / (exp(-x) + 1.0)


def _tanh_ratio(square: float) -> float:
    return math.tanh(math.sqrt(square)) / math.sqrt(square)


def tanh(x: Vec) -> Vec:
    near = x * _approximate(x * x, _tanh_ratio, 0, 0.25, 4)
    return select(abs(x) < 0.5, near, _with_sign(1.0 - 2.0 / (exp(abs(x) * 2.0) + 1.0), x))


def _erf_root(x: float) -> float:
    return (math.erfc(x) ** (-1 / 16) - 1) / x


def erf(x: Vec) -> Vec:
    """1 - (1 + p)^-16 for a polynomial p. Squaring as q(2 + q) keeps the leading 1 apart, and so the small values."""
    a = abs(x).at_most(4.0)
    q = a * _approximate(a, _erf_root, 0, 4, 10)
    for _ in range(4):
        q = q.fma(q, q + q)
    return _with_sign(q / (q + 1.0), x)


def _sine_ratio(square: float) -> float:
    return math.sin(math.sqrt(square)) / math.sqrt(square)


def _sine(x: Vec, quarter_turns: int, exact: str) -> Vec:
    """(-1)^n sin r for x + quarter_turns * pi / 2 = n pi + r, reduced in f64. Huge angles are left to libm."""
    wide, magic = x.to("f64"), 1.5 * 2**52
    biased = wide.fma(1 / math.pi, quarter_turns / 2) + magic
    r = ((biased - magic) - quarter_turns / 2).fma(-math.pi, wide).to("f32")
    y = r * _approximate(r * r, _sine_ratio, 0, 2.47, 5)
    y = (y.bitcast("i32") ^ biased.bitcast("i64").to("i32") << 31).bitcast("f32")
    huge = abs(x) > 2.0**20
    turns = Index.of(vector.pure("arith.index_castui", [huge.any()], vector.scalar(0).type))
    return vector.fold(0, turns, [y], lambda *_: [select(huge, x.apply(exact, lift=False), y)])[0]


def sin(x: Vec) -> Vec:
    return _sine(x, 0, "math.sin")


def cos(x: Vec) -> Vec:
    return _sine(x, 1, "math.cos")
