"""The pass `legalize`."""

import math
from dataclasses import dataclass, replace
from functools import partial

from tosajit.dialects.kernel import Builder, Depthwise, Kernel, KernelGraph, Matmul, Pad, Weighted, Window, expand
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

_LONG_SIGNAL = 2048  # bytes
_FEWEST_CHANNELS = 8  # that are worth a run of their own in a matmul


@dataclass(frozen=True)
class Legalize(KernelPass):
    """Turn each PAD into copies, and give each computation its operands in the layout that it reads."""

    required = True

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        expand(graph, partial(_legalize, graph.target))


def _legalize(target: Target, builder: Builder, kernel: Kernel) -> Kernel | None:
    computation = kernel.computation
    if isinstance(computation, Pad):
        _expand_pad(builder, kernel, computation)
        return None
    if isinstance(computation, Matmul):
        kernel = _pixels_as_rows(builder, kernel, computation)
    for role, axes in computation.dense_axes.items():
        operand = kernel.operands[role]
        will_be_packed = role == "weights" and operand.is_constant
        if not will_be_packed and not operand.view.has_dense_rows(axes):
            kernel = kernel.with_operands(**{role: builder.copy(operand)})
    return _oriented(kernel, target) if isinstance(computation, Weighted) else kernel


def _expand_pad(builder: Builder, kernel: Kernel, pad: Pad) -> None:
    """A copy into the middle, and a fill of each border."""
    x, fill, rest = kernel.operands["input"], kernel.operands["fill"], kernel.output
    builder.copy(x, rest.seen(rest.view.slice(pad.before, x.shape)))
    for axis, (before, size) in enumerate(zip(pad.before, x.shape, strict=True)):
        after = rest.shape[axis] - before - size
        for border in (rest.slice_axis(axis, 0, before), rest.slice_axis(axis, before + size, after)):
            if border.view.size:
                builder.copy(fill.broadcast(border.shape), border)
        rest = rest.slice_axis(axis, before, size)


def _pixels_as_rows(builder: Builder, kernel: Kernel, computation: Matmul) -> Kernel:
    """Under a 1x1 window, the pixels of all images that share weights are the rows of one matrix."""
    x = kernel.operands["input"]
    if not computation.window.is_pointwise(x.shape):
        return kernel
    batches, depth = kernel.operands["weights"].shape[0], x.shape[3]
    rows = x.view.size // (batches * depth)
    kernel = kernel.with_operands(input=builder.reshape(x, (batches, rows, 1, depth)))
    return replace(kernel, computation=replace(computation, window=Window((rows, 1))))


def _oriented(kernel: Kernel, target: Target) -> Kernel:
    """A signal may be seen as one row or as one column. A depthwise kernel's tiles and groups run along rows. But rows
    are copied whole, so where memory is small a long signal is better as a column."""
    x, window = kernel.operands["input"], kernel.window
    is_depthwise = isinstance(kernel.computation, Depthwise)
    is_long = target.small_memory and math.prod(x.shape[1:]) * x.element.bytes > _LONG_SIGNAL
    across = 0 if is_long else 1
    is_signal = x.shape[1 + across] == window.outputs[across] == window.size[across] == 1 and not window.padding[across]
    pays = is_depthwise or (is_long and x.shape[3] >= _FEWEST_CHANNELS)
    if not is_signal or not pays or not x.view.is_contiguous:
        return kernel
    turned = Window(
        *(pair[::-1] for pair in (window.outputs, window.size, window.stride, window.dilation, window.padding))
    )
    weights = kernel.operands["weights"].select((1, 0, 2) if is_depthwise else (0, 1, 2))
    kernel = kernel.with_operands(input=x.select((0, 2, 1, 3)), weights=weights)
    assert isinstance(kernel.computation, Weighted)
    return replace(kernel, computation=replace(kernel.computation, window=turned))
