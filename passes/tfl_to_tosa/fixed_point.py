"""The fixed-point functions of TFLite's integer kernels, on i32 tensors. Qa.b has a integer and b fraction bits.

Given constants they fold, so the same code fills tables and runs in the model.
"""

import math

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor, Value

ONE = 2**31 - 1
"""The nearest that Q0.31 comes to 1."""


def high_mul(a: Tensor, b: Value) -> Tensor:
    """a * b / 2^31, with ties up."""
    return tosa.mul(a, b, shift=31)


def divide_by_power_of_two(x: Tensor, exponent: int) -> Tensor:
    """x / 2^exponent, with ties away from zero."""
    return tosa.shift_right(x + (x >> 31), exponent, rounding=True) if exponent else x


def saturating_shift_left(x: Tensor, exponent: int) -> Tensor:
    most = ONE >> exponent
    return tosa.select(x > most, ONE, tosa.maximum(x, -most - 1) << exponent)


def exp_of_negative(x: Tensor, integer_bits: int) -> Tensor:
    """e^x in Q0.31 for x <= 0: a Taylor series around -1/8 for x modulo 1/4, times e^-(2^k) for each higher bit."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << fraction_bits - 2
    rest = (x & quarter - 1) - quarter
    t = saturating_shift_left(rest, integer_bits) + (1 << 28)
    t2 = high_mul(t, t)
    t3, t4 = high_mul(t2, t), high_mul(t2, t2)
    higher = divide_by_power_of_two(high_mul(divide_by_power_of_two(t4, 2) + t3, _q31(1 / 3)) + t2, 1)
    y = high_mul(t + higher, _q31(math.exp(-1 / 8))) + _q31(math.exp(-1 / 8))
    quarters = rest - x
    for k in range(-2, min(integer_bits, 5)):
        y = tosa.select((quarters & 1 << fraction_bits + k) > 0, high_mul(y, _q31(math.exp(-(2**k)))), y)
    if integer_bits > 5:
        y = tosa.select(x < -(1 << fraction_bits + 5), 0, y)
    return tosa.select(tosa.equal(x, 0), ONE, y)


def reciprocal_of_one_plus(x: Tensor) -> Tensor:
    """1 / (1 + x) in Q0.31 for x from 0 to 1, by three Newton steps in Q2.29 on half the denominator."""
    half = (x >> 1) + (1 << 30)
    y = high_mul(half, round(-32 / 17 * 2**29)) + round(48 / 17 * 2**29)
    for _ in range(3):
        y += high_mul(y, (1 << 29) - high_mul(half, y)) << 2
    return saturating_shift_left(y, 1)


def inverse_square_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """m in Q0.31 and s with 1 / sqrt(x) = m / 2^s, by five Newton steps in Q3.28. Below 1, x counts as 1."""
    pairs = ((tosa.clz(tosa.maximum(x, 1)) - 1) >> 1) - 1
    scaled = tosa.select(pairs < 0, x >> 2, x << 2 * tosa.maximum(pairs, 0))
    half, y = divide_by_power_of_two(scaled >> 1, 1), tosa.constant(1 << 28, "i32")
    for _ in range(5):
        cube = saturating_shift_left(high_mul(high_mul(y, y), y), 6)
        y = saturating_shift_left(high_mul(y, 3 << 27) - high_mul(half, cube), 3)
    multiplier = high_mul(y, _q31(math.sqrt(1 / 2))) << tosa.maximum(pairs - 11, 0)
    return tosa.select(x > 1, multiplier, ONE), tosa.maximum(11 - pairs, 0)


def _q31(real: float) -> int:
    return round(real * 2**31)
