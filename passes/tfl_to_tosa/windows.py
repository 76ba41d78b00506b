"""Where a sliding window stands, and what lies under it."""

import functools
from collections.abc import Sequence

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window
from tosajit.dialects.tosa.idioms import Combine

from .indexing import stride_axis
from .node import Node
from .operands import require_kind


def padded(window: Window, size: int, padding: str) -> Window:
    """The window over an axis of this size. SAME puts an odd cell of padding at the end."""
    total = max(0, (size - 1) // window.stride * window.stride + window.span - size) if padding == "SAME" else 0
    return Window(window.size, window.stride, window.dilation, total // 2, total - total // 2)


def windows(node: Node, shape: Sequence[int], kernel: Sequence[int], axes: str = "hw") -> list[Window]:
    """A node's strides, dilations and padding over a tensor of this shape."""
    strides = [node.option(f"stride_{axis}", 0) for axis in axes]
    dilations = [node.option(f"dilation_{axis}_factor", 1) for axis in axes]
    require_kind(
        min(strides + dilations) > 0, f"expected a positive stride and dilation, found {strides} and {dilations}"
    )
    require(len(shape) == len(axes) + 2, f"expected an input of rank {len(axes) + 2}, found {list(shape)}")
    return [
        padded(Window(taps, stride, dilation), size, node.option("padding", "SAME"))
        for size, taps, stride, dilation in zip(shape[1:-1], kernel, strides, dilations, strict=True)
    ]


def sliding(combine: Combine, x: Tensor, axis: int, window: Window) -> Tensor:
    """What lies under each place of a window, padded with zeros, combined into one. Each bit of the window's size adds
    a run of 1, 2, 4... cells."""
    outer, size, inner = tosa.around(x.shape, axis)
    count = window.outputs(size)
    shape, places = (*x.shape[:axis], count, *x.shape[axis + 1 :]), count * window.stride
    after = max(0, places + window.span - 1 - window.before - size)
    runs = tosa.pad(tosa.reshape(x, (outer, size, inner)), [(0, 0), (window.before, after), (0, 0)])
    terms = []
    for run in (1 << bit for bit in range(window.size.bit_length())):
        if run > 1:
            distance = run // 2 * window.dilation
            length = runs.shape[1] - distance
            runs = combine(tosa.slice_axis(runs, 1, 0, length), tosa.slice_axis(runs, 1, distance, length))
        if window.size & run:
            terms.append(tosa.slice_axis(runs, 1, window.size % run * window.dilation, places))
    return tosa.reshape(stride_axis(functools.reduce(combine, terms), 1, range(0, places, window.stride)), shape)
