"""The pass `prune-channels`. Training often leaves channels that the next layer multiplies only by zero.

Floats keep theirs, since zero times an infinity is not zero.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.elements import I32
from tosajit.dialects.kernel import Buffer, Depthwise, Kernel, KernelGraph, Matmul, Ref, Space, Weighted, tiles
from tosajit.dialects.kernel.expressions import with_loads
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

from .arithmetic import centred_weights

_FEWEST_LANES = 4  # without vectors, the bytes of a word


@dataclass(frozen=True)
class PruneChannels(KernelPass):
    """Stop computing the integer channels that reach only weights of zero."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        flow = _Flow(graph)
        lanes = max(graph.target.lanes(I32), _FEWEST_LANES)
        changed: dict[Kernel, Kernel] = {}
        for source in reversed(graph.kernels()):  # a layer that loses outputs may then read fewer inputs
            if not isinstance(source.computation, Matmul) or not (found := flow.from_source(source)):
                continue
            writers, ends = found
            is_read = np.any([_reads(changed.get(end, end)) for end in ends], axis=0)
            count = tiles(max(int(is_read.sum()), 1), lanes) * lanes
            if count >= source.channels:
                continue
            kept = np.sort(np.argsort(~is_read, kind="stable")[:count])
            tensors = {k.output.buffer: Ref.new(k.output.element, (*k.output.shape[:-1], count)) for k in writers}
            for kernel in writers:
                changed[kernel] = _with_outputs(changed.get(kernel, kernel), kept, tensors[kernel.output.buffer])
            for kernel in (*writers[1:], *ends):
                changed[kernel] = _with_inputs(changed.get(kernel, kernel), kept, tensors)
        graph.update(lambda kernel: changed.get(kernel, kernel))


class _Flow:
    def __init__(self, graph: KernelGraph) -> None:
        self.readers = graph.readers()
        self.writers = graph.writers()

    def from_source(self, source: Kernel) -> tuple[list[Kernel], list[Kernel]] | None:
        """The kernels that write its channels, itself first, and the products that read them, if no others do."""
        writers = [source]
        ends: list[Kernel] = []
        for writer in writers:
            output = writer.output
            if output.buffer.space is not Space.ARENA or not output.is_whole or len(self.writers[output.buffer]) > 1:
                return None
            if not _is_plain(writer) or not all(ref.is_constant for ref in writer.loads):
                return None
            for reader in self.readers[output.buffer]:
                if not isinstance(reader, Kernel) or not _is_plain(reader):
                    return None
                x = reader.operands["input"]
                if not x.is_whole or x.shape[3] != source.channels:
                    return None
                if [ref for ref in reader.reads if ref.buffer is output.buffer] != [x]:
                    return None
                (writers if isinstance(reader.computation, Depthwise) else ends).append(reader)
        return (writers, ends) if ends else None


def _is_plain(kernel: Kernel) -> bool:
    """Whether it is an integer layer with constant weights, whose layout is still that of its definition."""
    if not isinstance(kernel.computation, Weighted) or kernel.schedule:
        return False
    return kernel.operands["weights"].is_constant and not kernel.operands["input"].element.is_float


def _reads(product: Kernel) -> np.ndarray:
    """For each input channel, whether any weight on it is not zero."""
    return centred_weights(product).any(axis=(0, 2)).reshape(product.window.cells, -1).any(axis=0)


def _with_outputs(kernel: Kernel, kept: np.ndarray, output: Ref) -> Kernel:
    def cut(ref: Ref) -> Ref:
        values = ref.distinct[..., kept] if ref.distinct.shape[-1] > 1 else ref.distinct
        return Ref.constant(np.broadcast_to(values, (*ref.shape[:-1], len(kept))), ref.element, ref.buffer.layers)

    assert kernel.body
    operands = {role: cut(ref) for role, ref in kernel.operands.items() if role != "input"}
    return replace(kernel.with_operands(**operands), body=with_loads(kernel.body, cut), output=output)


def _with_inputs(kernel: Kernel, kept: np.ndarray, tensors: dict[Buffer, Ref]) -> Kernel:
    x, weights = kernel.operands["input"], kernel.operands["weights"]
    tensor = tensors[x.buffer]
    kernel = kernel.with_operands(input=tensor.seen(tensor.view.reshape((*x.shape[:3], len(kept)))))
    if isinstance(kernel.computation, Depthwise):
        return kernel
    rows = (np.arange(kernel.window.cells)[:, None] * x.shape[3] + kept).ravel()
    distinct = weights.values[:1] if not weights.view.strides[0] else weights.values
    values = np.broadcast_to(distinct[:, rows], (weights.shape[0], len(rows), kernel.channels))
    return kernel.with_operands(weights=Ref.constant(values, weights.element, weights.buffer.layers))
