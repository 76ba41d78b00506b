"""Activation functions."""

import math
from functools import partial

import numpy as np
from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from . import tables
from .fixed_point import divide_by_power_of_two
from .halves import rounded
from .node import Node
from .operands import Format, Operand
from .quantization import Rounding, centre, fixed_point, quantize_constant, requantize, rescale, saturate
from .registry import BYTES, FLOAT, NUMBERS, QUANTIZED, lowers
from .tables import libm, tabulate

RANGES = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def clamp(x: Tensor, format: Format, low: float, high: float) -> Tensor:
    """Clamp to real bounds."""
    if x.is_float:
        return tosa.clamp(x, low, high)
    if format.is_quantized and format.dtype in QUANTIZED:
        return tosa.clamp(x, *quantize_constant(np.array([low, high]), format).tolist())
    return tosa.clamp(x, low, min(high, format.bounds[1]))


def activate(function: str, x: Tensor) -> Tensor:
    """Any of the schema's activation functions, on floats."""
    if function in RANGES:
        return tosa.clamp(x, *RANGES[function])
    if function == "SIGN_BIT":  # the reciprocal shows the sign of a zero
        return tosa.cast((x < 0) | (tosa.reciprocal(x) < 0), "f32")
    require(function in ("NONE", "TANH"), f"the activation {function} is not supported")
    return tosa.tanh(x) if function == "TANH" else x


@lowers("FUSED:RELU", "FUSED:RELU6", "FUSED:RELU_N1_TO_1", types=NUMBERS)
def fused_relu(node: Node, x: Operand) -> Tensor:
    return clamp(x, x.format, *RANGES[node.operator])


@lowers("FUSED:TANH", "FUSED:SIGN_BIT", types=NUMBERS)
def fused_without_range(node: Node, x: Operand) -> Tensor:
    """Most of LiteRT's kernels turn a fused activation into a range to clamp to, and these have none. Only the hybrid
    FULLY_CONNECTED applies them."""
    producer = node.op.operands[0].owner
    applies = x.is_float and not isinstance(producer, ir.Block) and producer.name == "tfl.fully_connected"
    return activate(node.operator, x) if applies else x


@lowers(*RANGES, types=(*FLOAT, *QUANTIZED))
def relu(node: Node, x: Operand) -> Tensor:
    node.require_one_type(x)
    if node.is_micro and node.operator == "RELU6" and x.dtype != "uint8":  # its kernel ignores the output's scale
        return clamp(x, x.format, 0, 6)
    return clamp(x if x.is_float else requantize(x, node.output), node.output, *RANGES[node.operator])


@lowers("LEAKY_RELU", types=(*FLOAT, *QUANTIZED))
def leaky_relu(node: Node, x: Operand) -> Tensor:
    node.require_one_type(x)
    alpha = node.option("alpha", 0.0)
    if x.is_float:
        return tosa.select(x > 0, x, x * alpha)

    def quantized(x: Operand) -> Tensor:
        value = centre(x)
        positive = rescale(value, x.scale / node.output.scale, Rounding.DOUBLE)
        negative = rescale(value, x.scale * abs(alpha) / node.output.scale, Rounding.DOUBLE)
        steps = tosa.select(value >= 0, positive, -negative if alpha < 0 else negative)
        return saturate(steps + node.output.zero_point, node.output)

    return tables.precompute(quantized, x)


@lowers("PRELU", types=(*FLOAT, *QUANTIZED))
def prelu(node: Node, x: Operand, alpha: Operand) -> Tensor:
    node.require_one_type(x)
    expected = "int8" if x.dtype == "int16" else x.dtype
    require(alpha.dtype == expected, f"expected an alpha of type {expected}, found {alpha.dtype}")
    if x.is_float:
        return tosa.select(x >= 0, x, x * alpha)
    value, output = centre(x), node.output
    negative = rescale(value * centre(alpha), x.scale * alpha.scale / output.scale, Rounding.DOUBLE, output)
    return tosa.select(value >= 0, requantize(x, output), negative)


@lowers("LOGISTIC", types=(*FLOAT, *QUANTIZED))
def logistic(node: Node, x: Operand) -> Tensor:
    if x.dtype == "int16":
        _require_q15(x, node.output)
        return tables.logistic_int16(x, x.scale)
    if node.is_micro and x.dtype == node.output.dtype == "int8":
        return tables.logistic_int8(x)
    return tosa.sigmoid(x) if x.is_float else tabulate(tables.logistic, x, node.output)


