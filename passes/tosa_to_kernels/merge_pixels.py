"""The pass `merge-pixels`, for convolutions with too few output channels to fill a register tile.

The merged pixel has a wider window, and the weights of each pixel in it are zero outside its own part of that. The
result lies in memory just as before.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.elements import F32
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Kernel, KernelGraph, Matmul, Ref, Window
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .costs import WORTH_CHANGING, Product

_MOST_VECTORS = 3  # of channels in a merged pixel


@dataclass(frozen=True)
class MergePixels(KernelPass):
    """Compute several neighbouring pixels of few channels as one pixel with all their channels."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        def merge(kernel: Kernel) -> Kernel:
            if not isinstance(kernel.computation, Matmul) or not options.tuning(kernel.owner).merge_pixels:
                return kernel
            pixels = _best_count(kernel, graph.target)
            return _merge(kernel, kernel.computation, pixels) if pixels > 1 else kernel

        graph.update(merge)


def _merged(window: Window, pixels: int) -> Window:
    return replace(
        window,
        size=(window.size[0], window.span(1, pixels)),
        stride=(window.stride[0], window.stride[1] * pixels),
        outputs=(window.outputs[0], window.outputs[1] // pixels),
    )


def _best_count(kernel: Kernel, target: Target) -> int:
    x, window, channels = kernel.operands["input"], kernel.window, kernel.channels
    dot = Dot.FMA if x.element is F32 else target.byte_dot
    lanes = target.lanes(dot.accumulator)
    if target.small_memory or channels > lanes or window.size[1] == 1 or window.dilation[1] > 1:
        return 1
    if not kernel.operands["weights"].is_constant or len(kernel.ops) > 1 or not kernel.output.view.is_contiguous:
        return 1
    counts = [n for n in range(1, _MOST_VECTORS * lanes // channels + 1) if window.outputs[1] % n == 0]
    cycles = {n: Product(_merged(window, n), x.shape[3], n * channels, dot, target).best().cycles for n in counts}
    best = min(counts, key=cycles.__getitem__)
    return best if cycles[best] < WORTH_CHANGING * cycles[1] else 1


def _merge(kernel: Kernel, computation: Matmul, pixels: int) -> Kernel:
    x, weights = kernel.operands["input"], kernel.operands["weights"]
    window, channels = kernel.window, kernel.channels
    merged = _merged(window, pixels)
    height, width = window.size

    def spread(values: np.ndarray, gap: int) -> np.ndarray:
        """[window cell * depth, channel] over the merged window and all its pixels."""
        own = values.reshape(height, width, -1, channels)
        result = np.full((*merged.size, own.shape[2], pixels, channels), gap, values.dtype)
        for pixel in range(pixels):
            result[:, pixel * window.stride[1] :][:, :width, :, pixel] = own
        return result.reshape(-1, pixels * channels)

    taps = kernel.operands["taps"].values if "taps" in kernel.operands else np.ones((window.cells, channels), bool)
    filters = spread(weights.values[0], computation.zero_points[1])[None]
    operands = {
        "weights": Ref.constant(filters, weights.element, weights.buffer.layers),
        "taps": Ref.constant(spread(taps, 0)),
    }
    if bias := kernel.operands.get("bias"):
        operands["bias"] = Ref.constant(np.tile(bias.values, pixels), bias.element, bias.buffer.layers)
    output = kernel.output.seen(kernel.output.view.reshape((x.shape[0], *merged.outputs, pixels * channels)))
    return replace(kernel.with_operands(**operands), computation=replace(computation, window=merged), output=output)
