"""Reading convolutions, matrix products, pools and resizes as the few kernels that compute them all."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend, spend_briefly
from tosajit.dialects.schedules import Sliding, tiles
from tosajit.dialects.views import View

from .graph import MOST_ELEMENTS, Block, Ref
from .pointwise import zero_point
from .reading import Op, known, reads

Shape = tuple[int, ...]

_MOST_COUNTS = 1 << 16  # in the table of a pool's window sizes
_POINT = Sliding((1, 1), (1, 1), (1, 1), (0, 0), (1, 1))


def _sliding(op: Op, window: Shape) -> Sliding:
    return Sliding(window, op["stride"], op.attributes.get("dilation", (1, 1)), op["pad"][::2], op.result.shape[1:3])


def _is_pointwise(sliding: Sliding, x: Ref) -> bool:
    return replace(sliding, dilation=(1, 1)) == replace(_POINT, outputs=x.shape[1:3])


def _absorb_padding(block: Block, x: Ref, sliding: Sliding, fill: float) -> tuple[Ref, Sliding]:
    """If a PAD of rows and columns with `fill` made the input, read its input instead."""
    node = next((node for node in reversed(block.nodes[-32:]) if node.output.buffer is x.buffer), None)
    if node is None or node.name != "pad" or node.inputs[1].uniform != fill:
        return x, sliding
    source, padding, whole = node.inputs[0], node.attributes["padding"], node.output.view
    if len(whole.shape) != 4 or any(padding[:2] + padding[6:]) or x.view != replace(whole, shape=x.shape):
        return x, sliding
    sizes = [min(source.shape[axis], x.shape[axis] - padding[2 * axis]) for axis in (1, 2)]
    if min(sizes) < 1 or x.shape[::3] != whole.shape[::3]:
        return x, sliding
    source = replace(source, view=replace(source.view, shape=(x.shape[0], *sizes, x.shape[3])), layers=node.layers)
    return source, replace(sliding, padding=(sliding.padding[0] + padding[2], sliding.padding[1] + padding[4]))


def _weighted(
    block: Block,
    name: str,
    result: View,
    x: Ref,
    weights: Ref,
    bias: Ref | None,
    sliding: Sliding,
    zero_points: Shape,
    taps: np.ndarray | None = None,
) -> Ref:
    """`taps` is [window cell, channel], and false where a weight only fills a gap. None if there are no gaps."""
    x, sliding = _absorb_padding(block, x, sliding, zero_points[0])
    if name == "matmul" and _is_pointwise(sliding, x):
        batches = weights.shape[0]  # a 1x1 window: the pixels are just rows
        x = block.reshape(x, (batches, x.view.size // (batches * x.shape[3]), 1, x.shape[3]))
        sliding = replace(_POINT, outputs=x.shape[1:3])
        narrow = x.element == "f32" and result.shape[-1] * (x.shape[3] + 64) < 3 * x.shape[3]
        if narrow and taps is None and x.view.size * result.shape[-1] <= MOST_ELEMENTS:
            return _dot_products(block, result, x, weights, bias)
    if weights.values is None:
        weights = block.with_dense_rows(weights)
    _spend_on_packing(weights, result.shape[-1], (sliding, x.shape, zero_points))
    late_bias = bias if bias is not None and bias.values is None else None
    first = np.zeros(1, np.int32) if bias is None or late_bias else known(bias, "the bias")
    total = block.write(
        name,
        [block.with_dense_rows(x, 2), weights],
        Ref.new(result.element, result.shape),
        bias=np.broadcast_to(first, result.shape[-1:]),
        sliding=sliding,
        zero_points=zero_points,
        taps=taps,
        owner=block.layers[-1:],
        macs=result.size * math.prod(sliding.window) * (x.shape[3] if name == "matmul" else 1),
    )
    return block.elementwise("add", [total, late_bias], result) if late_bias else total


def _dot_products(block: Block, result: View, x: Ref, weights: Ref, bias: Ref | None) -> Ref:
    """One or two long columns would leave most of a tile's lanes empty, so here the lanes run along the sum."""
    columns = block.with_dense_rows(_transposed(weights))
    each = View.dense("f32", (*x.shape[:2], *columns.shape[1:]))
    columns = columns.seen(columns.view.reshape((columns.shape[0], 1, *columns.shape[1:])))
    products = block.elementwise("mul", [block.with_dense_rows(x), columns], each, shift=0)
    sums = Ref.new("f32", result.shape)
    total = block.write("reduce", [products], sums, combiner="add", axis=3, macs=each.size, owner=block.layers[-1:])
    return total if bias is None else block.elementwise("add", [total, bias], result)


