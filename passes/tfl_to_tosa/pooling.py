"""Pools."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .custom_options import custom_option
from .node import Node
from .operands import Operand, store, stored
from .registry import FLOAT, QUANTIZED, lowers
from .weighted import require_rank
from .windows import padded, sliding, windows


def _windows(node: Node, x: Tensor) -> list[Window]:
    return windows(node, x.shape, (node.option("filter_height", 0), node.option("filter_width", 0)))


@lowers("AVERAGE_POOL_2D", types=(*FLOAT, *QUANTIZED))
def average_pool_2d(node: Node, x: Operand) -> Tensor:
    """TFLite averages the stored values, whatever the zero point, so ties go away from a stored 0."""
    slide = _windows(node, x)
    cells = math.prod(min(window.size, size) for window, size in zip(slide, x.shape[1:3], strict=True))
    # TOSA multiplies by a reciprocal of 30 bits, which settles every near tie only up to this many cells.
    if x.is_float or cells << int(x.element[1:]) < 1 << 29:
        return tosa.avg_pool2d(x, slide, -128 if x.dtype == "uint8" else 0)
    return _exact_average(x, slide)


@lowers("MAX_POOL_2D", types=(*FLOAT, *QUANTIZED))
def max_pool_2d(node: Node, x: Operand) -> Tensor:
    return tosa.max_pool2d(x, _windows(node, x))


@lowers("L2_POOL_2D", types=FLOAT)
def l2_pool_2d(node: Node, x: Operand) -> Tensor:
    return tosa.reciprocal(tosa.rsqrt(tosa.avg_pool2d(x * x, _windows(node, x))))


def _windows_3d(node: Node, x: Tensor) -> list[Window]:
    require_rank(x, 5, "an input")
    layout, padding = custom_option(node, "data_format", "NDHWC"), custom_option(node, "padding", "")
    require(layout == "NDHWC", f"expected the data format NDHWC, found {layout!r}")
    require(padding in ("SAME", "VALID"), f"expected the padding SAME or VALID, found {padding!r}")
    kernel, strides = (custom_option(node, name, [0]) for name in ("ksize", "strides"))
    fits = len(kernel) == len(strides) == 5 and kernel[::4] == strides[::4] == [1, 1]
    require(fits, f"expected ksize and strides of the form [1, depth, height, width, 1], found {kernel} and {strides}")
    return [padded(Window(kernel[axis], strides[axis]), x.shape[axis], padding) for axis in (1, 2, 3)]


@lowers("CUSTOM:MaxPool3D", types=(*FLOAT, "int8", "int16"))
def max_pool_3d(node: Node, x: Operand) -> Tensor:
    """Pool each plane, and then across the planes."""
    across, *within = _windows_3d(node, x)
    batches, depth, *plane = x.shape
    planes = tosa.max_pool2d(tosa.reshape(x, (batches * depth, *plane)), within)
    _, height, width, channels = planes.shape
    y = tosa.max_pool2d(tosa.reshape(planes, (batches, depth, height * width, channels)), [across, Window(1)])
    return tosa.reshape(y, (*y.shape[:2], height, width, channels))


@lowers("CUSTOM:AveragePool3D", types=(*FLOAT, "int8", "int16"))
def average_pool_3d(node: Node, x: Operand) -> Tensor:
    return _exact_average(x, _windows_3d(node, x))


def _exact_average(x: Operand, slide: Sequence[Window]) -> Tensor:
    """The sum over the count of cells that are not padding. Integers round with ties away from zero."""
    total = stored(x)
    if not x.is_float and math.prod(window.size for window in slide) << int(x.element[1:]) >= 1 << 31:
        total = tosa.cast(total, "i64")
    counts = tosa.constant(1, total.element)
    for axis, window in enumerate(slide, 1):
        total = sliding(operator.add, total, axis, window)
        counts *= _cells(window, x.shape[axis]).reshape(-1, *[1] * (x.rank - 1 - axis))
    if x.is_float:
        return total / counts
    half = counts >> 1
    return store((total + tosa.select(total > 0, half, -half)) / counts, x.format)


def _cells(window: Window, size: int) -> np.ndarray:
    starts = np.arange(window.outputs(size)) * window.stride - window.before
    return np.asarray(np.minimum(starts + window.size, size) - np.maximum(starts, 0))