@lowers("TANH", types=(*FLOAT, *QUANTIZED))
def tanh(node: Node, x: Operand) -> Tensor:
    if x.dtype == "int16":
        _require_q15(x, node.output)
        return tables.tanh_int16(x, x.scale)
    if node.is_micro and x.dtype == node.output.dtype == "int8":
        return tables.tanh_int8(x)
    return tosa.tanh(x) if x.is_float else tabulate(libm("tanhf"), x, node.output)


def _require_q15(x: Operand, output: Format) -> None:
    zero_points = [x.zero_point, output.zero_point]
    require(not any(zero_points), f"expected zero points of 0 for int16, found {zero_points}")
    require(tables.power_of_two(output.scale) == -15, f"expected an output scale of 1/32768, found {output.scale:g}")


@lowers("ELU", types=(*FLOAT, "int8"))
def elu(node: Node, x: Operand) -> Tensor:
    if x.is_float:
        return idioms.elu(x)
    negative = (lambda v: libm("expf")(v) - 1) if node.is_micro else libm("expm1f")
    return tabulate(lambda v: np.where(v < 0, negative(v), v), x, node.output)


@lowers("GELU", types=(*FLOAT, *QUANTIZED))
def gelu(node: Node, x: Operand) -> Tensor:
    if node.stated[0].dtype == "float16":
        return _gelu_in_float16(x, node.option("approximate", False))
    root_half, root_two_over_pi = math.sqrt(1 / 2), math.sqrt(2 / math.pi)
    if node.option("approximate", False):
        if x.is_float:  # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u
            return x * tosa.sigmoid(x * (2 * root_two_over_pi + x * x * (2 * root_two_over_pi * 0.044715)))
        return tabulate(
            lambda v: 0.5 * v * (1 + libm("tanhf")(root_two_over_pi * (v + 0.044715 * v * v * v))), x, node.output
        )
    if x.is_float:
        return 0.5 * x * (1 + tosa.erf(x * root_half))
    return tabulate(lambda v: 0.5 * v * libm("erfcf")(v * -root_half), x, node.output)


def _gelu_in_float16(x: Tensor, approximate: bool) -> Tensor:
    """The reference rounds each constant and each step."""
    half = partial(rounded, dtype="float16")
    if not approximate:
        return half(0.5 * x) * half(1 + tosa.erf(half(x * np.float16(math.sqrt(1 / 2)))))
    cubic = half(x + half(half(half(x * x) * x) * np.float16(0.044715)))
    return half(0.5 * x) * half(1 + half(tosa.tanh(half(cubic * np.float16(math.sqrt(2 / math.pi))))))


@lowers("HARD_SWISH", types=(*FLOAT, *BYTES))
def hard_swish(node: Node, x: Operand) -> Tensor:
    node.require_one_type(x)
    if x.is_float:
        return x * tosa.clamp(x + 3, 0, 6) / 6
    return tables.precompute(lambda x: _hard_swish_in_16_bits(x, node.output), x)


def _hard_swish_in_16_bits(x: Operand, output: Format) -> Tensor:
    """x on the output's scale, times a gate from 0 to 1 in Q0.15. That product truncates and the others round."""
    value, scale = centre(x) << 7, x.scale / 128
    multiplier, exponent = _short_multiplier(scale / (3 / 32768))
    if exponent > 0:
        third = tosa.clamp(value << min(exponent - 1, 16), -32768, 32767)
        third = tosa.clamp(tosa.mul(third, multiplier, 15) << 1, -32768, 32767)
    else:
        third = divide_by_power_of_two(tosa.mul(value, multiplier, 15), -exponent)
    gate = (third + 32768) >> 1
    multiplier, exponent = _short_multiplier(scale / output.scale)
    require(exponent <= 0, f"expected an output scale above 1/128 of the input's, found {output.scale:g}")
    product = gate * tosa.mul(value, multiplier, 15) / 32768
    return saturate(divide_by_power_of_two(product, -exponent) + output.zero_point, output)


def _short_multiplier(ratio: float) -> tuple[int, int]:
    """The multiplier m in Q0.15 and the exponent e with ratio = m * 2^e, for a ratio that TFLite holds in float32."""
    multiplier, shift = map(int, fixed_point(np.float32(min(ratio, 2**28))))
    return min((multiplier + (1 << 15)) >> 16, 32767), 31 - shift
