"""Softmax and its logarithm, always over the last axis."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from .fixed_point import divide_by_power_of_two, exp_of_negative, high_mul, log_of_sum, reciprocal_of_one_plus
from .halves import rounded
from .node import Node
from .operands import Format, Operand
from .quantization import Rounding, look_up, rescale, round_away, saturate
from .registry import BYTES, FLOAT, QUANTIZED, lowers
from .tables import Function, interpolate, interpolation_table, libm


@lowers("SOFTMAX", types=(*FLOAT, *QUANTIZED))
def softmax(node: Node, x: Operand) -> Tensor:
    beta = node.option("beta", 0.0)
    if x.is_float:
        shifted = x - _largest(x)
        exps = tosa.exp(shifted if beta == 1 else shifted * beta)
        return rounded(exps, node.stated[0].dtype) / tosa.reduce("sum", exps, [-1])
    below = _below_largest(x)
    if x.dtype == "int16":
        if node.is_micro:
            return _softmax_int16(below, beta * x.scale, np.float32)
        return _softmax_int16(below, float(np.float32(beta) * np.float32(x.scale)), np.float64)
    exps = idioms.word_table(below, *idioms.to_planes(_exp_table(_exponents(beta * x.scale))))
    return _normalize(exps, node.output)


@lowers("LOG_SOFTMAX", types=(*FLOAT, *BYTES))
def log_softmax(node: Node, x: Operand) -> Tensor:
    """A quantized result counts sixteenths down from the highest code."""
    if x.is_float:
        shifted = x - _largest(x)
        return shifted - tosa.log(tosa.reduce("sum", tosa.exp(shifted), [-1]))
    below = _below_largest(x)
    exponents = _exponents(x.scale)
    total, dropped = _sum(look_up(_exp_table(exponents), below))
    log_total = log_of_sum(total) + dropped * round(np.log(2) * 2**26)
    lowest = -16 << 26  # all from here down give the lowest code
    scaled = look_up(np.pad(np.maximum(exponents, lowest), (0, 256 - exponents.size), constant_values=lowest), below)
    return saturate(divide_by_power_of_two(scaled - log_total, 22) + 127, node.output)


def _largest(x: Tensor) -> Tensor:
    """Of each row. A NaN is left to reach the row's sum."""
    require(x.rank, "expected an input of rank 1 or more, found a scalar")
    return tosa.reduce("max", x, [-1], ignore_nan=x.is_float) if x.size else x


def _below_largest(x: Tensor) -> Tensor:
    return tosa.cast(_largest(x), "i32") - tosa.cast(x, "i32")


def _exponents(step: float) -> np.ndarray:
    """-step * i in Q5.26, for i up to 255 or as far as the reference deems it to fit."""
    require(step * 2**26 > 1, f"expected beta times the input scale to be above 2^-26, found {step:g}")
    fraction, shift = np.frexp(min(step * 2**26, 2**31 - 1))
    multiplier = int(round_away(fraction * 2**31))
    multiplier, shift = (multiplier, int(shift)) if multiplier < 2**31 else (2**30, int(shift) + 1)
    below = np.arange(min(256, 1 + (31 << 26 >> shift)))
    return np.asarray(high_mul(tosa.constant(-below << shift, "i32"), multiplier).data)


def _exp_table(exponents: np.ndarray) -> np.ndarray:
    """256 exponentials in Q0.31, with 0 for those that have no exponent."""
    return np.pad(np.asarray(exp_of_negative(tosa.constant(exponents), 5).data), (0, 256 - exponents.size))


def _sum(exps: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's sum in Q12.19, and how many low bits were dropped from it. Only a sum near 4096 or above drops any."""

    def total(dropped: Tensor | int) -> Tensor:
        return tosa.reduce("sum", tosa.shift_right(exps, dropped + 12, rounding=True), [-1])

    spare, dropped = exps.shape[-1].bit_length() - 12, tosa.constant(0, "i32")
    if spare > 0:
        dropped = tosa.select(total(spare) > (4000 << 19 >> spare), spare, dropped)
    return total(dropped), dropped


def _normalize(exps: Tensor, output: Format) -> Tensor:
    """Each exponential over its row's sum, which is scaled to between 1 and 2 for the reciprocal."""
    require(output.dtype in QUANTIZED, f"expected an 8-bit or 16-bit result, found {output.dtype}")
    total, dropped = _sum(exps)
    headroom = tosa.clz(total)
    fraction = ((total << headroom - 1) - 2**30) << 1  # what follows the leading bit. Small NPUs have no AND
    shares = high_mul(exps, reciprocal_of_one_plus(fraction))
    # With a sum of 512 or more the shift passes 31, where the reference aborts. Shifting in two steps is exact.
    shift = tosa.minimum(dropped + (12 + 31 - int(output.element[1:]) - 8) - headroom, 31)
    return saturate(tosa.shift_right(shares >> 8, shift, rounding=True) + output.bounds[0], output)


def _softmax_int16(below: Tensor, step: float, real: type[np.floating]) -> Tensor:
    """Two interpolated tables in Q0.15, filled in the type `real`: e^x from -10 to 0, and 1 / (1 + x) from 0 to 1."""
    exponents = rescale(-below, step / (10 / 65535), Rounding.DOUBLE) + 32767
    exps = _through(libm("expf") if real is np.float32 else np.exp, 10, 32767, exponents, real)
    total = tosa.reduce("sum", exps, [-1])
    headroom = tosa.clz(total)
    fraction = tosa.shift_right(total << headroom - 1, 14, rounding=True) - (3 << 15)
    shares = exps * _through(lambda x: 1 / (1 + x), 1, -32768, fraction, real)
    return tosa.cast(tosa.clamp(tosa.shift_right(shares, 31 - headroom, rounding=True), 0, 32767), "i16")


def _through(function: Function, width: float, zero_point: int, x: Tensor, real: type[np.floating]) -> Tensor:
    """A function in Q0.15 of an i32, saturated to the int16 codes that cover an interval of this width."""
    entries = interpolation_table(function, width / 65535, zero_point, 2 / 65535, real=real)
    return tosa.cast(interpolate(tosa.cast(tosa.clamp(x, -32768, 32767), "i16"), entries), "i32")
