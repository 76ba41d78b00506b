"""Functions of one quantized value, worked out when compiling and looked up when running."""

import ctypes
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.arithmetic import apply_scale

from . import fixed_point, quantization
from .operands import Format, Operand
from .quantization import look_up, round_away

Function = Callable[[np.ndarray], np.ndarray]
"""A real function on an array, computed in the array's type."""


@cache
def libm(name: str) -> Function:
    """A float32 function of the C library. LiteRT fills its tables with these, and NumPy's differ in the last bit."""
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, ctypes.CDLL(None)))
    return np.vectorize(function, otypes=[np.float32])


def codes(format: Format) -> np.ndarray:
    """Every value that a format holds, from the lowest up."""
    return np.arange(format.bounds[0], format.bounds[1] + 1)


def reals(format: Format) -> np.ndarray:
    """What each of `codes` stands for, in float32."""
    with np.errstate(over="ignore"):
        return np.asarray(codes(format) - format.zero_point, np.float32) * np.float32(format.scale)


def from_steps(x: Tensor, steps: np.ndarray, output: Format) -> Tensor:
    """The entry for x, given the result for each of `codes` in steps from the output's zero point."""
    entries = np.clip(np.nan_to_num(steps.astype(np.float64)) + output.zero_point, *output.bounds)
    if x.element == "i8":
        return tosa.table(x, entries)
    return look_up(entries.astype(np.int16), tosa.cast(x, "i32") + 32768)


def precompute(formula: Callable[[Operand], Tensor], x: Operand) -> Tensor:
    """An elementwise formula in TOSA ops. For 8 bits it is folded over all 256 inputs, and becomes one TABLE."""
    if x.element != "i8":
        return formula(x)
    every = Operand.of(tosa.constant(codes(x.format), "i8"), x.format)
    return tosa.table(x, np.asarray(formula(every).data))


def tabulate(function: Function, x: Operand, output: Format) -> Tensor:
    """A real function as TFLite applies it to quantized values: exact for 8 bits, and interpolated for 16."""
    require(x.dtype == output.dtype, f"expected a result of type {x.dtype}, found {output.dtype}")
    if x.dtype == "int16":
        return interpolate(x, interpolation_table(function, x.scale, x.zero_point, output.scale, output.zero_point))
    with np.errstate(all="ignore"):
        steps = round_away(function(reals(x.format)) * (1 / np.float32(output.scale)))
    return from_steps(x, steps, output)


def interpolation_table(
    function: Function,
    input_scale: float,
    input_zero_point: int,
    output_scale: float,
    output_zero_point: int = 0,
    real: type[np.floating] = np.float32,
) -> np.ndarray:
    """513 samples over the range of an int16, each moved by half the error at the middle of its segment."""
    ends = np.array([-32768, 32767])
    with np.errstate(all="ignore"):
        first, last = real(input_scale) * (ends - input_zero_point).astype(real)
        lowest, highest = real(output_scale) * (ends - output_zero_point).astype(real)
        step, gain = (last - first) / real(512), real(65536) / (highest - lowest)
        knots = first + np.arange(513, dtype=real) * step
        values, middles = function(knots) * gain, function(knots[:-1] + step / real(2)) * gain
        samples = round_away(values[:-1])
        error = round_away((values[1:] + samples) / 2) - round_away(middles)
        entries = np.append(samples - round_away(error / 2), round_away(function(np.array([last])) * gain))
    return np.asarray(np.clip(np.nan_to_num(entries), *ends), np.int16)


def interpolate(x: Tensor, entries: np.ndarray) -> Tensor:
    """An i16 through the 513 entries of `interpolation_table`, as an i16."""
    slopes = np.diff(entries)
    if (slopes == np.diff(entries.astype(np.int32))).all():
        return tosa.cast(tosa.shift_right(tosa.table(x, entries), 7, rounding=True), "i16")
    # TFLite lets a slope wrap around in 16 bits, and TABLE forbids that.
    every = entries[:-1, None] + ((slopes[:, None] * np.arange(128) + 64) >> 7)
    return look_up(every.astype(np.int16), tosa.cast(x, "i32") + 32768)


def logistic(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + libm("expf")(-x)))


