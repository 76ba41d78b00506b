"""How the sum of (x - zero point) * (w - zero point), plus the bias, maps onto a dot primitive."""

import numpy as np

from tosajit.dialects.elements import F32, I8
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Depthwise, Kernel, Weighted
from tosajit.dialects.kernel.expressions import Range
from tosajit.dialects.target import Target

_SHORTEST_PAIRED_RUN = 16
_SHORTEST_SUMMED_RUN = 16  # one vector


def zero_points(kernel: Kernel) -> tuple[int, int]:
    assert isinstance(kernel.computation, Weighted)
    return kernel.computation.zero_points


def centred_weights(kernel: Kernel) -> np.ndarray:
    """Constant weights as [batch, k, channel], less their zero point. Batches that share them have them once."""
    weights = kernel.operands["weights"]
    values = weights.values
    if isinstance(kernel.computation, Depthwise):
        values = values.reshape(1, -1, kernel.channels)
    elif not weights.view.strides[0]:
        values = values[:1]
    zero_point = zero_points(kernel)[1]
    return values.astype(np.int16) - zero_point if zero_point else values


def bias_of(kernel: Kernel) -> np.ndarray:
    """[1, channel]."""
    bias = kernel.operands.get("bias")
    return bias.values[None] if bias else np.zeros((1, kernel.channels), np.int32)


def channel_ranges(kernel: Kernel) -> np.ndarray | None:
    """The least and the most of each channel's integer sums with constant weights, over all inputs, as [2, channel]."""
    element = kernel.operands["input"].element
    if element.is_float or not kernel.operands["weights"].is_constant:
        return None
    weights = centred_weights(kernel)
    positive = np.maximum(weights, 0).sum(1, dtype=np.int64)
    negative = weights.sum(1, dtype=np.int64) - positive
    low, high = (bound - zero_points(kernel)[0] for bound in element.bounds)
    least = bias_of(kernel) + low * positive + high * negative
    most = bias_of(kernel) + high * positive + low * negative
    return np.stack([least.min(0), most.max(0)])


def sum_range(kernel: Kernel) -> Range | None:
    ranges = channel_ranges(kernel)
    return None if ranges is None else (int(ranges.min()), int(ranges.max()))


def choose_dot(kernel: Kernel, target: Target) -> Dot:
    """The narrowest primitive in which no operand and no sum can overflow."""
    dot = _narrowest_dot(kernel, target)
    return dot.for_channels if isinstance(kernel.computation, Depthwise) else dot


def _narrowest_dot(kernel: Kernel, target: Target) -> Dot:
    x = kernel.operands["input"]
    is_depthwise = isinstance(kernel.computation, Depthwise)
    if x.element is F32:
        return Dot.FMA
    if not kernel.operands["weights"].is_constant:
        for_bytes = (
            Dot.SMLAL if is_depthwise else target.word_dot
        )  # depthwise weights that are not packed have no groups
        return for_bytes if x.element is I8 else Dot.MUL64
    if x.element is not I8:
        least, most = sum_range(kernel) or x.element.bounds
        return target.word_dot if max(-least, most) < 1 << 31 else Dot.MUL64
    if target.byte_dot is target.word_dot:
        return target.word_dot
    length = kernel.window.runs(x.shape[3])[1]
    sums_windows = not is_depthwise and not target.small_memory and length >= _SHORTEST_SUMMED_RUN
    if (factor := excess(centred_weights(kernel))) is None or (factor and not sums_windows):
        return target.word_dot
    # A 2 x 2 primitive wastes half its work on an odd row, and more on short runs.
    unpaired = kernel.window.pixels in (1, 3) or length < _SHORTEST_PAIRED_RUN
    return target.byte_dot.for_one_row if unpaired else target.byte_dot


def excess(weights: np.ndarray) -> int | None:
    """What to take from weights so that they fit a byte, as uint8 ones less their zero point need, or else None."""
    if weights.dtype == np.int8:
        return 0
    low, high = min(int(weights.min()), 0), max(int(weights.max()), 0)  # 0 pads them
    return max(high - 127, 0) + min(low + 128, 0) if high - low <= 255 else None
