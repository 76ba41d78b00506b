"""Adding a border, or gaps between elements."""

from collections.abc import Sequence

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .registry import MOVABLE, lowers


@lowers("PAD", "PADV2", types=MOVABLE)
def pad(node: Node, x: Operand, paddings: Operand, value: Operand | None = None) -> Tensor:
    amounts = paddings.pairs("the padding", x.rank)
    if value is None:
        return tosa.pad(x, amounts, node.output.zero_point)
    node.require_one_type(x, value)
    return spaced(x, amounts, [0] * x.rank, value)


@lowers("STABLEHLO_PAD", types=MOVABLE)
def stablehlo_pad(node: Node, x: Operand, value: Operand) -> Tensor:
    node.require_one_type(x, value)
    low, high = (node.integers(f"edge_padding_{side}", x.rank) for side in ("low", "high"))
    return spaced(x, list(zip(low, high, strict=True)), node.integers("interior_padding", x.rank), value)


@lowers("DILATE", types=MOVABLE)
def dilate(node: Node, x: Operand, dilations: Operand, value: Operand) -> Tensor:
    node.require_one_type(x, value)
    factors = dilations.integers("the list of dilations")
    require(len(factors) == x.rank, f"expected {x.rank} dilations, found {factors}")
    return spaced(x, [(0, 0)] * x.rank, [factor - 1 for factor in factors], value)


def spaced(x: Tensor, borders: Sequence[tuple[int, int]], gaps: Sequence[int], value: Tensor) -> Tensor:
    """With gaps between the elements along each axis, and borders around them. A negative border cuts."""
    require(value.size == 1, f"expected one value to pad with, found {value.size}")
    require(min(gaps, default=0) >= 0, f"expected no negative padding between elements, found {list(gaps)}")
    if value.data is None:  # TOSA pads only with a constant
        inside = spaced(tosa.broadcast_to(tosa.constant(True), x.shape), borders, gaps, tosa.constant(False))
        return tosa.select(inside, spaced(x, borders, gaps, tosa.constant(0, x.element)), tosa.reshape(value, ()))
    for axis, gap in enumerate(gaps):
        x = _with_gaps(x, axis, gap, value)
    x = tosa.pad(x, [(max(before, 0), max(after, 0)) for before, after in borders], value)
    for axis, (before, after) in enumerate(borders):
        size = max(x.shape[axis] + min(before, 0) + min(after, 0), 0)
        x = tosa.slice_axis(x, axis, max(-before, 0) if size else 0, size)
    return x


def _with_gaps(x: Tensor, axis: int, gap: int, value: Tensor) -> Tensor:
    outer, size, inner = tosa.around(x.shape, axis)
    if not gap or size <= 1:
        return x
    groups = tosa.pad(tosa.reshape(x, (outer, size, 1, inner)), [(0, 0), (0, 0), (0, gap), (0, 0)], value)
    length = size * (gap + 1)
    return tosa.slice_axis(tosa.reshape(groups, (*x.shape[:axis], length, *x.shape[axis + 1 :])), axis, 0, length - gap)


@lowers("MIRROR_PAD", types=MOVABLE)
def mirror_pad(node: Node, x: Operand, paddings: Operand) -> Tensor:
    """SYMMETRIC repeats the element at the edge, and REFLECT does not."""
    skipped = int(node.option("mode", "REFLECT") == "REFLECT")
    y: Tensor = x
    for axis, (before, after) in enumerate(paddings.pairs("the padding", x.rank)):
        if before or after:
            most = x.shape[axis] - skipped
            require(max(before, after) <= most, f"expected at most {most} to mirror, found {max(before, after)}")
            head, tail = tosa.slice_axis(y, axis, skipped, before), tosa.slice_axis(y, axis, most - after, after)
            y = tosa.concat([tosa.reverse(head, axis), y, tosa.reverse(tail, axis)], axis)
    return y
