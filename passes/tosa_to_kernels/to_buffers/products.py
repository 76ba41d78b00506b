"""Convolutions and matrix products, as the two computations that serve them all."""

import math
from dataclasses import replace

import numpy as np

from tosajit.dialects.kernel import (
    Blockwise,
    Builder,
    Depthwise,
    Matmul,
    Pad,
    Ref,
    Shape,
    View,
    Weighted,
    Window,
    tiles,
)
from tosajit.dialects.kernel.computations import Pair
from tosajit.dialects.limits import spend, spend_briefly

from .registry import Op, known, reads, zero_point


def window_of(op: Op, size: Shape) -> Window:
    """Over the last two spatial axes."""
    height, width = op.result.shape[-3:-1]
    dilation = op.attributes.get("dilation", (1, 1))
    return Window((height, width), (size[0], size[1]), op["stride"][-2:], dilation[-2:], op["pad"][-4::2])


def _zero_points(refs: tuple[Ref, ...]) -> Pair:
    return zero_point(refs[0]), zero_point(refs[1])


def _weighted(
    builder: Builder,
    computation: Weighted,
    x: Ref,
    weights: Ref,
    bias: Ref | None,
    result: View,
    taps: np.ndarray | None = None,
) -> Ref:
    channels = result.shape[-1]
    _spend_on_packing(computation, x, weights, channels)
    operands = {"input": x, "weights": weights}
    if bias and bias.is_constant:
        operands["bias"] = bias.broadcast((channels,))
    if taps is not None:
        operands["taps"] = Ref.constant(taps)
    macs = result.size * computation.window.cells * (x.shape[3] if isinstance(computation, Matmul) else 1)
    total = builder.kernel(computation, operands, Ref.new(result.element, result.shape), macs=macs)
    return builder.elementwise("add", [total, bias], result) if bias and not bias.is_constant else total


def _spend_on_packing(computation: Weighted | Blockwise, x: Ref, weights: Ref, channels: int) -> None:
    """Weights that are used again in the same way are stored once, as in a recurrent layer that was unrolled."""
    spend("generated_bytes", 8 * channels, f"a bias of {channels:,} values")
    if (data := weights.buffer.data) is not None:
        size = 4 * weights.view.size // (1 if weights.view.strides[0] else weights.shape[0])
        what = f"packed weights of shape {list(weights.shape)}"
        spend_briefly(size, what)
        spend("generated_bytes", size, what, once=(data.ctypes.data, weights.view, computation, x.shape))


