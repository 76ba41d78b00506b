"""Transcendental functions on vectors: a range reduction, then a fit that is made here from the function itself."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tosajit.dialects import vector
from tosajit.dialects.elements import F32, F64, I32, I64, Element
from tosajit.dialects.vector import Vec, select

_Real = Callable[[float], float]
_Lanewise = Callable[[Vec], Vec]

_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 2**12) / 2**12  # short enough that its product with an exponent is exact
_LEAST_NORMAL = 2.0**-126


@cache
def _coefficients(function: _Real, low: float, high: float, degree: int, weight: _Real | None = None) -> list[float]:
    """By least squares at Chebyshev's points, which comes near to the least maximum of the error times the weight."""
    x = low + (high - low) * (np.polynomial.chebyshev.chebpts1(32) + 1) / 2
    fit = np.polynomial.Polynomial.fit(x, np.vectorize(function)(x), degree, w=weight and np.vectorize(weight)(x))
    return list(fit.convert().coef.tolist())


@cache
def _ratio(function: _Real, high: float, degree: int) -> tuple[list[float], list[float]]:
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


def _saturating(x: Vec, function: _Real, high: float, degree: int) -> Vec:
    """An odd function that is all but 1 at `high`. Its fit goes on rising from there, so the clamp gives exactly 1."""
    square = (x * x).at_most(4 * high * high)
    p, q = (_horner(square, coefficients) for coefficients in _ratio(function, high, degree))
    return (x * p / q).at_least(-1.0).at_most(1.0)


def _layout(x: Vec) -> tuple[Element, int, int]:
    """The integer type of the same width, the bits of the fraction, and the exponent's bias."""
    return (I32, 23, 127) if x.element is F32 else (I64, 52, 1023)


def _with_sign(magnitude: Vec, x: Vec) -> Vec:
    return magnitude.apply("math.copysign", x)


def round_away(x: Vec) -> Vec:
    """The nearest i32 from -2^24 to 2^24, with ties away from zero. NaN gives the lowest."""
    bounded = select(x > -(2.0**24), x, -(2.0**24)).at_most(2.0**24)
    return (bounded + _with_sign(x.like(0.5 - 2**-25), bounded)).to(I32)  # a whole half would carry 0.5 - 2^-25 to 1


def _except(gauge: Vec, limit: float, careful: _Lanewise, quick: _Lanewise, x: Vec) -> Vec:
    """`quick` of x where the gauge is below the limit, and elsewhere `careful`, which is seldom computed.

    One test of the sum of its registers finds any such lane. For that, a gauge with a finite limit is never negative.
    """
    first, *others = gauge.split(gauge.lanes if gauge.lanes % 8 else 8)
    may_reach = (~(sum(others, first) < limit / 2)).any()
    (y,) = vector.when(may_reach, lambda: [select(gauge < limit, quick(x), careful(x))], lambda: [quick(x)], like=[x])
    return y


def _nearest_power(x: Vec, less: int = 0) -> tuple[Vec, Vec]:
    """The integer n nearest to x / ln 2, and 2^(n - less). That is 0 one power of two below the least normal number."""
    integer, fraction, bias = _layout(x)
    magic = 1.5 * 2**fraction + bias - less  # adding it rounds to an integer and leaves the exponent in the low bits
    biased = x.fma(1 / _LN2, magic)
    return biased - magic, (biased.bitcast(integer) << fraction).bitcast(x.element)


def _exp_slope(r: float) -> float:
    return math.expm1(r) / r


def _share_of_exp(r: float) -> float:
    return abs(r) / math.exp(r)


def exp(x: Vec) -> Vec:
    """2^n * e^r, with r within half of ln 2. In f32, results below 2^-125.5 become 0."""
    bounded = x.at_least(-126 * _LN2 if x.element is F32 else -110.0).at_most(89.0)
    n, half_power = _nearest_power(bounded, less=1)  # 2^n itself can overflow where the result does not
    r = n.fma(_LN2_HIGH - _LN2, n.fma(-_LN2_HIGH, bounded))
    slope = _coefficients(_exp_slope, -_LN2 / 2, _LN2 / 2, 4 if x.element is F32 else 8, _share_of_exp)
    return _horner(r, [2 * coefficient for coefficient in (1, *slope)]) * half_power