def _spend_on_packing(weights: Ref, channels: int, use: Hashable) -> None:
    """Weights that are used again in the same way are stored once, as in a recurrent layer that was unrolled."""
    spend("generated_bytes", 8 * channels, f"a bias of {channels:,} values")
    if (data := weights.buffer.data) is not None:
        size = 4 * weights.view.size // (1 if weights.view.strides[0] else weights.shape[0])
        spend_briefly(size, what := f"packed weights of shape {list(weights.shape)}")
        spend("generated_bytes", size, what, once=(data.ctypes.data, weights.view, use))


def _as_matrix(block: Block, weights: Ref) -> Ref:
    """[out, height, width, in] as [1, k, out]."""
    return _transposed(block.reshape(weights, (1, weights.shape[0], math.prod(weights.shape[1:]))))


@reads("conv2d")
def conv2d(block: Block, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    sliding, zeros = _sliding(op, weights.shape[1:3]), tuple(map(zero_point, zero_points))
    matrix, parts = _as_matrix(block, weights), x.buffer.parts
    joined = len(parts) == 2 and x.is_whole and parts[0].shape[:-1] == x.shape[:-1]
    if joined and x.element == "f32" and _is_pointwise(sliding, x) and sum(map(_is_one_pixel, parts)) == 1:
        return _by_parts(block, op.result, parts, matrix, bias)
    return _weighted(block, "matmul", op.result, x, matrix, bias, sliding, zeros)


def _is_one_pixel(image: Ref) -> bool:
    return not any(stride for _, stride in image.view.select((1, 2)).runs)


def _by_parts(block: Block, result: View, parts: Sequence[Ref], matrix: Ref, bias: Ref) -> Ref:
    """Global context is often one pixel, broadcast and concatenated to an image. Its products are computed once."""
    sums, start = [], 0
    for part in parts:
        rows = matrix.seen(matrix.view.slice_axis(1, start, part.shape[3]))
        start, once = start + part.shape[3], _is_one_pixel(part)
        x = part.seen(part.view.slice_axis(1, 0, 1).slice_axis(2, 0, 1)) if once else part
        view, sliding = View.dense("f32", (*x.shape[:3], result.shape[3])), replace(_POINT, outputs=x.shape[1:3])
        sums.append(_weighted(block, "matmul", view, x, rows, bias if once else None, sliding, (0, 0)))
    return block.elementwise("add", sums, result)


@reads("conv3d")
def conv3d(block: Block, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    """The planes under each output plane are laid side by side as channels, which leaves a 2D convolution."""
    (batches, _, *plane, depth), (channels, taps, *window, _) = x.shape, weights.shape
    (front, back), planes, zeros = op["pad"][:2], op.result.shape[1], tuple(map(zero_point, zero_points))
    if front or back:
        padded, fill = Ref.new(x.element, (batches, front + x.shape[1] + back, *x.shape[2:])), np.array(zeros[:1])
        x = block.write("pad", [x, Ref.constant(fill, x.element)], padded, padding=(0, 0, front, back, *[0] * 6))
    batch, deep, down, along, across = x.view.strides
    strides = (batch, deep * op["stride"][0], down, along, deep * op["dilation"][0], across)
    stacked = x.seen(replace(x.view, shape=(batches, planes, *plane, taps, depth), strides=strides))
    image = block.reshape(stacked, (batches * planes, *plane, taps * depth))
    matrix = block.reshape(
        weights.seen(weights.view.select((2, 3, 1, 4, 0))), (1, weights.view.size // channels, channels)
    )
    sliding = Sliding(tuple(window), op["stride"][1:], op["dilation"][1:], op["pad"][2::2], op.result.shape[2:4])
    result = View.dense(op.result.element, (batches * planes, *op.result.shape[2:]))
    return block.reshape(_weighted(block, "matmul", result, image, matrix, bias, sliding, zeros), op.result.shape)


@reads("matmul")
def matmul(block: Block, op: Op, a: Ref, b: Ref, *zero_points: Ref) -> Ref:
    """A few rows times a transposed matrix, as in a step of attention, is turned round to pack the small side."""
    (_, rows, depth), columns, zeros = a.shape, b.shape[2], tuple(map(zero_point, zero_points))
    if b.values is None and b.view.strides[1] == 1 and 4 * rows <= min(depth, columns):
        return _transposed(_product(block, op.result.element, _transposed(b), _transposed(a), zeros[::-1]))
    return _product(block, op.result.element, a, b, zeros)


def _transposed(matrices: Ref) -> Ref:
    return matrices.seen(matrices.view.select((0, 2, 1)))


def _product(block: Block, element: str, a: Ref, b: Ref, zero_points: Shape) -> Ref:
    x, result = block.reshape(a, (*a.shape[:2], 1, a.shape[2])), View.dense(element, (*a.shape[:2], b.shape[2]))
    return _weighted(block, "matmul", result, x, b, None, replace(_POINT, outputs=x.shape[1:3]), zero_points)


@reads("depthwise_conv2d")
def depthwise_conv2d(block: Block, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    height, width, channels, multiplier = weights.shape
    sliding, zeros = _sliding(op, (height, width)), tuple(map(zero_point, zero_points))
    if channels == 1:
        matrix = block.reshape(weights, (1, height * width, multiplier))
        return _weighted(block, "matmul", op.result, x, matrix, bias, sliding, zeros)
    repeated = x.seen(replace(x.view, shape=(*x.shape, multiplier), strides=(*x.view.strides, 0)))
    x = block.reshape(repeated, (*x.shape[:3], channels * multiplier)) if multiplier > 1 else x
    weights = block.reshape(weights, (height, width, channels * multiplier))
    return _weighted(block, "depthwise", op.result, x, weights, bias, sliding, zeros)


@reads("transpose_conv2d")
def transpose_conv2d(block: Block, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    """One convolution with a set of channels for each phase of the strides, whose results are then interleaved.

    Output row q * stride + phase is the sum over j of input row q - j times filter row j * stride + phase.
    """
    (batches, *sizes, channels), strides, zeros = op.result.shape, op["stride"], tuple(map(zero_point, zero_points))
    taps = [-(-weights.shape[1 + axis] // strides[axis]) for axis in (0, 1)]
    first = [-op["out_pad"][2 * axis] // strides[axis] for axis in (0, 1)]
    skipped = [-op["out_pad"][2 * axis] % strides[axis] for axis in (0, 1)]
    blocks = [-(-(skipped[axis] + sizes[axis]) // strides[axis]) for axis in (0, 1)]

    whole = Ref.new(weights.element, (channels, taps[0] * strides[0], taps[1] * strides[1], weights.shape[3]))
    spend("generated_bytes", whole.view.size * (weights.values is not None) * 4, "a filter padded to whole strides")
    if weights.values is not None:
        padding = [(0, large - small) for large, small in zip(whole.shape, weights.shape, strict=True)]
        whole = Ref.constant(np.pad(weights.values, padding, constant_values=zeros[1]), None, weights.buffer.layers)
    else:
        block.copy(Ref.constant(np.broadcast_to(zeros[1], whole.shape), weights.element), whole)
        block.copy(weights, whole.seen(whole.view.slice((0,) * 4, weights.shape)))
    phases = block.reshape(whole, (channels, taps[0], strides[0], taps[1], strides[1], weights.shape[3]))
    phases = phases.seen(phases.view.reverse(1).reverse(3).select((1, 3, 5, 2, 4, 0)))
    wide = strides[0] * strides[1] * channels
    matrix = block.reshape(phases, (1, phases.view.size // wide, wide))
    biases = block.reshape(bias.seen(bias.view.broadcast((*strides, channels))), (wide,))

    sliding = Sliding(tuple(taps), (1, 1), (1, 1), (taps[0] - 1 - first[0], taps[1] - 1 - first[1]), tuple(blocks))
    result = View.dense(op.result.element, (batches, *blocks, wide))
    total = _weighted(block, "matmul", result, x, matrix, biases, sliding, zeros, _real_taps(weights.shape, strides))
    total = block.reshape(total, (batches, *blocks, *strides, channels))
    image = total.seen(total.view.select((0, 1, 3, 2, 4, 5)))
    image = block.reshape(image, (batches, blocks[0] * strides[0], blocks[1] * strides[1], channels))
    return image.seen(image.view.slice((0, *skipped, 0), op.result.shape))


def _real_taps(filter_shape: Shape, strides: Shape) -> np.ndarray | None:
    """Which taps of each phase are the filter's own, and which fill it up to whole strides."""
    channels, height, width, _ = filter_shape
    if not height % strides[0] and not width % strides[1]:
        return None
    rows, columns = (
        (np.arange(tiles(size, stride) * stride) < size).reshape(-1, stride)[::-1]
        for size, stride in zip((height, width), strides, strict=True)
    )
    both = rows[:, None, :, None] & columns[None, :, None, :]
    return both.reshape(len(rows) * len(columns), -1).repeat(channels, axis=1)


def _pool(block: Block, x: Ref, sliding: Sliding, result: View, combiner: str) -> Ref:
    output = Ref.new(result.element, result.shape)
    return block.write("pool", [block.with_dense_rows(x)], output, sliding=sliding, combiner=combiner)


@reads("max_pool2d")
def max_pool2d(block: Block, op: Op, x: Ref) -> Ref:
    sliding = _sliding(op, op["kernel"])
    if x.element[0] == "i":
        x, sliding = _absorb_padding(block, x, sliding, -(1 << int(x.element[1:]) - 1))
    return _pool(block, x, sliding, op.result, "maximum" + "_number" * (op.ignores_nan and x.element[0] == "f"))


@reads("avg_pool2d")
def avg_pool2d(block: Block, op: Op, x: Ref, *zero_points: Ref) -> Ref:
    """In a large picture the rows at the top and the bottom go apart, so that one row of counts serves the others."""
    sliding, zeros = _sliding(op, op["kernel"]), tuple(map(zero_point, zero_points))
    spend("generated_bytes", 8 * sum(sliding.outputs), "the sizes of a pool's windows")
    cells = _real_cells(sliding, 0, x)
    require(min(cells.min(), _real_cells(sliding, 1, x).min()) > 0, "a window lies wholly in the padding")
    if math.prod(sliding.outputs) <= _MOST_COUNTS or cells.min() == cells.max():
        return _average(block, x, sliding, zeros)
    middle = np.flatnonzero(cells == cells.max())
    whole = Ref.new(op.result.element, op.result.shape)
    for first, end in pairwise(sorted({0, int(middle[0]), int(middle[-1]) + 1, len(cells)})):
        top = first * sliding.stride[0] - sliding.padding[0]
        rows = x.seen(x.view.slice_axis(1, max(top, 0), x.shape[1] - max(top, 0)))
        band = replace(sliding, padding=(max(-top, 0), sliding.padding[1]), outputs=(end - first, sliding.outputs[1]))
        block.copy(_average(block, rows, band, zeros), whole.seen(whole.view.slice_axis(1, first, end - first)))
    return whole


def _real_cells(sliding: Sliding, axis: int, x: Ref) -> np.ndarray:
    """For each place of the window along an axis, how many of its cells are not padding."""
    starts = np.arange(sliding.outputs[axis]) * sliding.stride[axis] - sliding.padding[axis]
    return np.minimum(starts + sliding.window[axis], x.shape[1 + axis]) - np.maximum(starts, 0)


def _average(block: Block, x: Ref, sliding: Sliding, zero_points: Shape) -> Ref:
    """A sum, and then a division by each window's count of real cells."""
    before, after = zero_points
    cells = [_real_cells(sliding, axis, x) for axis in (0, 1)]
    cells = [along[:1] if along.min() == along.max() else along for along in cells]
    spend("generated_bytes", 16 * cells[0].size * cells[1].size, "the sizes of a pool's windows")
    counts = np.outer(*cells)[None, :, :, None]
    result = View.dense(x.element, (x.shape[0], *sliding.outputs, x.shape[3]))
    wide = replace(result, element="f32" if x.element[0] == "f" else "i32")
    total = _pool(block, x, sliding, wide, "add")
    if wide.element == "f32":
        return block.elementwise("divide", [total, Ref.constant(counts, "f32")], result)
    if before:
        total = block.elementwise("sub", [total, Ref.constant(counts * before, "i32")], wide)
    bits = np.ceil(np.log2(counts)).astype(np.int64)
    multiplier = ((2**30 + 1) << bits) // counts
    return block.elementwise(
        "rescale", [total], result, multiplier=multiplier, shift=30 + bits, output_zero_point=after
    )


@reads("resize")
def resize(block: Block, op: Op, x: Ref, scale: Shape, offset: Shape, _: Shape) -> Ref:
    spend("generated_bytes", 32 * sum(op.result.shape[1:3]), f"the tables of a resize to {list(op.result.shape)}")
    bilinear, tables = op["mode"] == "BILINEAR", []
    for axis in (0, 1):
        numerator, denominator = scale[2 * axis : 2 * axis + 2]
        below, rest = np.divmod(np.arange(op.result.shape[1 + axis]) * denominator + offset[axis], numerator)
        sources = np.stack([below, below + 1] if bilinear else [below + (2 * rest >= numerator)] * 2, axis=1)
        weights = np.stack([numerator - rest, rest], axis=1)
        tables.append(Ref.constant(np.clip(sources, 0, x.shape[1 + axis] - 1), "i32"))
        tables.append(Ref.constant(weights / numerator, "f32") if x.element == "f32" else Ref.constant(weights, "i32"))
    output = Ref.new(op.result.element, op.result.shape)
    return block.write("resize", [block.with_dense_rows(x, 2), *tables], output, bilinear=bilinear)
