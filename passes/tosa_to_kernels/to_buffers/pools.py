"""Pools and resizes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tosajit.dialects.elements import F32, I8, I32
from tosajit.dialects.errors import require
from tosajit.dialects.kernel import Builder, Pool, Ref, Rescale, Resize, Shape, View, Window
from tosajit.dialects.limits import spend

from .products import window_of
from .registry import Op, reads, zero_point

_MOST_COUNTS = 1 << 16  # in the table of a pool's window sizes


@reads("max_pool2d")
def max_pool2d(builder: Builder, op: Op, x: Ref) -> Ref:
    computation = Pool(window_of(op, op["kernel"]), op.for_nan("maximum", x))
    return builder.kernel(computation, {"input": x}, Ref.new(x.element, op.result.shape))


@reads("avg_pool2d")
def avg_pool2d(builder: Builder, op: Op, x: Ref, before: Ref, after: Ref) -> Ref:
    """In a large picture the rows at the top and the bottom go apart, so that one row of counts serves the others."""
    window = window_of(op, op["kernel"])
    zero_points = zero_point(before), zero_point(after)
    spend("generated_bytes", 8 * sum(window.outputs), "the sizes of a pool's windows")
    cells = _real_cells(window, 0, x)
    require(min(cells.min(), _real_cells(window, 1, x).min()) > 0, "a window lies wholly in the padding")
    if window.pixels <= _MOST_COUNTS or cells.min() == cells.max():
        return _average(builder, x, window, *zero_points)
    middle = np.flatnonzero(cells == cells.max())
    whole = Ref.new(op.result.element, op.result.shape)
    for first, end in pairwise(sorted({0, int(middle[0]), int(middle[-1]) + 1, len(cells)})):
        top = first * window.stride[0] - window.padding[0]
        rows = x.slice_axis(1, max(top, 0), x.shape[1] - max(top, 0))
        band = replace(window, padding=(max(-top, 0), window.padding[1]), outputs=(end - first, window.outputs[1]))
        builder.copy(_average(builder, rows, band, *zero_points), whole.slice_axis(1, first, end - first))
    return whole


def _real_cells(window: Window, axis: int, x: Ref) -> np.ndarray:
    """For each place of the window along an axis, how many of its cells are not padding."""
    starts = np.arange(window.outputs[axis]) * window.stride[axis] - window.padding[axis]
    return np.minimum(starts + window.size[axis], x.shape[1 + axis]) - np.maximum(starts, 0)


def _average(builder: Builder, x: Ref, window: Window, before: int, after: int) -> Ref:
    """A sum, and then a division by each window's count of real cells."""
    cells = [_real_cells(window, axis, x) for axis in (0, 1)]
    cells = [along[:1] if along.min() == along.max() else along for along in cells]
    spend("generated_bytes", 16 * cells[0].size * cells[1].size, "the sizes of a pool's windows")
    counts = np.outer(*cells)[None, :, :, None]
    result = View.dense(x.element, (x.shape[0], *window.outputs, x.shape[3]))
    sums = Ref.new(F32 if x.element.is_float else I32, result.shape)
    total = builder.kernel(Pool(window, "add"), {"input": x}, sums)
    if x.element.is_float:
        return builder.elementwise("divide", [total, Ref.constant(counts, F32)], result)
    if before:
        total = builder.elementwise("sub", [total, Ref.constant(counts * before, I32)], sums.view)
    bits = np.ceil(np.log2(counts)).astype(np.int64)
    multiplier = Ref.constant(((2**30 + 1) << bits) // counts, I32)
    shift = Ref.constant(30 + bits, I8)
    return builder.elementwise("rescale", [total, multiplier, shift], result, Rescale(output_zero_point=after))


@reads("resize")
def resize(builder: Builder, op: Op, x: Ref, scale: Shape, offset: Shape, _: Shape) -> Ref:
    spend("generated_bytes", 32 * sum(op.result.shape[1:3]), f"the tables of a resize to {list(op.result.shape)}")
    bilinear = op["mode"] == "BILINEAR"
    operands = {"input": x}
    for axis, name in enumerate(("row", "column")):
        numerator, denominator = scale[2 * axis : 2 * axis + 2]
        below, rest = np.divmod(np.arange(op.result.shape[1 + axis]) * denominator + offset[axis], numerator)
        sources = np.stack([below, below + 1] if bilinear else [below + (2 * rest >= numerator)] * 2, axis=1)
        shares = np.stack([numerator - rest, rest], axis=1)
        operands[f"{name}s"] = Ref.constant(np.clip(sources, 0, x.shape[1 + axis] - 1), I32)
        operands[f"{name}_weights"] = (
            Ref.constant(shares / numerator, F32) if x.element is F32 else Ref.constant(shares, I32)
        )
    return builder.kernel(Resize(bilinear), operands, Ref.new(op.result.element, op.result.shape))
