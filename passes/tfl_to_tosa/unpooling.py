"""MediaPipe's pool that tells where each maximum was, and the operator that puts values back in those places."""

import struct

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .activations import activate
from .arithmetic import LARGEST
from .indexing import stride_axis
from .node import Node
from .operands import Operand
from .registry import FLOAT, lowers
from .weighted import require_rank
from .windows import padded

_PADDINGS = {1: "SAME", 2: "VALID"}
_ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6")


def _options(node: Node, x: Tensor) -> tuple[Window, Window, str]:
    """The windows down and across, and the activation. They are stored as LiteRT's C structure for a pool."""
    require_rank(x, 4, "an input")
    raw = node.option("custom_options", np.empty(0, np.uint8)).tobytes()
    require(len(raw) >= 24, f"expected 24 bytes of options, found {len(raw)}")
    padding, across, down, width, height, activation = struct.unpack_from("<6i", raw)
    require(padding in _PADDINGS, f"expected the padding 1 or 2, found {padding}")
    require(0 <= activation < len(_ACTIVATIONS), f"expected an activation from 0 to 3, found {activation}")
    rows = padded(Window(height, down), x.shape[1], _PADDINGS[padding])
    columns = padded(Window(width, across), x.shape[2], _PADDINGS[padding])
    return rows, columns, _ACTIVATIONS[activation]


@lowers("CUSTOM:MaxPoolingWithArgmax2D", types=FLOAT)
def max_pool_with_places(node: Node, x: Operand) -> list[Tensor]:
    """A place is the number of the window's first largest cell, row by row. MediaPipe adds 0.1 to it."""
    rows, columns, activation = _options(node, x)
    largest = tosa.max_pool2d(x, (rows, columns))
    whole = tosa.pad(x, [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)], -LARGEST)
    _, height, width, _ = largest.shape
    place = tosa.broadcast_to(tosa.constant(0.1, "f32"), largest.shape)
    for row in reversed(range(rows.size)):
        strip = stride_axis(whole, 1, range(row, row + height * rows.stride, rows.stride))
        for column in reversed(range(columns.size)):
            cell = stride_axis(strip, 2, range(column, column + width * columns.stride, columns.stride))
            place = tosa.select(tosa.equal(cell, largest), row * columns.size + column + 0.1, place)
    return [activate(activation, largest), place]


@lowers("CUSTOM:MaxUnpooling2D", types=FLOAT)
def max_unpool(node: Node, x: Operand, places: Operand) -> Tensor:
    """Each value becomes a window of zeros, with the value at its place."""
    rows, columns, _ = _options(node, x)
    require(rows.size == rows.stride and columns.size == columns.stride, "expected strides equal to the window's sizes")
    fits = places.is_float and places.shape == x.shape
    require(fits, f"expected places of float32{list(x.shape)}, found {places.dtype}{list(places.shape)}")
    batch, height, width, channels = x.shape
    shape = (batch * height, 1, width, 1, channels)
    cells = tosa.reshape(tosa.cast(tosa.arange(rows.size * columns.size), "f32"), (rows.size, 1, columns.size, 1))
    y = tosa.select(tosa.equal(tosa.floor(tosa.reshape(places, shape)), cells), tosa.reshape(x, shape), 0)
    return tosa.reshape(y, (batch, height * rows.size, width * columns.size, channels))
