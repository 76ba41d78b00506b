"""The `tosa.custom` ops that `find-idioms` makes."""

from tosajit.dialects.kernel import Builder, Ref, Scan, Scatter, TopK

from .registry import Op, reads


@reads("elu")
def elu(builder: Builder, op: Op, x: Ref) -> Ref:
    return builder.elementwise("elu", [x], op.result)


@reads("running_sum")
def running_sum(builder: Builder, op: Op, x: Ref) -> Ref:
    return builder.kernel(Scan(), {"input": x}, Ref.new(x.element, x.shape))


@reads("scatter_add")
def scatter_add(builder: Builder, op: Op, values: Ref, indices: Ref, updates: Ref) -> Ref:
    operands = {"indices": indices, "updates": updates}
    return builder.kernel(Scatter(adds=True), operands, builder.copy(values), can_fail=True)


@reads("top_k")
def top_k(builder: Builder, op: Op, x: Ref) -> Ref:
    return builder.kernel(TopK(), {"input": x}, Ref.new(op.result.element, op.result.shape))
