"""The `tosa.custom` ops that `find-idioms` makes."""

import numpy as np

from tosajit.dialects.elements import I32
from tosajit.dialects.errors import require
from tosajit.dialects.kernel import Builder, Ref, Resize, Scan, Scatter, TopK
from tosajit.dialects.kernel.expressions import load
from tosajit.dialects.tosa.idioms import BELOW_HALF, COMBINERS, from_planes

from .registry import Op, known, reads


@reads("bilinear")
def bilinear(builder: Builder, op: Op, x: Ref, *tables: Ref) -> Ref:
    operands = {"input": x}
    for axis, name in enumerate(("row", "column")):
        first, first_weight, second, second_weight = (known(table, "a table")[0] for table in tables[4 * axis :][:4])
        sources = np.stack([first, second], axis=1)
        require(0 <= sources.min() <= sources.max() < x.shape[1 + axis], "an index is out of range")
        operands[f"{name}s"] = Ref.constant(sources)
        operands[f"{name}_weights"] = Ref.constant(np.stack([first_weight, second_weight], axis=1))
    return builder.kernel(Resize(bilinear=True), operands, Ref.new(x.element, op.result.shape))


@reads("divide", "elu", "sqrt")
def elementwise(builder: Builder, op: Op, *operands: Ref) -> Ref:
    return builder.elementwise(op.name, operands, op.result)


@reads("round")
def round_away(builder: Builder, op: Op, x: Ref) -> Ref:
    value = load(x)
    whole = (value.apply("abs") + BELOW_HALF).apply("floor")
    return builder.elementwise("select", [value.like(0).is_above(value), whole.apply("negate"), whole], op.result)


@reads("quantize")
def quantize(builder: Builder, op: Op, x: Ref, scale: Ref, zero_point: Ref) -> Ref:
    steps = load(x).apply("divide", known(scale, "the scale").item()).apply("round_away", element=I32)
    codes = steps + known(zero_point, "the zero point").item()
    return builder.elementwise("saturate", [codes], op.result)


@reads("word_table")
def word_table(builder: Builder, op: Op, index: Ref, *planes: Ref) -> Ref:
    words = Ref.constant(from_planes(*(known(plane, "a table") for plane in planes)))
    return builder.elementwise("checked_lookup", [load(index).apply("bitwise_and", 255)], op.result, table=words)


@reads("running_sum")
def running_sum(builder: Builder, op: Op, x: Ref) -> Ref:
    return builder.kernel(Scan(), {"input": x}, Ref.new(x.element, x.shape))


@reads(*(f"scatter_{name}" for name in COMBINERS))
def scatter_in_order(builder: Builder, op: Op, values: Ref, indices: Ref, updates: Ref) -> Ref:
    operands = {"indices": indices, "updates": updates}
    return builder.kernel(Scatter(op.name.removeprefix("scatter_")), operands, builder.copy(values), can_fail=True)


@reads("top_k")
def top_k(builder: Builder, op: Op, x: Ref) -> Ref:
    return builder.kernel(TopK(), {"input": x}, Ref.new(op.result.element, op.result.shape))
