"""Convolutions with too few output channels to fill a register tile.

Several neighbouring pixels are computed as one pixel with all their channels. Its window is wider, and each pixel's
weights are zero outside its own part of it. The result lies in memory just as before.
"""

from dataclasses import replace

import numpy as np

from tosajit.dialects.schedules import Sliding
from tosajit.dialects.target import DOTS, Target
from tosajit.dialects.views import View

from .graph import Node, Ref
from .tiling import Product


def widen_narrow_convolutions(nodes: list[Node], target: Target) -> None:
    for node in nodes:
        for region in node.regions:
            widen_narrow_convolutions(region, target)
        if node.name == "matmul" and node.inputs[1].values is not None and (pixels := _best_count(node, target)) > 1:
            _widen(node, pixels)


def _merged(sliding: Sliding, pixels: int) -> Sliding:
    return replace(
        sliding,
        window=(sliding.window[0], sliding.span(1, pixels)),
        stride=(sliding.stride[0], sliding.stride[1] * pixels),
        outputs=(sliding.outputs[0], sliding.outputs[1] // pixels),
    )


def _best_count(node: Node, target: Target) -> int:
    x, sliding, channels = node.inputs[0], node.attributes["sliding"], node.output.shape[-1]
    dot = DOTS["fma" if x.element == "f32" else target.byte_dot]
    lanes = target.lanes(dot.accumulator)
    if channels > lanes or sliding.window[1] == 1 or sliding.dilation[1] > 1:
        return 1
    counts = [n for n in range(1, 3 * lanes // channels + 1) if sliding.outputs[1] % n == 0]
    cycles = {
        n: Product(_merged(sliding, n), x.shape[3], n * channels, dot, target).alone().choose()[0] for n in counts
    }
    best = min(counts, key=cycles.__getitem__)
    return best if cycles[best] < 0.9 * cycles[1] else 1


def _widen(node: Node, pixels: int) -> None:
    (x, weights), sliding, channels = node.inputs, node.attributes["sliding"], node.output.shape[-1]
    merged, (height, wide) = _merged(sliding, pixels), sliding.window
    filters = np.asarray(weights.values)[0].reshape(height, wide, x.shape[3], channels)
    shape = (*merged.window, x.shape[3], pixels, channels)
    spread = np.full(shape, node.attributes["zero_points"][1], filters.dtype)
    taps, own = np.zeros((*merged.window, pixels, channels), bool), node.attributes["taps"]
    for pixel in range(pixels):
        spread[:, pixel * sliding.stride[1] :][:, :wide, :, pixel] = filters
        taps[:, pixel * sliding.stride[1] :][:, :wide, pixel] = True if own is None else own.reshape(height, wide, -1)
    node.attributes["taps"] = taps.reshape(-1, pixels * channels)
    node.inputs[1] = Ref.constant(spread.reshape(1, -1, pixels * channels), weights.element, weights.buffer.layers)
    node.output = node.output.seen(View.dense(node.output.element, (x.shape[0], *merged.outputs, pixels * channels)))
    node.attributes |= {"sliding": merged, "bias": np.tile(node.attributes["bias"], pixels)}