@reads("conv2d")
def conv2d(builder: Builder, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    filters = builder.reshape(weights, (1, weights.shape[0], math.prod(weights.shape[1:])))
    computation = Matmul(window_of(op, weights.shape[1:3]), _zero_points(zero_points))
    return _weighted(builder, computation, x, filters.select((0, 2, 1)), bias, op.result)


@reads("conv3d")
def conv3d(builder: Builder, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    """The planes under each output plane are laid side by side as channels, which leaves a 2D convolution."""
    batches, planes, *plane, depth = x.shape
    channels, taps = weights.shape[:2]
    computation = Matmul(window_of(op, weights.shape[2:4]), _zero_points(zero_points))
    front, back = op["pad"][:2]
    if front or back:
        fill = Ref.constant(np.array(computation.zero_points[:1]), x.element)
        padded = Ref.new(x.element, (batches, front + planes + back, *plane, depth))
        x = builder.kernel(Pad((0, front, 0, 0, 0)), {"input": x, "fill": fill}, padded)
    outputs = op.result.shape[1]
    batch, deep, down, along, across = x.view.strides
    strides = (batch, deep * op["stride"][0], down, along, deep * op["dilation"][0], across)
    stacked = x.seen(replace(x.view, shape=(batches, outputs, *plane, taps, depth), strides=strides))
    image = builder.reshape(stacked, (batches * outputs, *plane, taps * depth))
    matrix = builder.reshape(weights.select((2, 3, 1, 4, 0)), (1, weights.view.size // channels, channels))
    result = View.dense(op.result.element, (batches * outputs, *op.result.shape[2:]))
    return builder.reshape(_weighted(builder, computation, image, matrix, bias, result), op.result.shape)


@reads("matmul")
def matmul(builder: Builder, op: Op, a: Ref, b: Ref, *zero_points: Ref) -> Ref:
    batches, rows, depth = a.shape
    x = builder.reshape(a, (batches, rows, 1, depth))
    return _weighted(builder, Matmul(Window((rows, 1)), _zero_points(zero_points)), x, b, None, op.result)


@reads("block_product")
def block_product(builder: Builder, op: Op, x: Ref, weights: Ref, scales: Ref) -> Ref:
    rows, depth = x.shape
    units = len(known(weights, "the weights"))
    computation = Blockwise(Window((rows, 1)))
    operands = {
        "input": builder.reshape(x, (1, rows, 1, depth)),
        "weights": builder.reshape(weights, (1, units, depth)).select((0, 2, 1)),
        "scales": Ref.constant(known(scales, "the scales")[..., 0].T, None, scales.buffer.layers),
    }
    _spend_on_packing(computation, x, operands["weights"], units)
    return builder.kernel(computation, operands, Ref.new(op.result.element, op.result.shape), macs=x.view.size * units)


@reads("depthwise_conv2d")
def depthwise_conv2d(builder: Builder, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    height, width, channels, multiplier = weights.shape
    window = window_of(op, (height, width))
    if channels == 1:
        matrix = builder.reshape(weights, (1, height * width, multiplier))
        return _weighted(builder, Matmul(window, _zero_points(zero_points)), x, matrix, bias, op.result)
    if multiplier > 1:
        repeated = x.seen(replace(x.view, shape=(*x.shape, multiplier), strides=(*x.view.strides, 0)))
        x = builder.reshape(repeated, (*x.shape[:3], channels * multiplier))
    weights = builder.reshape(weights, (height, width, channels * multiplier))
    return _weighted(builder, Depthwise(window, _zero_points(zero_points)), x, weights, bias, op.result)


@reads("transpose_conv2d")
def transpose_conv2d(builder: Builder, op: Op, x: Ref, weights: Ref, bias: Ref, *zero_points: Ref) -> Ref:
    """One convolution with a set of channels for each phase of the strides, whose results are then interleaved.

    Output row q * stride + phase is the sum over j of input row q - j times filter row j * stride + phase.
    """
    batches, height, width, channels = op.result.shape
    down, across = strides = op["stride"]
    taps = tiles(weights.shape[1], down), tiles(weights.shape[2], across)
    first_row, skipped_rows = divmod(-op["out_pad"][0], down)
    first_column, skipped_columns = divmod(-op["out_pad"][2], across)
    blocks = tiles(skipped_rows + height, down), tiles(skipped_columns + width, across)
    window = Window(blocks, taps, padding=(taps[0] - 1 - first_row, taps[1] - 1 - first_column))
    computation = Matmul(window, _zero_points(zero_points))

    whole = _padded_filter(builder, weights, (taps[0] * down, taps[1] * across), computation.zero_points[1])
    phases = builder.reshape(whole, (channels, taps[0], down, taps[1], across, weights.shape[3]))
    phases = phases.seen(phases.view.reverse(1).reverse(3).select((1, 3, 5, 2, 4, 0)))
    columns = down * across * channels
    matrix = builder.reshape(phases, (1, phases.view.size // columns, columns))
    biases = builder.reshape(bias.broadcast((down, across, channels)), (columns,))
    result = View.dense(op.result.element, (batches, *blocks, columns))
    total = _weighted(builder, computation, x, matrix, biases, result, _real_taps(weights.shape, strides))

    by_phase = builder.reshape(total, (batches, *blocks, down, across, channels))
    image = builder.reshape(
        by_phase.select((0, 1, 3, 2, 4, 5)), (batches, blocks[0] * down, blocks[1] * across, channels)
    )
    return image.seen(image.view.slice((0, skipped_rows, skipped_columns, 0), op.result.shape))


def _padded_filter(builder: Builder, weights: Ref, size: Pair, zero: int) -> Ref:
    whole = Ref.new(weights.element, (weights.shape[0], *size, weights.shape[3]))
    if weights.is_constant:
        spend("generated_bytes", 4 * whole.view.size, "a filter padded to whole strides")
        padding = [(0, large - small) for large, small in zip(whole.shape, weights.shape, strict=True)]
        return Ref.constant(np.pad(weights.values, padding, constant_values=zero), None, weights.buffer.layers)
    builder.copy(Ref.constant(np.broadcast_to(zero, whole.shape), weights.element), whole)
    builder.copy(weights, whole.seen(whole.view.slice((0,) * 4, weights.shape)))
    return whole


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
