"""The pass `merge-repeats`, as for three hybrid layers that quantize the same input.

It comes after `fuse`, since a value that gains readers before it could no longer stay in any one reader's registers.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

from tosajit.dialects.kernel import Buffer, Kernel, KernelGraph, Map, Reduce, Ref, Space, Statement
from tosajit.dialects.options import Options
from tosajit.dialects.tosa.arithmetic import ELEMENTWISE
from tosajit.passes.base import KernelPass

_COMPARABLE = {
    *(ELEMENTWISE.keys() - {"intdiv"}),
    *("load", "const", "cast", "divide", "clamp", "clamp_number", "maximum_number", "minimum_number"),
    *("shifted_mul", "offset_negate", "rounding_shift_right"),
}
"""The ops that read no table and cannot fail."""

_FEW_VALUES = 8  # constants up to this size, such as a tensor's strides, are compared by value


@dataclass(frozen=True)
class MergeRepeats(KernelPass):
    """Compute once what several maps or reductions would each compute."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        changing = {buffer for buffer, writers in graph.writers().items() if len(writers) > 1}
        versions = _versions(graph)
        originals: dict[Buffer, Buffer] = {}
        for region in graph.regions():
            firsts: dict[Hashable, Statement] = {}
            for statement in region:
                meaning = None
                if isinstance(statement, Kernel) and statement.output.buffer not in changing:
                    meaning = _meaning(statement, versions[statement], originals)
                first = firsts.setdefault(meaning or statement, statement)
                if isinstance(first, Kernel) and isinstance(statement, Kernel) and first is not statement:
                    originals[statement.output.buffer] = first.output.buffer
                    firsts[meaning] = replace(first, layers=tuple(dict.fromkeys(first.layers + statement.layers)))
            region[:] = firsts.values()
        graph.update(lambda kernel: kernel.with_buffers(lambda buffer: originals.get(buffer, buffer)))


def _versions(graph: KernelGraph) -> dict[Kernel, tuple[int, ...]]:
    """For each load of each kernel, how many kernels before it have written that buffer."""
    writes: Counter[Buffer] = Counter()
    versions = {}
    for kernel in graph.kernels():
        versions[kernel] = tuple(writes[ref.buffer] for ref in kernel.loads)
        writes[kernel.output.buffer] += 1
    return versions


def _meaning(kernel: Kernel, versions: tuple[int, ...], originals: dict[Buffer, Buffer]) -> Hashable:
    """What equal kernels have in common, or None for one that must run in any case."""
    output = kernel.output
    if not isinstance(kernel.computation, Map | Reduce) or any(expr.op not in _COMPARABLE for expr in kernel.ops):
        return None
    if output.buffer.space is not Space.ARENA:
        return None

    def tensor(ref: Ref) -> Hashable:
        buffer = ref.buffer
        if buffer.data is not None and buffer.size <= _FEW_VALUES:
            return buffer.data.tobytes(), ref.view
        return originals.get(buffer, buffer), ref.view

    positions = {expr: position for position, expr in enumerate(kernel.ops)}
    body = tuple(
        (expr.op, expr.element, repr(expr.value), expr.ref and tensor(expr.ref), *map(positions.get, expr.arguments))
        for expr in kernel.ops
    )
    return kernel.computation, body, versions, output.buffer.size, output.view
