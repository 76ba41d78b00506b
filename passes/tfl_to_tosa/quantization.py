"""All the arithmetic that turns real scales into integers. docs/numerics.md gives the rules."""

from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Shape, Tensor, idioms
from tosajit.dialects.tosa.arithmetic import apply_scale

from .operands import NIBBLES, Format, Operand

_PROVED_AT_ONCE = 128  # each channel takes tens of kilobytes while it is proved
_SATURATED = 2.0**17  # a result this large saturates 16 bits, whatever the zero point
_DROPPED = 14  # low bits of a sum that does not fit 32
_STEEP = 2.0**12  # above this ratio, ordinary inputs give products that TOSA does not define


class Rounding(Enum):
    DOUBLE = "the product over 2^31 with ties up, then the rest of the shift with ties away from zero"
    SINGLE = "once, with ties up"
    REAL = "the product with the ratio in float64, once, with ties away from zero"


def round_away(x: ArrayLike) -> np.ndarray:
    """C's `round`."""
    x = np.asarray(x)
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        return np.asarray(whole + np.sign(x) * (np.abs(x - whole) >= 0.5))


def fixed_point(ratio: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The 31-bit multiplier m and the shift s with ratio = m / 2^s. As in TFLite, a ratio below 2^-32 becomes 0."""
    ratio = np.asarray(ratio, np.float64)
    require((ratio >= 0).all(), f"expected scales with a ratio of 0 or more, found {ratio.min():g}")
    fraction, exponent = np.frexp(np.minimum(ratio, 2.0**64))
    multiplier = round_away(fraction * 2**31).astype(np.int64)
    carried = multiplier >> 31
    multiplier, shift = multiplier >> carried, 31 - exponent - carried
    return np.where(shift > 62, 0, multiplier), np.where(shift > 62, 31, shift)


def centre(x: Operand) -> Tensor:
    """The stored values less the zero point, as i32. An NPU folds a RESCALE into its reader, but not a CAST."""
    if x.element == "i8" or (x.element == "i16" and not x.zero_point):
        return tosa.rescale(x, 1 << 30, 30, "i32", double_round=False, input_zero_point=x.zero_point)
    wide = tosa.cast(x, "i32")
    return wide - x.zero_point if x.zero_point else wide


def saturate(x: Tensor, output: Format) -> Tensor:
    """An i32 that already includes the zero point, in the output's type."""
    return x if output.element == "i32" else tosa.cast(tosa.clamp(x, *output.bounds), output.element)


def multiply(
    x: Tensor,
    multiplier: ArrayLike,
    shift: ArrayLike,
    rounding: Rounding,
    output: Format | None = None,
    zero_point: int = 0,
) -> Tensor:
    """(x - zero_point) * multiplier / 2^shift: as an i32, or with the output's zero point and in its type."""
    ratio = np.ldexp(np.asarray(multiplier, np.float64), np.negative(shift))
    if output is not None and output.element == "i32":
        require(np.min(shift) >= 2, f"the scales have a ratio of {ratio.max():g}, too large for an int32 result")
    elif ratio.max() > _STEEP:
        x, zero_point = _limited(tosa.cast(x, "i32") - zero_point, ratio), 0
        multiplier, shift = np.where(ratio > 2**28, 1 << 30, multiplier), np.where(ratio > 2**28, 2, shift)
    if zero_point and x.element != "i8":
        x, zero_point = tosa.cast(x, "i32") - zero_point, 0
    if output is not None and output.zero_point and output.element != "i8":
        return saturate(multiply(x, multiplier, shift, rounding, None, zero_point) + output.zero_point, output)
    return tosa.rescale(
        x,
        multiplier,
        np.where(np.equal(multiplier, 0), 32, shift),  # TOSA requires |x| < 2^(shift - 1) even of a dead channel
        output.element if output else "i32",
        double_round=rounding is Rounding.DOUBLE,
        input_zero_point=zero_point,
        output_zero_point=output.zero_point if output else 0,
    )


def _limited(x: Tensor, ratio: np.ndarray) -> Tensor:
    """x, clamped where its product with the ratio passes 2^28. Such a product saturates whatever it goes into."""
    most = np.clip(2**28 / np.maximum(ratio, 2.0**-32), 1, 2**31 - 1 if x.element == "i32" else 2**47).astype(np.int64)
    return tosa.minimum(tosa.maximum(x, -most), most)


def multiply_long_sum(total: Tensor, multiplier: ArrayLike, shift: ArrayLike, output: Format) -> Tensor:
    """Double rounding of a sum that the reference holds in 32 bits. Where it overflows there, its top bits are used."""
    if total.element == "i32":
        return multiply(total, multiplier, shift, Rounding.DOUBLE, output)
    exact, coarse = narrow(total), narrow(total, _DROPPED)
    return tosa.select(
        (exact > -(2**31)) & (exact < 2**31 - 1),
        multiply(exact, multiplier, shift, Rounding.DOUBLE, output),
        multiply(coarse, multiplier, np.subtract(shift, _DROPPED), Rounding.DOUBLE, output),
    )


def narrow(total: Tensor, dropped: int = 0) -> Tensor:
    """An i48 or i64 without some low bits, saturated to i32."""
    if total.element == "i48":
        return tosa.rescale(total, 1 << 14, 14 + dropped, "i32", double_round=False)
    return tosa.cast(tosa.clamp(total >> dropped, -(2**31), 2**31 - 1), "i32")


def rescale(
    x: Tensor, ratio: ArrayLike, rounding: Rounding, output: Format | None = None, zero_point: int = 0
) -> Tensor:
    """`multiply` by a real ratio, or by one for each index along the last axis."""
    if rounding is Rounding.REAL:
        assert output is not None and not zero_point
        return _rescale_real(x, np.minimum(np.ravel(ratio), _SATURATED), output)
    if x.element == "i48":
        assert output is not None
        return _rescale_wide(x, np.minimum(ratio, _SATURATED), output)
    return multiply(x, *fixed_point(ratio), rounding, output, zero_point)


def _rescale_wide(x: Tensor, ratio: np.ndarray, output: Format) -> Tensor:
    """TFLite shortens the multiplier of a 64-bit sum to 15 bits, and rounds once."""
    multiplier, shift = fixed_point(ratio)
    multiplier, shift = np.minimum((multiplier + (1 << 15)) >> 16, 32767), shift - 16
    if ratio.max() <= _STEEP:
        return multiply(x, multiplier, shift, Rounding.SINGLE, output)
    left, right = np.maximum(-shift, 0), np.maximum(shift, 0)
    product = _limited(tosa.cast(x, "i64"), ratio) * (multiplier << left)
    return saturate(tosa.cast((product + (1 << right >> 1)) >> right, "i32") + output.zero_point, output)


def requantize(x: Operand, output: Format) -> Tensor:
    """The same real values in another integer format."""
    if (x.element, x.scale, x.zero_point) == (output.element, output.scale, output.zero_point):
        return x
    return rescale(x, x.scale / output.scale, Rounding.DOUBLE, output, x.zero_point)


def _rescale_real(x: Tensor, ratios: np.ndarray, output: Format) -> Tensor:
    if x.element == "i32" and output.element == "i8" and (proved := _prove_multipliers(ratios, output)):
        return multiply(x, *proved, Rounding.SINGLE, output)
    x, ratios = tosa.cast(x, "i64") if x.element == "i48" else x, np.maximum(ratios, 2.0**-60)
    most = np.minimum(np.ceil(_SATURATED / ratios), 2**31 - 1 if x.element == "i32" else 2**47).astype(np.int64)
    whole, upper, lower = _long_product(tosa.minimum(tosa.abs_(x), most), int(most.max()), ratios)
    # In float64 a product is a tie already when it is half a last place short of one. This is that much, times 2^56.
    slack = tosa.select(whole > 0, tosa.constant(1, "i32") << tosa.minimum(34 - tosa.clz(whole), 28), 2)
    rounded = whole + tosa.cast(upper + ((lower + slack) >> 28) >= 1 << 27, "i32")
    return saturate(tosa.select(x < 0, -rounded, rounded) + output.zero_point, output)


def _long_product(x: Tensor, largest: int, ratios: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """The whole part of x * ratio, and its first 28 and next 28 fraction bits, exactly, from digits of 14 bits."""
    places, mask = max(4, -((int(np.frexp(ratios)[1].min()) - 53) // 14)), (1 << 14) - 1
    factor = [np.floor(np.ldexp(ratios, 14 * (places - j))) % (1 << 14) for j in range(places + 2)]
    parts = [tosa.cast(x >> shift & mask, "i32") for shift in range(0, largest.bit_length(), 14)]
    carry, digits = tosa.constant(0, "i32"), []
    for column in range(places + 2):
        terms = (part * digit for part, digit in zip(parts, factor[column::-1], strict=False) if digit.any())
        total = sum(terms, carry)
        digits.append(total & mask)
        carry = total >> 14
    return digits[-1] << 14 | digits[-2], digits[-3] << 14 | digits[-4], digits[-5] << 14 | digits[-6]


def _prove_multipliers(ratios: np.ndarray, output: Format) -> tuple[np.ndarray, np.ndarray] | None:
    """Multipliers whose single rounding equals the float64 rule on every i32 sum, if each ratio has one.

    Both rules are monotonic, so they agree everywhere if they agree on both sides of each of the 255 steps.
    """
    if len(ratios) > _PROVED_AT_ONCE:
        first, second = (_prove_multipliers(half, output) for half in np.array_split(ratios, 2))
        return first and second and (np.append(first[0], second[0]), np.append(first[1], second[1]))
    low, high = (bound - output.zero_point for bound in output.bounds)
    nearest, shift = fixed_point(ratios)
    with np.errstate(divide="ignore"):
        steps = np.clip((np.arange(low, high)[:, None] + 0.5) / ratios, 2 - 2**31, 2**31 - 3).astype(np.int64)
    sums = np.concatenate([steps - 1, steps, steps + 1])
    wanted = np.clip(round_away(sums * ratios), low, high)
    multiplier = np.full_like(nearest, -1)
    for candidate in (np.clip(nearest + change, 0, 2**31 - 1) for change in (0, 1, -1)):
        exact = (np.clip(apply_scale(sums, candidate, shift, False), low, high) == wanted).all(axis=0)
        multiplier = np.where((multiplier < 0) & exact, candidate, multiplier)
        if (multiplier >= 0).all():
            return multiplier, shift
    return None


def quantize_constant(real: ArrayLike, format: Format) -> np.ndarray:
    """TFLite's quantization of real numbers: a float32 division, ties away from zero, the zero point, saturation.
    NaN gives the lowest code."""
    return _codes(real, format.scale, format.zero_point, format.bounds)


def _codes(real: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, bounds: tuple[int, int]) -> np.ndarray:
    with np.errstate(all="ignore"):
        steps = round_away(np.asarray(real, np.float32) / np.asarray(scale, np.float32))
    return np.asarray(np.clip(np.fmax(steps.astype(np.float64), -np.inf) + zero_point, *bounds), np.int64)


def _by_channel(format: Format, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The scales and the zero points, to broadcast with a tensor of this shape."""
    q = format.quantization
    if q is None or not q.per_channel:
        return np.array(format.scales[0]), np.array(format.zero_point)
    fits = shape[q.axis : q.axis + 1] == (len(q.scales),)
    require(fits, f"expected {len(q.scales)} channels along axis {q.axis}, found {list(shape)}")
    spread = [-1 if axis == q.axis else 1 for axis in range(len(shape))]
    return np.reshape(q.scales, spread), np.reshape(q.zero_points, spread)


def quantize(x: Tensor, output: Format) -> Tensor:
    """`quantize_constant` at run time, and with a scale for each channel too."""
    scales, zero_points = _by_channel(output, x.shape)
    require(scales.min() > 0, f"expected a positive scale, found {scales.min()}")
    if x.data is not None:
        return tosa.constant(_codes(x.data, scales, zero_points, output.bounds), output.element)
    codes = idioms.quantize(x, scales, zero_points, output.element)
    return tosa.clamp(codes, *output.bounds) if output.dtype in NIBBLES else codes


def dequantize(x: Operand) -> Tensor:
    scales, zero_points = _by_channel(x.format, x.shape)
    return (tosa.cast(centre(x), "f32") if scales.size == 1 else tosa.cast(x, "f32") - zero_points) * scales


def look_up(entries: np.ndarray, index: Tensor) -> Tensor:
    """`entries[index]`, for an i32 index that is known to be in range."""
    found = tosa.gather(tosa.constant(entries.reshape(1, -1, 1)), tosa.reshape(index, (1, -1)))
    return tosa.reshape(found, index.shape)
