"""Pools."""

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor, Window

from .convolution import windows
from .node import Node
from .operands import Operand
from .registry import FLOAT, QUANTIZED, lowers


def _windows(node: Node, x: Tensor) -> list[Window]:
    return windows(node, x, (node.option("filter_height", 0), node.option("filter_width", 0)))


@lowers("AVERAGE_POOL_2D", types=(*FLOAT, *QUANTIZED))
def average_pool_2d(node: Node, x: Operand) -> Tensor:
    """TFLite averages the stored values, whatever the zero point, so ties go away from a stored 0."""
    return tosa.avg_pool2d(x, _windows(node, x), -128 if x.dtype == "uint8" else 0)


@lowers("MAX_POOL_2D", types=(*FLOAT, *QUANTIZED))
def max_pool_2d(node: Node, x: Operand) -> Tensor:
    return tosa.max_pool2d(x, _windows(node, x))
