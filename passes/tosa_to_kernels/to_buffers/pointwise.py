"""Elementwise ops and reductions."""

import numpy as np

from tosajit.dialects.elements import I8, I16, I32
from tosajit.dialects.errors import require
from tosajit.dialects.kernel import Builder, Ref, Rescale, View
from tosajit.dialects.kernel.expressions import constant
from tosajit.dialects.limits import spend
from tosajit.dialects.tosa.arithmetic import ELEMENTWISE

from .registry import Op, known, reads, zero_point

_COMBINERS = {
    "reduce_sum": "add", "reduce_product": "mul", "reduce_max": "maximum", "reduce_min": "minimum",
    "reduce_all": "logical_and", "reduce_any": "logical_or", "argmax": "argmax",
}  # fmt: skip


@reads(*(ELEMENTWISE.keys() - {"mul", "negate", "arithmetic_right_shift"}), "cast", "bitcast")
def elementwise(builder: Builder, op: Op, *operands: Ref) -> Ref:
    return builder.elementwise(op.for_nan(op.name, operands[0]), operands, op.result, can_fail=op.name == "intdiv")


@reads("clamp")
def clamp(builder: Builder, op: Op, x: Ref) -> Ref:
    bounds = [constant(op[bound], x.element) for bound in ("min_val", "max_val")]
    return builder.elementwise(op.for_nan("clamp", x), [x, *bounds], op.result)


@reads("arithmetic_right_shift")
def shift_right(builder: Builder, op: Op, x: Ref, places: Ref) -> Ref:
    return builder.elementwise("rounding_shift_right" if op["round"] else op.name, [x, places], op.result)


@reads("mul")
def mul(builder: Builder, op: Op, a: Ref, b: Ref, shift: Ref) -> Ref:
    places = int(known(shift, "the shift").flat[0])
    require(0 <= places <= 63, f"expected a shift from 0 to 63, found {places}")
    return builder.elementwise("shifted_mul" if places else "mul", [a, b], op.result, places or None)


@reads("negate")
def negate(builder: Builder, op: Op, x: Ref, before: Ref, after: Ref) -> Ref:
    if x.element in (I8, I16):
        return builder.elementwise("offset_negate", [x], op.result, zero_point(before) + zero_point(after))
    return builder.elementwise("negate", [x], op.result)


@reads("table")
def table(builder: Builder, op: Op, x: Ref, entries: Ref) -> Ref:
    name = "table" if x.element is I8 else "interpolate"
    return builder.elementwise(name, [x], op.result, table=builder.contiguous(entries))


@reads("rescale")
def rescale(builder: Builder, op: Op, x: Ref, multiplier: Ref, shift: Ref, before: Ref, after: Ref) -> Ref:
    spend("generated_bytes", 16 * multiplier.view.size, "a rescale's multipliers")
    multipliers = known(multiplier, "a multiplier").astype(np.int32).squeeze()
    shifts = known(shift, "a shift").astype(np.int8).squeeze()
    require(multipliers.min() >= 0, f"expected multipliers of 0 or more, found {multipliers.min()}")
    least, most = shifts.min(), shifts.max()
    require(least >= 2 and most <= 62, f"expected shifts from 2 to 62, found {least} to {most}")
    rule = Rescale(
        double_round=op["rounding_mode"] == "DOUBLE_ROUND",
        input_zero_point=zero_point(before, op["input_unsigned"]),
        output_zero_point=zero_point(after, op["output_unsigned"]),
        input_unsigned=op["input_unsigned"],
        output_unsigned=op["output_unsigned"],
    )
    return builder.elementwise("rescale", [x, Ref.constant(multipliers), Ref.constant(shifts)], op.result, rule)


@reads(*_COMBINERS)
def reduce(builder: Builder, op: Op, x: Ref) -> Ref:
    axis = op["axis"]
    if op.name == "argmax" and x.element in (I8, I16) and x.shape[axis] <= 1 << 16:
        return _argmax_by_key(builder, x, axis, op.result)
    return builder.reduce(op.for_nan(_COMBINERS[op.name], x), x, axis, op.result)


def _argmax_by_key(builder: Builder, x: Ref, axis: int, result: View) -> Ref:
    """A narrow value and its complemented position fit in one i32, whose plain maximum finds both."""
    wide = View.dense(I32, x.shape)
    positions = 0xFFFF - np.arange(x.shape[axis], dtype=np.int32).reshape(-1, *[1] * (len(x.shape) - axis - 1))
    high = builder.elementwise("logical_left_shift", [builder.elementwise("cast", [x], wide), constant(16, I32)], wide)
    keys = builder.elementwise("bitwise_or", [high, Ref.constant(positions)], wide)
    best = builder.elementwise("bitwise_not", [builder.reduce("maximum", keys, axis, result)], result)
    return builder.elementwise("bitwise_and", [best, constant(0xFFFF, I32)], result)
