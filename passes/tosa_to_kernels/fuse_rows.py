"""The pass `fuse-rows`. It follows `lower-bodies`, which would make a division of each product with a reciprocal."""

from dataclasses import dataclass, replace

from tosajit.dialects.elements import F32
from tosajit.dialects.kernel import Kernel, KernelGraph, Map, Reduce, Ref, Rowwise, Space, Statement
from tosajit.dialects.kernel.computations import Pair
from tosajit.dialects.kernel.expressions import ROW_OPS, with_loads
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

from .fuse import merged
from .nests import reduced_span

_Group = dict[Statement, Kernel]
"""Neighbouring kernels from the last one back, each with its form as a `rowwise` kernel."""


@dataclass(frozen=True)
class FuseRows(KernelPass):
    """Make one kernel of float reductions over rows and the maps around them, as in a softmax or a normalization."""

    shortest: int = 64
    """Shorter rows would each wait for their own reductions, which separate kernels overlap."""
    longest: int = 1 << 16
    """A longer row leaves the cache anyway, and threads could not share it."""
    most_ops: int = 64
    """In one kernel, since each sweep over a row computes most of them again."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        readers, writers = graph.readers(), graph.writers()

        def stays_inside(output: Ref, group: _Group) -> bool:
            """Whether only the group reads it, and each element in the row and at the place where it is computed."""
            buffer = output.buffer
            uses = {ref for kernel in group.values() for ref in kernel.reads if ref.buffer is buffer}
            is_private = buffer.space is Space.ARENA and len(writers[buffer]) == 1
            return is_private and uses == {output} and all(reader in group for reader in readers[buffer])

        def last_group(statements: list[Statement]) -> _Group:
            group: _Group = {}
            shape = self._matrix(statements[-1])
            for kernel in reversed(statements):
                if not shape or not isinstance(kernel, Kernel) or not options.tuning(kernel.owner).fuse:
                    break
                rowwise = _as_rowwise(kernel, shape)
                if not rowwise or (group and not stays_inside(rowwise.output, group)):
                    break
                if sum(len(each.ops) for each in (rowwise, *group.values())) > self.most_ops:
                    break
                group[kernel] = rowwise
            return group

        for region in graph.regions():
            fused: list[Statement] = []
            while region:
                group = last_group(region)
                if any(expr.op in ROW_OPS for kernel in group.values() for expr in kernel.ops):
                    fused.append(merged(list(reversed(group.values()))))
                    del region[-len(group) :]
                else:
                    fused.append(region.pop())
            region[:] = reversed(fused)

    def _matrix(self, last: Statement) -> Pair | None:
        """The number and the length of the rows of a group that ends with this, if one can."""
        if not isinstance(last, Kernel) or not isinstance(last.computation, Map) or last.alone:
            return None
        output = last.output.view
        fits = output.strides[-1:] == (1,) and self.shortest <= output.shape[-1] <= self.longest
        return (output.size // output.shape[-1], output.shape[-1]) if fits else None


def _as_rowwise(kernel: Kernel, shape: Pair) -> Kernel | None:
    """Over a matrix of this shape. What has one value for each row is broadcast along it."""
    rows, length = shape
    body, size = kernel.body, kernel.output.view.size
    match kernel.computation:
        case Reduce(combiner) as reduction if body and body.element is F32 and f"row_{combiner}" in ROW_OPS:
            fits = reduced_span(kernel, reduction) == (1, length) and size == rows * length and not kernel.macs
            body = body.apply(f"row_{combiner}")
        case Map():
            fits = size in (rows, rows * length)
        case _:
            fits = False
    if not fits or not body:
        return None
    views = {ref: ref.view.reshape((rows, size // rows)) for ref in (*kernel.loads, kernel.output)}
    if not all(views.values()):
        return None
    matrices = {ref: ref.seen(view).broadcast(shape) for ref, view in views.items()}
    body = with_loads(body, matrices.__getitem__)
    return replace(kernel, computation=Rowwise(), body=body, output=matrices[kernel.output])