def logistic_int8(x: Operand) -> Tensor:
    """tflite-micro's, in steps of 1/256 from the lowest code, whatever the output's format says."""
    return _through_q4(lambda q4: fixed_point.divide_by_power_of_two(fixed_point.logistic(q4, 4, 31), 23) - 128, x)


def tanh_int8(x: Operand) -> Tensor:
    """tflite-micro's, in steps of 1/128 from 0, whatever the output's format says."""
    return _through_q4(lambda q4: fixed_point.divide_by_power_of_two(fixed_point.tanh(q4, 4, 31), 24), x)


def _through_q4(function: Callable[[Tensor], Tensor], x: Operand) -> Tensor:
    """A table of a function of x in Q4.27. Inputs that might not fit that give the lowest and the highest code."""
    multiplier, shift = map(int, quantization.fixed_point(min(x.scale, 16) * 2**27))
    radius = math.floor(15 * 2.0 ** (shift - 4))
    values = codes(x.format) - x.zero_point
    fitting = np.where(np.abs(values) < radius, values, 0)
    entries = np.asarray(function(tosa.constant(apply_scale(fitting, multiplier, max(shift, 0), True), "i32")).data)
    return tosa.table(x, np.select([values <= -radius, values >= radius], [-128, 127], entries.clip(-128, 127)))


def logistic_int16(x: Tensor, scale: float) -> Tensor:
    """The logistic function of an i16 with that scale, as an i16 in Q0.15."""
    position = _position(x, scale, exact_exponents=(-12,))
    above_half = _sigmoid_above_half(tosa.abs_(position), 9, limit=(0x7FFF << 10) - (1 << 24))
    return tosa.cast((tosa.select(position >= 0, above_half, ~above_half) + ((1 << 24) + (1 << 9))) >> 10, "i16")


def tanh_int16(x: Tensor, scale: float) -> Tensor:
    """tanh(x) = 2 sigmoid(2x) - 1 for an i16 with that scale, as an i16 in Q0.15."""
    position = _position(x, scale, exact_exponents=(-12, -11))
    above_half = _sigmoid_above_half(tosa.abs_(position), 8, limit=0x7FFF << 8)
    return tosa.cast((tosa.select(position >= 0, above_half, ~above_half) + (1 << 7)) >> 8, "i16")


def power_of_two(scale: float) -> int | None:
    """The exponent of a scale that TFLite takes for a power of two."""
    exponent = round(math.log2(scale))
    return exponent if abs(math.log2(scale) - exponent) < 1e-3 else None


def _position(x: Tensor, scale: float, exact_exponents: tuple[int, ...]) -> Tensor:
    """The real value in units of 1 / (3 * 4096), by a multiplier that is cut to 15 bits."""
    exponent = power_of_two(scale)
    if exponent is not None and exponent in exact_exponents:
        return tosa.cast(x, "i32") * (3 << 12 + exponent)
    multiplier, shift = scale * 3 * 4096, 0
    require(multiplier < 65536, f"expected an input scale below 5.3, found {scale:g}")
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return tosa.mul(tosa.cast(x, "i32"), int(multiplier), shift)


def _sigmoid_above_half(position: Tensor, bits: int, limit: int) -> Tensor:
    """sigmoid(position / (24 * 2^bits)) - 1/2 with 16 + `bits` fraction bits, and `limit` past the table's end.

    TABLE interpolates on 7 bits. The function is linear between two such points, so the other bits weigh those two.
    """
    extra = bits - 7
    coarse, fine = tosa.minimum(position >> extra, 255 << 7), position & (1 << extra) - 1
    below, above = (tosa.table(tosa.cast(at, "i16"), _sigmoid_table()) for at in (coarse, coarse + 1))
    return tosa.select(position >= 255 << bits, limit, (below << extra) + (above - below) * fine)


@cache
def _sigmoid_table() -> np.ndarray:
    """TFLite's 256 samples of the sigmoid at steps of 1/24, less 1/2, as the upper half of a TABLE. Each is raised by
    half the gap between the curve and its chord, and the last is the largest value there is."""
    halves = 65536 / (1 + np.exp(-np.arange(511) / 48)) - 32768
    starts, middles, ends = halves[:-1:2], halves[1::2], halves[2::2]
    samples = round_away(starts + (middles - (starts + ends) / 2) / 2)
    return np.pad(samples, (256, 2), constant_values=(0, 32767))
