"""The pass `fold-padding`."""

from dataclasses import dataclass, replace

from tosajit.dialects.kernel import Kernel, KernelGraph, Pad, Pool, Sliding, Weighted
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass


@dataclass(frozen=True)
class FoldPadding(KernelPass):
    """Let a convolution or pool read the input of the PAD before it, as padding of its own."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        writers = graph.writers()

        def fold(kernel: Kernel) -> Kernel:
            if not isinstance(kernel.computation, Sliding):
                return kernel
            sources = writers[kernel.operands["input"].buffer]
            return _folded(kernel, kernel.computation, sources[0]) if len(sources) == 1 else kernel

        graph.update(fold)


def _own_fill(kernel: Kernel) -> int | None:
    """The value that a kernel's padding stands for, if there is one."""
    element = kernel.operands["input"].element
    match kernel.computation:
        case Weighted(zero_points=(zero_point, _)):
            return zero_point
        case Pool(combiner="maximum") if not element.is_float:
            return element.bounds[0]
    return None


def _folded(kernel: Kernel, computation: Sliding, writer: Kernel) -> Kernel:
    fill = _own_fill(kernel)
    if not isinstance(writer.computation, Pad) or fill is None or writer.operands["fill"].uniform != fill:
        return kernel
    x, source, padded = kernel.operands["input"], writer.operands["input"], writer.output.view
    # The kernel may leave the last rows and columns unread. Nothing but rows and columns may be padded.
    if len(padded.shape) != 4 or x.view != replace(padded, shape=x.shape):
        return kernel
    if not x.shape[::3] == padded.shape[::3] == source.shape[::3]:
        return kernel
    _, top, left, _ = writer.computation.before
    height = min(source.shape[1], x.shape[1] - top)
    width = min(source.shape[2], x.shape[2] - left)
    if min(height, width) < 1:
        return kernel
    inner = source.seen(replace(source.view, shape=(x.shape[0], height, width, x.shape[3])))
    window = computation.window
    window = replace(window, padding=(window.padding[0] + top, window.padding[1] + left))
    layers = tuple(dict.fromkeys(writer.layers + kernel.layers))
    return replace(kernel.with_operands(input=inner), computation=replace(computation, window=window), layers=layers)
