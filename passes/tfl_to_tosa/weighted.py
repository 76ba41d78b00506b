"""Sums of inputs times weights in each number format, for convolutions, dense layers and recurrent cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from . import hybrid
from .node import Node
from .operands import Operand, require_kind
from .quantization import Rounding, fixed_point, multiply_long_sum, narrow, rescale

Product = Callable[[Tensor, Tensor, Tensor | None, Sequence[int]], Tensor]
"""A TOSA op, from its input, weights, bias and two zero points."""

# By the type of the input.
_WEIGHTS = {
    "float32": ("float32", "float16", "int8", "uint8", "int4", "int2"),
    "int8": ("int8", "int4", "int2"),
    "uint8": ("uint8",),
    "int16": ("int8", "int4", "int2"),
}
_BIASES = {"float32": ("float32", "float16"), "int8": ("int32",), "uint8": ("int32",), "int16": ("int32", "int64")}


def require_rank(x: Tensor, rank: int, what: str) -> None:
    require(x.rank == rank, f"expected {what} of rank {rank}, found {list(x.shape)}")


def require_weights(x: Operand, weights: Operand, bias: Operand | None, channels: int, in_blocks: bool = False) -> None:
    """Check that the operands' types go together, and that each output channel has a bias and a scale."""
    for operand, allowed, what in ((weights, _WEIGHTS[x.dtype], "weights"), (bias, _BIASES[x.dtype], "a bias")):
        if operand is not None:
            expected = f"{what} of type {', '.join(allowed)} for an input of type {x.dtype}"
            require_kind(operand.dtype in allowed, f"expected {expected}, found {operand.dtype}")
    require(weights.size, f"expected weights, found an empty tensor of shape {list(weights.shape)}")
    if bias is not None:
        require(bias.size == channels, f"expected a bias of {channels} values, found {list(bias.shape)}")
    if not weights.is_float and not in_blocks:
        count = weights.format.scales.size
        require(count in (1, channels), f"expected 1 or {channels} scales for the weights, found {count}")


def weighted_sum(
    node: Node, product: Product, x: Operand, weights: Operand, bias: Operand | None, rounding: Rounding
) -> Tensor:
    """The product of two floats or of two integers, in the node's output format."""
    if x.is_float:
        return product(x, weights, bias, (0, 0))
    require(node.output.element in ("i8", "i16"), f"expected an 8-bit or 16-bit result, found {node.output.dtype}")
    zero_points = (x.zero_point, _weight_zero_point(node, weights))
    ratio = x.scale * weights.format.scales / node.output.scale
    if x.element == "i8":
        return rescale(product(x, weights, bias, zero_points), ratio, rounding, node.output)
    total = product(x, weights, bias and wide_bias(bias), zero_points)
    if _has_long_sums(node, bias) and rounding is not Rounding.REAL:
        return rescale(total, ratio, rounding, node.output)
    if _fits_32_bits(weights, zero_points[1], bias, total.shape[-1]):  # which keeps the rounding in standard TOSA
        total = narrow(total)
    if rounding is Rounding.REAL:
        return rescale(total, ratio, rounding, node.output)
    return multiply_long_sum(total, *fixed_point(ratio), node.output)


def _has_long_sums(node: Node, bias: Operand | None) -> bool:
    """Whether an int16 layer sums in 64 bits. tflite-micro has no other TRANSPOSE_CONV."""
    if bias is not None:
        return bias.dtype != "int32"
    if node.is_micro and node.operator == "TRANSPOSE_CONV":
        return True
    return node.option("quantized_bias_type", "INT64") != "INT32"


def _weight_zero_point(node: Node, weights: Operand) -> int:
    """Signed weights should have none, and most of the reference's kernels ignore one that the file states."""
    per_channel = weights.format.scales.size > 1
    ignored = per_channel or node.operator in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
    return 0 if ignored and weights.dtype != "uint8" else weights.zero_point


def _fits_32_bits(weights: Tensor, zero_point: int, bias: Tensor | None, channels: int) -> bool:
    """Whether the sums do, for every int16 input."""
    offsets = np.zeros(1) if bias is None else bias.data
    if offsets is None:
        return False
    if weights.data is not None and weights.rank == 2:
        magnitudes = np.abs(weights.data.astype(np.int16) - zero_point).sum(axis=1, dtype=np.int64)
    else:
        magnitudes = weights.size // channels * (128 + abs(zero_point))
    return bool(((magnitudes << 15) + np.abs(offsets.ravel().astype(np.float64)) < 2**31).all())


def wide_bias(bias: Tensor) -> Tensor:
    if bias.data is not None:
        largest = max(int(bias.data.max()), ~int(bias.data.min()))
        require(largest < 1 << 47, f"expected a bias that fits 48 bits, found a magnitude of {largest}")
    return tosa.cast(replace(tosa.cast(bias, "i64"), narrow=None), "i48")  # TOSA casts nothing to i48, so by way of i64


def add_bias(total: Tensor, bias: Tensor | None) -> Tensor:
    return total if bias is None else total + tosa.reshape(bias, (-1,))


def pointwise(x: Tensor, weights: Tensor, bias: Tensor | None, zero_points: Sequence[int]) -> Tensor:
    """TOSA has no dense layer, so a product of matrices is a 1x1 convolution with a pixel for each row."""
    pixels, filters = (tosa.reshape(matrix, (matrix.shape[0], 1, 1, matrix.shape[1])) for matrix in (x, weights))
    return tosa.convolve("conv2d", pixels, filters, bias, [Window(1)] * 2, zero_points)


def dot(x: Tensor, weights: Tensor, bias: Tensor | None = None, zero_points: Sequence[int] = (0, 0)) -> Tensor:
    """[rows, depth] by [units, depth]."""
    return tosa.reshape(pointwise(x, weights, bias, zero_points), (x.shape[0], weights.shape[0]))


def float_dot(node: Node, x: Tensor, weights: Operand, bias: Tensor | None = None) -> Tensor:
    """`dot` for a float input. With integer weights each row is quantized first."""
    if weights.is_float:
        return dot(x, weights, bias)
    rows = hybrid.quantize_rows(x, (1,), node.option("asymmetric_quantize_inputs", False))
    integers = hybrid.signed(weights)
    total = rows.without_zero_point(dot(tosa.cast(rows.codes, "i8"), integers), integers, -1)
    return add_bias(total * (rows.scale * weights.format.scales.astype(np.float32)), bias)
