"""Adding a border."""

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
    require(value.size == 1, f"expected one value to pad with, found {value.size}")
    if value.data is not None:
        return tosa.pad(x, amounts, value)
    # TOSA pads only with a constant.
    inside = tosa.pad(tosa.broadcast_to(tosa.constant(True), x.shape), amounts)
    return tosa.select(inside, tosa.pad(x, amounts), tosa.reshape(value, ()))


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
