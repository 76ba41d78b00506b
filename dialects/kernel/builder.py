"""Adding kernels to a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .buffers import Ref
from .computations import Computation, Map, Reduce
from .expressions import Expr, Rescale, load, walk
from .graph import Kernel, KernelGraph, Statement
from .views import View

_LARGEST_FOLDED = 1 << 16  # elements to which a broadcast constant may be written out


class Builder:
    """Its methods append a kernel, and return the tensor that it writes."""

    def __init__(self, layers: tuple[str, ...] = (), owner: str = "") -> None:
        self.statements: list[Statement] = []
        self.layers = layers
        """Of what is being built."""
        self.owner = owner
        """By default the last of `layers`."""

    def kernel(
        self, computation: Computation, operands: Mapping[str, Ref], output: Ref, body: Expr | None = None, **facts: Any
    ) -> Ref:
        """An anchor stores its results as they are. `facts` are further fields of the kernel."""
        if computation.is_anchor:
            body = Expr("result", output.element)
        read = [*operands.values(), *(expr.ref for expr in (walk(body) if body else ()) if expr.ref)]
        layers = tuple(dict.fromkeys([*(layer for ref in read for layer in ref.layers), *self.layers]))
        owner = self.owner or "".join((self.layers or layers)[-1:])
        blamed = owner if facts.pop("can_fail", False) else ""
        self.statements.append(Kernel(computation, dict(operands), body, output, layers, owner, blamed, **facts))
        return output

    def elementwise(
        self,
        op: str,
        arguments: Sequence[Ref | Expr],
        result: View | Ref,
        value: int | Rescale | None = None,
        table: Ref | None = None,
        **facts: Any,
    ) -> Ref:
        """The arguments are broadcast to the result, which is a new tensor unless it is given."""
        output = result if isinstance(result, Ref) else Ref.new(result.element, result.shape)
        leaves = tuple(load(x.broadcast(output.shape)) if isinstance(x, Ref) else x for x in arguments)
        return self.kernel(Map(), {}, output, Expr(op, output.element, leaves, value, table), **facts)

    def reduce(self, combiner: str, x: Ref, axis: int, result: View | Ref, **facts: Any) -> Ref:
        output = result if isinstance(result, Ref) else Ref.new(result.element, result.shape)
        kept = output.view.reshape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        self.kernel(Reduce(combiner, (axis,)), {}, output.seen(kept).broadcast(x.shape), load(x), **facts)
        return output

    def copy(self, source: Ref, destination: Ref | None = None, *, alone: bool = False) -> Ref:
        destination = destination or Ref.new(source.element, source.shape)
        return self.kernel(Map(), {}, destination, load(source).apply("identity"), alone=alone)

    def contiguous(self, ref: Ref) -> Ref:
        return ref if ref.view.is_contiguous else self.copy(ref)

    def with_dense_rows(self, ref: Ref, axes: int = 1) -> Ref:
        return ref if ref.view.has_dense_rows(axes) else self.copy(ref)

    def reshape(self, ref: Ref, shape: Sequence[int]) -> Ref:
        """A view if there is one, else a view of a copy."""
        if ref.view.reshape(shape) is None:
            if ref.is_constant and ref.view.size <= max(ref.buffer.size, _LARGEST_FOLDED):
                ref = Ref.constant(np.array(ref.values, order="C"), ref.element, ref.buffer.layers)
            else:
                ref = self.copy(ref)
        return ref.seen(ref.view.reshape(shape))


def expand(graph: KernelGraph, rewrite: Callable[[Builder, Kernel], Kernel | None]) -> None:
    """Replace each kernel by those that `rewrite` builds, and then by the one that it returns, if any."""
    for region in graph.regions():
        expanded: list[Statement] = []
        for statement in region:
            if isinstance(statement, Kernel):
                builder = Builder(statement.layers, statement.owner)
                last = rewrite(builder, statement)
                expanded += [*builder.statements, *([last] if last else [])]
            else:
                expanded.append(statement)
        region[:] = expanded
