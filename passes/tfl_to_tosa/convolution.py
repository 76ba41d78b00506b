"""Convolutions."""

import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from . import hybrid
from .node import Node
from .operands import Format, Operand
from .padding import spaced
from .quantization import Rounding
from .registry import FLOAT, QUANTIZED, lowers
from .shapes import sizes_of
from .weighted import Product, add_bias, require_rank, require_weights, weighted_sum
from .windows import padded, windows


@lowers("CONV_2D", types=(*FLOAT, *QUANTIZED))
def conv_2d(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """A filter with fewer channels than the input divides the input into groups."""
    require_rank(weights, 4, "a filter")
    require_weights(x, weights, bias, weights.shape[0])
    slide = windows(node, x.shape, weights.shape[1:3])
    groups, rest = divmod(x.shape[3], weights.shape[3])
    found = f"{x.shape[3]} input channels and a filter of shape {list(weights.shape)}"
    require(groups and not rest and not weights.shape[0] % groups, f"expected whole groups of channels, found {found}")
    if groups > 1 and weights.shape[3] == 1:
        taps = tosa.reshape(tosa.transpose(weights, (1, 2, 0, 3)), (*weights.shape[1:3], groups, -1))
        return _convolve(node, _sliding("depthwise_conv2d", slide), x, Operand.of(taps, weights.format), bias)
    if groups == 1 and hybrid.is_hybrid(x, weights):
        return add_bias(_hybrid_conv_2d(x, weights, slide), bias)
    return _convolve(node, _sliding("conv2d", slide), x, weights, bias, groups)


def _hybrid_conv_2d(x: Operand, weights: Operand, slide: Sequence[Window]) -> Tensor:
    """The reference quantizes the input symmetrically only if the filter has one distinct scale."""
    images = hybrid.quantize_rows(x, (1, 2, 3), asymmetric=len(set(weights.format.scales)) > 1)
    codes, integers = images.codes, hybrid.signed(weights)
    if images.offset is not None and any(window.before or window.after for window in slide):
        # TOSA's own zero points are fixed, so the padding gets this one here.
        padding = [(0, 0), *((window.before, window.after) for window in slide), (0, 0)]
        codes = tosa.cast(tosa.pad(tosa.cast(images.centred, "i16"), padding, 0), "i32") + images.offset
        slide = [replace(window, before=0, after=0) for window in slide]
    total = tosa.convolve("conv2d", tosa.cast(codes, "i8"), integers, None, slide)
    total = images.without_zero_point(total, tosa.reshape(integers, (weights.shape[0], -1)), -1)
    return total * weights.format.scales * images.scale


@lowers("DEPTHWISE_CONV_2D", types=(*FLOAT, *QUANTIZED))
def depthwise_conv_2d(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """The depth multiplier comes from the shapes: files state 0 for it."""
    require_rank(weights, 4, "a filter")
    require_weights(x, weights, bias, weights.shape[3])
    slide = windows(node, x.shape, weights.shape[1:3])
    fits = weights.shape[0] == 1 and x.shape[3] and not weights.shape[3] % x.shape[3]
    require(fits, f"expected a filter [1, height, width, a multiple of {x.shape[3]}], found {list(weights.shape)}")
    taps = tosa.reshape(weights, (*weights.shape[1:3], x.shape[3], -1))
    return _convolve(node, _sliding("depthwise_conv2d", slide), x, Operand.of(taps, weights.format), bias)


@lowers("CONV_3D", types=FLOAT)
def conv_3d(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """The filter is [depth, height, width, in, out]."""
    require_rank(weights, 5, "a filter")
    require(weights.is_float, f"expected a float filter, found {weights.dtype}")
    require_weights(x, weights, bias, weights.shape[4])
    slide = windows(node, x.shape, weights.shape[:3], "dhw")
    return tosa.convolve("conv3d", x, tosa.transpose(weights, (4, 0, 1, 2, 3)), bias, slide)


@lowers("TRANSPOSE_CONV", types=(*FLOAT, *QUANTIZED), main=2)
def transpose_conv(node: Node, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None) -> Tensor:
    """The padding is that of the convolution which would take the output's shape to the input's."""
    _require_transposable(x, weights, bias)
    sizes = shape.integers("the output shape")
    fits = len(sizes) == 4 and min(sizes) > 0 and sizes[::3] == [x.shape[0], weights.shape[0]]
    require(fits, f"expected an output shape [{x.shape[0]}, height, width, {weights.shape[0]}], found {sizes}")
    return _convolve(node, _spreading(windows(node, sizes, weights.shape[1:3]), sizes[1:3]), x, weights, bias)


@lowers("CONV_3D_TRANSPOSE", types=FLOAT, main=2)
def conv_3d_transpose(node: Node, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None) -> Tensor:
    """The filter is [depth, height, width, out, in]. Each of its planes spreads all the input's planes, and those
    results are moved to their depths and summed."""
    require_rank(x, 5, "an input")
    require_rank(weights, 5, "a filter")
    require(weights.is_float, f"expected a float filter, found {weights.dtype}")
    require_weights(x, weights, bias, weights.shape[3])
    sizes = sizes_of(shape)
    zero = tosa.constant(0, "f32")
    deep, *flat = slide = windows(node, sizes, weights.shape[:3], "dhw")
    expected = (sizes[0], *map(Window.outputs, slide, sizes[1:4]), weights.shape[4])
    fits = x.size and x.shape == expected and sizes[4] == weights.shape[3]
    require(fits, f"cannot spread {list(x.shape)} to {sizes} with a filter of shape {list(weights.shape)}")
    dilated = spaced(weights, [(0, 0)] * 5, [0, flat[0].dilation - 1, flat[1].dilation - 1, 0, 0], zero)
    spread = _spreading([replace(window, size=window.span, dilation=1) for window in flat], sizes[2:4])
    planes = tosa.reshape(x, (-1, *x.shape[2:]))

    def term(tap: int) -> Tensor:
        filters = tosa.reshape(tosa.slice_axis(dilated, 0, tap, 1), dilated.shape[1:])
        y = tosa.reshape(spread(planes, tosa.transpose(filters, (2, 0, 1, 3)), None, (0, 0)), (*x.shape[:2], -1))
        before = tap * deep.dilation - deep.before
        after = sizes[1] - before - (x.shape[1] - 1) * deep.stride - 1
        return spaced(y, [(0, 0), (before, after), (0, 0)], [0, deep.stride - 1, 0], zero)

    return add_bias(tosa.reshape(sum(map(term, range(1, deep.size)), term(0)), sizes), bias)


@lowers("CUSTOM:Convolution2DTransposeBias", types=FLOAT)
def convolution_2d_transpose_bias(node: Node, x: Operand, weights: Operand, bias: Operand) -> Tensor:
    """MediaPipe's options are three int32: the padding (1 is SAME, 2 is VALID), and the strides across and down."""
    _require_transposable(x, weights, bias)
    options = node.option("custom_options", np.empty(0, np.uint8)).tobytes()
    require(len(options) >= 12, f"expected 12 bytes of options, found {len(options)}")
    padding, across, down = struct.unpack_from("<3i", options)
    require(padding in (1, 2), f"expected the padding 1 or 2, found {padding}")
    slide, sizes = [], []
    for size, taps, stride in zip(x.shape[1:3], weights.shape[1:3], (down, across), strict=True):
        sizes.append(size * stride if padding == 1 else (size - 1) * stride + taps)
        slide.append(padded(Window(taps, stride), sizes[-1], "SAME" if padding == 1 else "VALID"))
    return _convolve(node, _spreading(slide, sizes), x, weights, bias)


def _require_transposable(x: Operand, weights: Operand, bias: Operand | None) -> None:
    require_rank(x, 4, "an input")
    require_rank(weights, 4, "a filter")
    require_weights(x, weights, bias, weights.shape[0])
    expected = f"an input of {weights.shape[3]} channels, as in the filter"
    require(x.size and x.shape[3] == weights.shape[3], f"expected {expected}, found {list(x.shape)}")


def _sliding(name: str, slide: Sequence[Window]) -> Product:
    return lambda x, weights, bias, zero_points: tosa.convolve(name, x, weights, bias, slide, zero_points)


def _spreading(slide: Sequence[Window], sizes: Sequence[int]) -> Product:
    """A transposed convolution to an output of these sizes. Input that would land past its end is cut."""

    def product(x: Tensor, weights: Tensor, bias: Tensor | None, zero_points: Sequence[int]) -> Tensor:
        out_pad = []
        for axis, window, size in zip((1, 2), slide, sizes, strict=True):
            x = tosa.slice_axis(x, axis, 0, min(x.shape[axis], (window.before + size - 1) // window.stride + 1))
            out_pad += [-window.before, window.before + size - (x.shape[axis] - 1) * window.stride - window.size]
        strides = tuple(window.stride for window in slide)
        return tosa.transpose_conv2d(x, weights, bias, strides, tuple(out_pad), zero_points)

    return product


def _convolve(
    node: Node, product: Product, x: Operand, weights: Operand, bias: Operand | None, groups: int = 1
) -> Tensor:
    if hybrid.is_hybrid(x, weights):
        # TOSA's zero points are fixed, and these differ by image. So the centred codes are convolved as floats.
        images = hybrid.quantize_rows(x, (1, 2, 3), asymmetric=True)
        codes, taps = (Operand.of(t, x.format) for t in (images.centred, tosa.cast(hybrid.signed(weights), "f32")))
        total = _convolve(node, product, codes, taps, None, groups)
        return add_bias(total * weights.format.scales * images.scale, bias)
    if groups == 1:
        return weighted_sum(node, product, x, weights, bias, Rounding.DOUBLE)
    bias = bias and Operand.of(tosa.reshape(bias, (-1,)), Format(bias.dtype))

    def part(i: int) -> Tensor:
        operands = _group(x, 3, i, groups), _group(weights, 0, i, groups), bias and _group(bias, 0, i, groups)
        return weighted_sum(node, product, *operands, Rounding.DOUBLE)

    return tosa.concat([part(i) for i in range(groups)], 3)


def _group(x: Operand, axis: int, index: int, groups: int) -> Operand:
    """One of several equal parts along an axis, with its share of the scales."""
    size, q = x.shape[axis] // groups, x.format.quantization
    if q is not None and q.per_channel:
        part = slice(index * size, (index + 1) * size)
        q = replace(q, scales=q.scales[part], zero_points=q.zero_points[part])
    return Operand.of(tosa.slice_axis(x, axis, index * size, size), Format(x.dtype, q))