def elu(x: Vec) -> Vec:
    """Below 0 it is 2^n (e^r - 1) + (2^n - 1), in which nothing cancels."""
    bounded = x.at_least(-20.0)
    n, power = _nearest_power(bounded)
    r = n.fma(-_LN2, bounded)
    slope = _horner(r, _coefficients(_exp_slope, -_LN2 / 2, _LN2 / 2, 4))
    return select(x < 0.0, slope.fma(r * power, power - 1.0), x)


def rsqrt(x: Vec, estimate: Vec) -> Vec:
    """From an estimate y of 8 bits: with e = x y^2 - 1, the root is y (1 - e / 2 + 3 e^2 / 8 - ...)."""
    excess = (x * estimate).fma(estimate, -1.0)
    change = estimate * excess  # which is not finite for 0, infinity, a subnormal or a negative x
    quick = change.fma(excess.fma(3 / 8, -1 / 2), estimate)
    return _except(change, math.inf, lambda _: 1.0 / x.apply("math.sqrt"), lambda y: y, quick)


def _log_ratio(square: float) -> float:
    return 2 * math.atanh(math.sqrt(square)) / math.sqrt(square)


def _log_of_normal(x: Vec, doublings: Vec | None = None) -> Vec:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), for x = 2^(n + doublings) * m with m within a factor of sqrt 2 of 1."""
    integer, fraction, _ = _layout(x)
    bits = x.bitcast(integer)
    exponent = (bits - x.like(math.sqrt(0.5)).bitcast(integer)) >> fraction
    m = (bits - (exponent << fraction)).bitcast(x.element)
    n = exponent.to(I32).to(x.element)
    s = (m - 1.0) / (m + 1.0)
    ratio = _horner(s * s, _coefficients(_log_ratio, 0, 0.0295, 2 if x.element is F32 else 6))
    return (n - doublings if doublings else n).fma(_LN2, s * ratio)


def log(x: Vec) -> Vec:
    def careful(x: Vec) -> Vec:
        subnormal = _log_of_normal(x * 2.0**24, x.like(24.0))
        edge = select(x.compare("eq", 0.0), -math.inf, select(x < 0.0, math.nan, x))
        return select((x > 0.0) & (x < math.inf), subnormal, edge)

    return _except(select(x >= _LEAST_NORMAL, x, math.inf), math.inf, careful, _log_of_normal, x)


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


def _in_pieces(value: float, count: int) -> list[float]:
    """Terms of that sum. All but the last have at most 11 bits, so a product with 13 bits is exact in f32."""
    if count == 1:
        return [value]
    unit = 2.0 ** (math.frexp(value)[1] - 11)
    piece = math.floor(value / unit) * unit
    return [piece, *_in_pieces(value - piece, count - 1)]


def _reduced_sine(x: Vec, quarter_turns: int, pi: Sequence[float]) -> Vec:
    """(-1)^n sin r in f32, for x + quarter_turns * pi / 2 = n pi + r. Pi comes as the terms of a sum."""
    magic = 1.5 * 2 ** _layout(x)[1]
    n = (x.fma(1 / math.pi, quarter_turns / 2) + magic if quarter_turns else x.fma(1 / math.pi, magic)) - magic
    for term in pi:
        x = (n - quarter_turns / 2).fma(-term, x)
    r = (x.to(F32).bitcast(I32) ^ n.to(I32) << 31).bitcast(F32)
    return r * _horner(r * r, _coefficients(_sine_ratio, 0, 2.48, 4))


def _sine(x: Vec, quarter_turns: int, exact: str) -> Vec:
    """Large angles are reduced in f64, and huge ones are left to libm."""

    def careful(x: Vec) -> Vec:
        wide = _reduced_sine(x.to(F64), quarter_turns, [math.pi])
        return _except(abs(x), 2.0**20, lambda _: x.apply(exact), lambda y: y, wide)

    return _except(abs(x), 2.0**13, careful, lambda x: _reduced_sine(x, quarter_turns, _in_pieces(math.pi, 4)), x)


def sin(x: Vec) -> Vec:
    return _sine(x, 0, "math.sin")


def cos(x: Vec) -> Vec:
    return _sine(x, 1, "math.cos")
