"""Reductions over axes."""

import math

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .quantization import Rounding, centre, fixed_point, multiply
from .registry import FLOAT, QUANTIZED, lowers


def _axes(x: Tensor, axes: Operand) -> set[int]:
    return {tosa.normalize_axis(axis, x.rank) for axis in axes.integers("the list of axes")} if x.rank else set()


def _shaped(node: Node, reduced: Tensor, axes: set[int]) -> Tensor:
    if node.option("keep_dims", False):
        return reduced
    return tosa.reshape(reduced, [size for axis, size in enumerate(reduced.shape) if axis not in axes])


@lowers("MEAN", types=(*FLOAT, *QUANTIZED))
def mean(node: Node, x: Operand, axes: Operand) -> Tensor:
    chosen = _axes(x, axes)
    count = math.prod(x.shape[axis] for axis in chosen)
    require(count, "an empty tensor has no mean")
    if x.is_float:
        return _shaped(node, tosa.reduce("sum", x, chosen) / count, chosen)
    # The division by the count goes into the multiplier, which is first shifted left to keep its precision.
    multiplier, shift = map(int, fixed_point(x.scale / node.output.scale))
    extra = min(count.bit_length() - 1, 32, 62 - shift)
    total = tosa.reduce("sum", centre(x), chosen)
    y = multiply(total, (multiplier << extra) // count, shift + extra, Rounding.DOUBLE, node.output)
    return _shaped(node, y, chosen)
