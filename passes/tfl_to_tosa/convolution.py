"""Convolutions."""

from collections.abc import Sequence

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .node import Node
from .operands import Operand
from .quantization import Rounding, rescale
from .registry import FLOAT, QUANTIZED, lowers


def require_rank(x: Tensor, rank: int, what: str) -> None:
    require(x.rank == rank, f"expected {what} of rank {rank}, found {list(x.shape)}")


def windows(node: Node, x: Tensor, kernel: Sequence[int], axes: str = "hw") -> list[Window]:
    """A node's strides, dilations and padding. SAME puts an odd cell at the end."""
    require_rank(x, len(axes) + 2, "an input")
    found = []
    for axis, size, taps in zip(axes, x.shape[1:], kernel, strict=False):
        window = Window(taps, node.option(f"stride_{axis}", 0), node.option(f"dilation_{axis}_factor", 1))
        if node.option("padding", "SAME") == "SAME":
            total = max(0, (size - 1) // window.stride * window.stride + window.span - size)
            window = Window(taps, window.stride, window.dilation, total // 2, total - total // 2)
        found.append(window)
    return found


def weighted_sum(
    node: Node,
    name: str,
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    slide: Sequence[Window],
    rounding: Rounding,
) -> Tensor:
    """A TOSA convolution, brought to the node's output format."""
    if x.is_float:
        require(weights.is_float, f"expected a float filter, found {weights.dtype}")
        return tosa.convolve(name, x, weights, bias, slide)
    total = tosa.convolve(name, x, weights, bias, slide, (x.zero_point, weights.zero_point))
    scales = weights.format.scales
    require(scales.size in (1, total.shape[-1]), f"expected 1 or {total.shape[-1]} filter scales, found {scales.size}")
    return rescale(total, np.float64(x.scale) * scales / node.output.scale, rounding, node.output)


@lowers("CONV_2D", types=(*FLOAT, *QUANTIZED))
def conv_2d(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    require_rank(weights, 4, "a filter")
    return weighted_sum(node, "conv2d", x, weights, bias, windows(node, x, weights.shape[1:3]), Rounding.DOUBLE)


@lowers("DEPTHWISE_CONV_2D", types=(*FLOAT, *QUANTIZED))
def depthwise_conv_2d(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """The depth multiplier comes from the shapes: files state 0 for it."""
    require_rank(weights, 4, "a filter")
    slide = windows(node, x, weights.shape[1:3])
    weights = Operand.of(tosa.reshape(weights, (*weights.shape[1:3], x.shape[3], -1)), weights.format)
    return weighted_sum(node, "depthwise_conv2d", x, weights, bias, slide, Rounding.DOUBLE)
