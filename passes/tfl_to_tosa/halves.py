"""float16 and bfloat16, which are held as the float32 of the same value."""

import math
from dataclasses import dataclass

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor

LARGEST_FLOAT16 = 65504.0
_SIGN = -(1 << 31)
_REBIAS = (127 - 15) << 23  # from float16's exponent to float32's
_INFINITY = 0x7C00
_LEAST_NORMAL = 0x0400


@dataclass(frozen=True)
class _Precision:
    dropped: int
    """The bits of float32's significand that it lacks."""
    least_normal: float
    overflow: float
    """The least magnitude that rounds to infinity."""


_PRECISIONS = {
    "float16": _Precision(13, 2.0**-14, 2.0**16 - 2.0**4),
    "bfloat16": _Precision(16, 2.0**-126, 2.0**128 - 2.0**119),
}
HALVES = tuple(_PRECISIONS)


def rounded(x: Tensor, dtype: str) -> Tensor:
    """The nearest value of a 16-bit float type, with ties to even. For any other type, x itself."""
    if (precision := _PRECISIONS.get(dtype)) is None:
        return x
    size = tosa.abs_(x)
    shrink = tosa.select(size > 1, tosa.constant(2.0**-32, "f32"), 1)  # so that nothing below overflows
    normal = _split(size * shrink, precision.dropped) * tosa.select(size > 1, tosa.constant(2.0**32, "f32"), 1)
    bias = precision.least_normal * 2**precision.dropped  # its last place is the step between subnormal numbers
    finite = tosa.select(size < precision.least_normal, size + bias - bias, normal)
    y = tosa.select(size >= precision.overflow, math.inf, finite)
    return tosa.select(x > 0, y, tosa.select(x < 0, -y, x))


def _split(x: Tensor, dropped: int) -> Tensor:
    """Veltkamp's rounding, which takes that many bits from the significand."""
    large = x * 2**dropped + x
    return large - (large - x)


def to_bits(x: Tensor, dtype: str) -> Tensor:
    """The i16 that stores each value, which is rounded already."""
    bits = tosa.bitcast(x)
    size = tosa.abs_(x)
    if dtype == "bfloat16":
        return tosa.cast(bits >> 16, "i16")
    normal = ((bits & ~_SIGN) - _REBIAS) >> 13
    finite = tosa.select(size < 2.0**-14, tosa.cast(size * 2.0**24, "i32"), normal)
    magnitude = tosa.select(size < math.inf, finite, bits >> 13 & 0x7FFF)
    return tosa.cast(magnitude | (bits & _SIGN) >> 16, "i16")


def from_bits(x: Tensor, dtype: str) -> Tensor:
    """The inverse of `to_bits`."""
    bits = tosa.cast(x, "i32")
    if dtype == "bfloat16":
        return tosa.bitcast(bits << 16)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + tosa.select(magnitude < _INFINITY, tosa.constant(_REBIAS, "i32"), 2 * _REBIAS)
    subnormal = tosa.bitcast(tosa.cast(magnitude, "f32") * 2.0**-24)
    return tosa.bitcast(tosa.select(magnitude < _LEAST_NORMAL, subnormal, normal) | bits & _SIGN)
