"""The fixed-point functions of TFLite's integer kernels, on i32 tensors. Qa.b has a integer and b fraction bits.

Given constants they fold, so the same code fills tables and runs in the model. `bits` is a + b: 31, or 15 for the
kernels that compute in int16.
"""

import math

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor, Value


def high_mul(a: Tensor, b: Value, bits: int = 31) -> Tensor:
    """a * b / 2^bits, with ties up."""
    return tosa.mul(a, b, shift=bits)


def divide_by_power_of_two(x: Tensor, exponent: Tensor | int) -> Tensor:
    """x / 2^exponent, with ties away from zero."""
    if isinstance(exponent, int):
        return tosa.shift_right(x + (x >> 31), exponent, rounding=True) if exponent else x
    return tosa.shift_right(x + tosa.select(exponent > 0, x >> 31, 0), exponent, rounding=True)


def saturating_shift_left(x: Tensor, exponent: int, bits: int = 31) -> Tensor:
    most = _one(bits) >> exponent
    return tosa.select(x > most, _one(bits), tosa.clamp(x, -most - 1, most) << exponent)


def scale_by(x: Tensor, multiplier: Tensor, shift: Tensor) -> Tensor:
    """x * multiplier / 2^(31 + shift) with double rounding, for a factor that is only known at run time."""
    return divide_by_power_of_two(high_mul(x << tosa.maximum(-shift, 0), multiplier), tosa.maximum(shift, 0))


def exp_of_negative(x: Tensor, integer_bits: int, bits: int = 31) -> Tensor:
    """e^x in Q0 for x <= 0: a Taylor series around -1/8 for x modulo 1/4, times e^-(2^k) for each higher bit."""

    def mul(a: Tensor, b: Tensor | float) -> Tensor:
        return high_mul(a, b if isinstance(b, Tensor) else round(b * 2**bits), bits)

    fraction_bits = bits - integer_bits
    quarter, centre = 1 << fraction_bits - 2, round(math.exp(-1 / 8) * 2**bits)
    rest = (x & quarter - 1) - quarter
    t = (rest << integer_bits) + (1 << bits - 3)
    t2 = mul(t, t)
    higher = divide_by_power_of_two(mul(divide_by_power_of_two(mul(t2, t2), 2) + mul(t2, t), 1 / 3) + t2, 1)
    y = tosa.minimum(high_mul(t + higher, centre, bits) + centre, _one(bits))
    for k in range(-2, min(integer_bits, 5)):
        y = tosa.select((rest - x & 1 << fraction_bits + k) > 0, mul(y, math.exp(-(2**k))), y)
    if integer_bits > 5:
        y = tosa.select(x < -(1 << fraction_bits + 5), 0, y)
    return tosa.select(tosa.equal(x, 0), _one(bits), y)


def reciprocal_of_one_plus(x: Tensor, bits: int = 31) -> Tensor:
    """1 / (1 + x) in Q0 for x from 0 to 1."""
    y = _two_over_one_plus(x, bits)
    return y + tosa.minimum(y, _one(bits) - y)  # twice y, saturated. Small NPUs have no SELECT


def _two_over_one_plus(x: Tensor, bits: int) -> Tensor:
    """In Q2, by three Newton steps on half the denominator."""
    half, one = (x >> 1) + (1 << bits - 1), 1 << bits - 2
    y = high_mul(half, round(-32 / 17 * one), bits) + round(48 / 17 * one)
    for _ in range(3):
        y += high_mul(y, one - high_mul(half, y, bits), bits) << 2
    return y


def logistic(x: Tensor, integer_bits: int, bits: int) -> Tensor:
    positive = reciprocal_of_one_plus(exp_of_negative(-tosa.abs_(x), integer_bits, bits), bits)
    return tosa.select(tosa.equal(x, 0), 1 << bits - 1, tosa.select(x > 0, positive, _one(bits) - positive))


def tanh(x: Tensor, integer_bits: int, bits: int) -> Tensor:
    """2 / (1 + e^-2|x|) - 1, with the sign of x. One more integer bit is what doubles x."""
    ratio = _two_over_one_plus(exp_of_negative(-tosa.abs_(x), integer_bits + 1, bits), bits)
    positive = saturating_shift_left(ratio - (1 << bits - 2), 2, bits)
    return tosa.select(tosa.equal(x, 0), 0, tosa.select(x > 0, positive, -positive))


def log_of_sum(x: Tensor) -> Tensor:
    """ln x in Q5.26 for x >= 1 in Q12.19. With x = r * 2^e, where e is an odd number of quarters and r is between
    sqrt(1/2) and 1, this is e ln 2 in Q6.25 plus a rational function of r."""
    root_half, root4 = _q31(0.5**0.5), 2**0.25
    zeros, other_zeros = tosa.clz(x), tosa.clz(high_mul(x, root_half))
    # Of two candidates for r, half an octave apart, one is too large and saturates.
    first = saturating_shift_left(high_mul(x << zeros - 1, root_half), 1)
    r = tosa.select(other_zeros > zeros, first, tosa.minimum(first, x << zeros - 1))
    e = tosa.maximum(((12 - zeros) << 25) + (1 << 23), ((13 - other_zeros) << 25) - (1 << 23))
    p, q = (r >> 1) + (_q31(1 / root4) + 1 >> 1), (r - _q31(1 / root4)) << 1
    q2 = high_mul(q, q)
    above = high_mul(q, r) + high_mul(high_mul(q, q2), _q31(11 / 240 * root4))
    below = high_mul(p, q + _q31(2 / root4 - root4) + high_mul(q2, _q31(root4 / 20))) + high_mul(q, _q31(root4 / 4))
    fraction = high_mul(divide_by_power_of_two(above, 6), reciprocal_of_one_plus(below))
    return (high_mul(e, _q31(math.log(2))) + fraction) << 1


def inverse_square_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """m in Q0.31 and s with 1 / sqrt(x) = m / 2^s, by five Newton steps in Q3.28. Below 1, x counts as 1."""
    sound = tosa.maximum(x, 2)
    pairs = (tosa.clz(sound) - 1 >> 1) - 1  # so many pairs of bits bring x between 2^27 and 2^29
    half = divide_by_power_of_two(tosa.select(pairs < 0, sound >> 2, sound << (tosa.maximum(pairs, 0) << 1)) >> 1, 1)
    y = tosa.constant(1 << 28, "i32")
    for _ in range(5):
        cube = saturating_shift_left(high_mul(high_mul(y, y), y), 6)
        y = saturating_shift_left(high_mul(y, 3 << 27) - high_mul(half, cube), 3)
    multiplier = high_mul(y, _q31(0.5**0.5)) << tosa.maximum(pairs - 11, 0)
    return tosa.select(x > 1, multiplier, _one(31)), tosa.maximum(11 - pairs, 0)


def _one(bits: int) -> int:
    """The nearest that Q0 comes to 1."""
    return (1 << bits) - 1


def _q31(real: float) -> int:
    return round(real * 2**31)
