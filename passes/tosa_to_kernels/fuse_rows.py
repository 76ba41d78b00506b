"""The pass `fuse-rows`. It follows `lower-bodies`, which would make a division of each product with a reciprocal."""

from dataclasses import dataclass, replace

from tosajit.dialects.elements import F32
from tosajit.dialects.kernel import Buffer, Expr, Kernel, KernelGraph, Map, Reduce, Ref, Rowwise, Space, Statement
from tosajit.dialects.kernel.expressions import ROW_OPS, substitute
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

from .nests import reduced_span


@dataclass(frozen=True)
class FuseRows(KernelPass):
    """Make one kernel of float reductions over rows and the maps around them, as in a softmax or a normalization."""

    shortest: int = 64
    """Shorter rows would each wait for their own reductions, which separate kernels overlap."""
    longest: int = 1 << 16
    """A longer row leaves the cache anyway, and threads could not share it."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        readers, writers = graph.readers(), graph.writers()

        def can_join(kernel: Kernel, group: list[Kernel]) -> bool:
            buffer = kernel.output.buffer
            is_private = buffer.space is Space.ARENA and len(writers[buffer]) == 1
            return is_private and all(reader in group for reader in readers[buffer])

        def longest_group(statements: list[Statement]) -> list[Kernel]:
            """Of neighbours at the end."""
            group: list[Kernel] = []
            for kernel in reversed(statements):
                if not isinstance(kernel, Kernel) or not options.tuning(kernel.owner).fuse:
                    break
                if not (can_join(kernel, group) if group else self._can_end(kernel)) or not _merged([kernel, *group]):
                    break
                group.insert(0, kernel)
            return group

        for region in graph.regions():
            fused: list[Statement] = []
            while region:
                group = longest_group(region)
                merged = _merged(group) if any(isinstance(kernel.computation, Reduce) for kernel in group) else None
                fused.append(merged or region[-1])
                del region[-len(group) if merged else -1 :]
            region[:] = reversed(fused)

    def _can_end(self, kernel: Kernel) -> bool:
        output = kernel.output.view
        is_map = isinstance(kernel.computation, Map) and not kernel.alone
        return is_map and output.strides[-1:] == (1,) and self.shortest <= output.shape[-1] <= self.longest


def _merged(kernels: list[Kernel]) -> Kernel | None:
    """None unless each reads the others' results in the row, and at the place, where they were computed."""
    root = kernels[-1]
    shape = (root.output.view.size // root.output.shape[-1], root.output.shape[-1])
    values: dict[Ref, Expr] = {}
    for kernel in kernels:
        if not (in_rows := _in_rows(kernel, shape)):
            return None
        body, output = in_rows
        body = substitute(body, lambda expr: values.get(expr.ref, expr) if expr.ref else expr)
        values[output] = body
    layers = tuple(dict.fromkeys(layer for kernel in kernels for layer in kernel.layers))
    blamed = next((kernel.blamed for kernel in kernels if kernel.blamed), "")
    merged = replace(root, computation=Rowwise(), body=body, output=output, layers=layers, blamed=blamed)
    written: set[Buffer] = {kernel.output.buffer for kernel in kernels}
    return None if any(ref.buffer in written for ref in merged.reads) else merged


def _in_rows(kernel: Kernel, shape: tuple[int, int]) -> tuple[Expr, Ref] | None:
    """Its body and its output as matrices of this shape. What has one value for each row is broadcast along it."""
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
    matrices = {ref: ref.seen(view).broadcast(shape) for ref, view in views.items() if view}
    if len(matrices) < len(views):
        return None

    def reshaped(expr: Expr) -> Expr:
        return replace(expr, ref=matrices[expr.ref]) if expr.ref and expr.op == "load" else expr

    return substitute(body, reshaped), matrices[kernel.output]
