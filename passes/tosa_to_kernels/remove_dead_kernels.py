"""The pass `remove-dead-kernels`."""

from collections import Counter
from dataclasses import dataclass

from tosajit.dialects.kernel import Kernel, KernelGraph, Space
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass


@dataclass(frozen=True)
class RemoveDeadKernels(KernelPass):
    """Drop the kernels whose results nothing reads, such as a PAD that was folded."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        reads = Counter({buffer: len(readers) for buffer, readers in graph.readers().items()})
        dead: set[Kernel] = set()
        for kernel in reversed(graph.kernels()):
            buffer = kernel.output.buffer
            if buffer.space is Space.ARENA and not reads[buffer]:
                dead.add(kernel)
                reads.subtract(ref.buffer for ref in kernel.reads)
        for region in graph.regions():
            region[:] = [statement for statement in region if statement not in dead]
