"""Reading elementwise ops and reductions."""

import numpy as np

from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend
from tosajit.dialects.tosa.arithmetic import ELEMENTWISE
from tosajit.dialects.views import View

from .graph import Block, Ref
from .reading import Op, known, reads

FUSIBLE = {*ELEMENTWISE, "identity", "cast", "clamp", "rescale", "table", "lookup", "divide"}

_COMBINERS = {
    "reduce_sum": "add", "reduce_product": "mul", "reduce_max": "maximum", "reduce_min": "minimum",
    "reduce_all": "logical_and", "reduce_any": "logical_or", "argmax": "argmax",
}  # fmt: skip


def zero_point(ref: Ref, unsigned: bool = False) -> int:
    values = known(ref, "a zero point")
    return int((values.view(f"u{values.itemsize}") if unsigned else values).flat[0])


@reads(*(ELEMENTWISE.keys() - {"mul", "negate"}), "cast", "clamp")
def elementwise(block: Block, op: Op, *operands: Ref) -> Ref:
    return block.elementwise(op.name, operands, op.result, **op.attributes)


@reads("mul")
def mul(block: Block, op: Op, a: Ref, b: Ref, shift: Ref) -> Ref:
    amount = int(known(shift, "the shift").flat[0])
    require(0 <= amount <= 63, f"expected a shift from 0 to 63, found {amount}")
    return block.elementwise("mul", [a, b], op.result, shift=amount)


@reads("negate")
def negate(block: Block, op: Op, x: Ref, before: Ref, after: Ref) -> Ref:
    return block.elementwise("negate", [x], op.result, offset=zero_point(before) + zero_point(after))


@reads("table")
def table(block: Block, op: Op, x: Ref, entries: Ref) -> Ref:
    return block.elementwise("table", [x], op.result, table=block.contiguous(entries))


@reads("rescale")
def rescale(block: Block, op: Op, x: Ref, multiplier: Ref, shift: Ref, before: Ref, after: Ref) -> Ref:
    spend("generated_bytes", 16 * multiplier.view.size, "a rescale's multipliers")
    multipliers, shifts = (
        known(ref, "a multiplier or shift").astype(np.int64).squeeze() for ref in (multiplier, shift)
    )
    require(multipliers.min() >= 0, f"expected multipliers of 0 or more, found {multipliers.min()}")
    require(
        ((shifts >= 2) & (shifts <= 62)).all(), f"expected shifts from 2 to 62, found {shifts.min()} to {shifts.max()}"
    )
    return block.elementwise(
        "rescale",
        [x],
        op.result,
        multiplier=np.squeeze(multipliers),
        shift=np.squeeze(shifts),
        double_round=op["rounding_mode"] == "DOUBLE_ROUND",
        input_unsigned=op["input_unsigned"],
        output_unsigned=op["output_unsigned"],
        input_zero_point=zero_point(before, op["input_unsigned"]),
        output_zero_point=zero_point(after, op["output_unsigned"]),
    )


@reads(*_COMBINERS)
def reduce(block: Block, op: Op, x: Ref) -> Ref:
    axis = op["axis"]
    if op.name == "argmax" and x.element in ("i8", "i16") and x.shape[axis] <= 1 << 16:
        return _argmax_by_key(block, op, x, axis)
    combiner = _COMBINERS[op.name] + "_number" * (op.ignores_nan and x.element[0] == "f")
    return block.write("reduce", [x], Ref.new(op.result.element, op.result.shape), combiner=combiner, axis=axis)


def _argmax_by_key(block: Block, op: Op, x: Ref, axis: int) -> Ref:
    """A narrow value and its complemented position fit in one i32, whose plain maximum finds both."""

    def number(value: int) -> Ref:
        return Ref.constant(np.array(value, np.int32))

    wide = View.dense("i32", x.shape)
    positions = 0xFFFF - np.arange(x.shape[axis], dtype=np.int32).reshape(-1, *[1] * (len(x.shape) - axis - 1))
    high = block.elementwise("logical_left_shift", [block.elementwise("cast", [x], wide), number(16)], wide)
    keys = block.elementwise("bitwise_or", [high, Ref.constant(positions)], wide)
    best = block.write("reduce", [keys], Ref.new("i32", op.result.shape), combiner="maximum", axis=axis)
    return block.elementwise(
        "bitwise_and", [block.elementwise("bitwise_not", [best], op.result), number(0xFFFF)], op.result
    )
