"""The pass `share-heads`. Grouped-query attention broadcasts each head of keys and values to several of queries."""

import math
from dataclasses import dataclass, replace
from functools import partial

from tosajit.dialects.elements import F32
from tosajit.dialects.kernel import Buffer, Builder, Kernel, KernelGraph, Map, Matmul, Ref, View, Window, expand
from tosajit.dialects.kernel.expressions import with_loads
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

_LEAST_FACTOR = 1 / 64

Writers = dict[Buffer, list[Kernel]]


@dataclass(frozen=True)
class ShareHeads(KernelPass):
    """Turn the products with copies of one matrix into more rows of one product with the original."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        expand(graph, partial(_shared, graph.writers()))


def _shared(writers: Writers, builder: Builder, kernel: Kernel) -> Kernel | None:
    computation = kernel.computation
    if not isinstance(computation, Matmul) or len(kernel.ops) > 1 or not kernel.output.view.is_contiguous:
        return kernel
    x, weights = kernel.operands["input"], kernel.operands["weights"]
    order = (0, 1, 2) if weights.view.has_dense_rows() else (0, 2, 1)
    stored = weights.select(order)
    matrix = math.prod(stored.shape[1:])
    if not kernel.window.is_pointwise(x.shape) or not (origin := _origin(writers, stored, matrix)):
        return kernel
    heads, maps = origin
    count = heads.view.size // matrix
    heads = builder.reshape(heads, (count, *stored.shape[1:]))
    for each in maps:
        # The queries are far fewer, and the keys can then be read where they lie.
        if each is maps[-1] and _is_scaling(each):
            x = _mapped(builder, each, x)
        else:
            heads = _mapped(builder, each, heads)
    rows = x.view.size // (count * x.shape[3])
    kernel = kernel.with_operands(input=builder.reshape(x, (count, rows, 1, x.shape[3])), weights=heads.select(order))
    return replace(
        kernel,
        computation=replace(computation, window=Window((rows, 1))),
        output=builder.reshape(kernel.output, (count, rows, kernel.channels)),
        layers=tuple(dict.fromkeys(heads.layers + kernel.layers)),
    )


def _origin(writers: Writers, tensor: Ref, matrix: int) -> tuple[Ref, list[Kernel]] | None:
    """The distinct matrices, and the copies and scalings that lead from their broadcast to this tensor."""
    maps: list[Kernel] = []
    while (heads := _without_repeats(tensor, matrix)) is None:
        if not tensor.is_whole or len(writers[tensor.buffer]) != 1:
            return None
        (writer,) = writers[tensor.buffer]
        varying = [ref for ref in writer.loads if ref.uniform is None]
        if not isinstance(writer.computation, Map) or not writer.output.is_whole or len(varying) != 1:
            return None
        # What a loop carries, or a variable, may have changed by the time of the product.
        if writer.blamed or writer.alone or any(other.alone for other in writers[varying[0].buffer]):
            return None
        maps.insert(0, writer)
        tensor = varying[0]
    return heads, maps


def _without_repeats(source: Ref, matrix: int) -> Ref | None:
    """If it has each matrix of this size several times in a row, the tensor that has each once."""
    runs = source.view.runs
    for axis, (_, stride) in enumerate(runs):
        if stride == 0 and math.prod(size for size, _ in runs[axis + 1 :]) == matrix > 1:
            shape, strides = zip(*runs[:axis], *runs[axis + 1 :], strict=True)
            return source.seen(View(source.element, shape, strides, source.view.offset))
    return None


def _is_scaling(kernel: Kernel) -> bool:
    """Whether it multiplies floats by a constant that can make none overflow, and few vanish."""
    factors = [abs(ref.uniform) for ref in kernel.loads if ref.uniform is not None]
    is_product = kernel.output.element is F32 and [expr.op for expr in kernel.ops] == ["load", "load", "mul"]
    return is_product and len(factors) == 1 and _LEAST_FACTOR <= factors[0] <= 1


def _mapped(builder: Builder, kernel: Kernel, x: Ref) -> Ref:
    """The kernel's function of another tensor."""

    def moved(ref: Ref) -> Ref:
        return x if ref.uniform is None else ref.select(()).broadcast(x.shape)

    assert kernel.body
    layers = tuple(dict.fromkeys(x.layers + kernel.layers))
    if kernel.copied:
        return replace(x, layers=layers)
    output = Ref.new(kernel.output.element, x.shape)
    builder.statements.append(replace(kernel, body=with_loads(kernel.body, moved), output=output, layers=layers))
    return output
