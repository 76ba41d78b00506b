"""What TOSA has no op for, spelt in the ops that it has.

Exported TOSA holds these spellings. The pass `find-idioms` builds each again to recognise it, and gives it a kernel.
"""

import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..elements import Element
from ..limits import spend_briefly
from .abridging import is_abridged
from .elementwise import abs_, cast, clamp, equal, exp, floor, maximum, minimum, reciprocal, rsqrt, select, table
from .layout import around, broadcast_shape, broadcast_to, gather, pad, reshape, scatter, slice_axis
from .loops import blank, repeat, take
from .reductions import Window, convolve, reduce
from .tensor import Tensor, arange, constant, custom, emit

Combine = Callable[[Tensor, Tensor], Tensor]

LONGEST_BLOCK = 1 << 15  # of bytes whose products fit 32 bits
_LONGEST_LIST = 1 << 12  # of indices that is stored
_DIGIT_OFFSETS = 0x808080
BELOW_HALF = 0.5 - 2**-25  # adding 0.5 itself would round this number up to 1


def quotient(a: Tensor, b: Tensor) -> Tensor:
    """a / b. A whole one must come out whole: 41 times the reciprocal of 41 is below 1, which a FLOOR would show."""
    estimate = a / b
    whole = floor(estimate + 0.5)
    return select(equal(whole * b, a), whole, estimate)


def exact_quotient(a: Tensor, b: Tensor) -> Tensor:
    """a / b to the last bit. TOSA only has a reciprocal, so the estimate is corrected by its remainder, which is exact
    when the factors are split into halves (Dekker's product)."""
    if is_abridged():
        return custom("divide", [a, b], [(broadcast_shape(a.shape, b.shape), "f32")])[0]
    inverse = reciprocal(b)
    estimate = a * inverse
    (p, p_low), (q, q_low) = _halves(estimate), _halves(b)
    return estimate + (a - p * q - p * q_low - p_low * q - p_low * q_low) * inverse


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    """Two numbers of 12 significant bits whose sum is x."""
    large = x * 4096 + x
    high = large - (large - x)
    return high, x - high


def round_away(x: Tensor) -> Tensor:
    """To a whole number in f32, with ties away from zero."""
    if is_abridged() and x.data is None:
        return custom("round", [x], [(x.shape, "f32")])[0]
    whole = floor(abs_(x) + BELOW_HALF)
    return select(x < 0, -whole, whole)


def square_root(x: Tensor) -> Tensor:
    """Unlike x * rsqrt(x) this is right at 0 and at infinity. It can miss by a bit, which a whole root must not."""
    estimate = reciprocal(rsqrt(x))
    whole = floor(estimate + 0.5)
    return select(equal(whole * whole, x), whole, estimate)


def word_table(index: Tensor, *planes: Tensor) -> Tensor:
    """One of 256 words, by the low byte of an i32. TABLE holds only bytes, and small NPUs have no GATHER.

    The planes are those of `to_planes`.
    """
    byte = cast(index - 128, "i8")
    word, *lower = (cast(table(byte, plane), "i32") for plane in planes)
    for digit in lower:
        word = (word << 8) + digit
    return word + _DIGIT_OFFSETS


def to_planes(words: np.ndarray) -> list[Tensor]:
    """The four bytes of words that are not negative, the highest first. The lower three are less 128, to fit an i8."""
    return [constant(((words ^ _DIGIT_OFFSETS) >> shift).astype(np.int8), "i8") for shift in (24, 16, 8, 0)]


def from_planes(*planes: np.ndarray) -> np.ndarray:
    return ((256 ** np.arange(3, -1, -1)) @ np.stack(planes) + _DIGIT_OFFSETS).astype(np.int32)


def quantize(x: Tensor, scale: ArrayLike, zero_point: ArrayLike, element: str) -> Tensor:
    """x / scale in float32 with ties away from zero, plus the zero point, saturated. NaN gives the lowest code.
    Arrays, of one shape that broadcasts with x, give each channel its own pair.

    An estimate that is right or one too low is corrected by comparing x with the least float32 of the next code.
    """
    low, high = Element(element).bounds
    scales, zero_points = np.asarray(scale), np.asarray(zero_point)
    has_inverse = scales.min() > 2**-126  # in float32
    steps = floor(x * (1 / scales) if has_inverse else x * 2.0**64 * (2**-64 / scales)) + (zero_points - low)
    estimate = cast(clamp(steps, 0, high - low - 1, ignore_nan=True), "i32")
    spend_briefly(4 * scales.size * (high - low), "the thresholds between codes")
    thresholds = _thresholds(scales.reshape(-1, 1), np.arange(low + 1, high + 1) - zero_points.reshape(-1, 1))
    index = estimate + np.arange(scales.size).reshape(scales.shape) * (high - low) if scales.size > 1 else estimate
    threshold = reshape(gather(constant(thresholds.reshape(1, -1, 1)), reshape(index, (1, -1))), x.shape)
    return cast(estimate + cast(x >= threshold, "i32") + low, element)


@np.errstate(all="ignore")
def _thresholds(scale: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each number of steps, the least float32 that is rounded to it or higher."""
    tie = steps - 0.5
    x = (tie * scale).astype(np.float32)
    for _ in range(3):
        x = np.nextafter(x, np.float32(-np.inf))
    for _ in range(6):
        ratio = x / scale.astype(np.float32)
        x = np.where(np.where(tie > 0, ratio < tie, ratio <= tie), np.nextafter(x, np.float32(np.inf)), x)
    return x


def elu(x: Tensor) -> Tensor:
    """e^x - 1 below 0, and x from there on. Near 0 the difference cancels and its series does not."""
    series = x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24)))
    return select(x < -1 / 16, exp(x) - 1, select(x < 0, series, x))


def moved(x: Tensor, distance: int) -> Tensor:
    """Further along the middle one of three axes, with zeros in front."""
    return pad(slice_axis(x, 1, 0, x.shape[1] - distance), [(0, 0), (distance, 0), (0, 0)])


def running_sum(x: Tensor) -> Tensor:
    """Along the middle one of three axes: the tensor is added to itself, moved by 1, 2, 4 and so on."""
    for step in range((x.shape[1] - 1).bit_length()):
        x += moved(x, 1 << step)
    return x


COMBINERS: dict[str, Combine] = {
    "add": operator.add,
    "mul": operator.mul,
    "maximum": maximum,
    "minimum": minimum,
    "replace": lambda _, update: update,
}
"""Those that `scatter_in_order` has a kernel for."""


def scatter_in_order(combine: Combine, values: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Like SCATTER on one batch, but indices may repeat, and each update in turn is combined with its row."""

    def step(i: Tensor, carried: list[Tensor]) -> list[Tensor]:
        indices, updates, values = carried
        index = reshape(take(reshape(indices, (-1,)), i), (1, 1))
        return [indices, updates, scatter(values, index, combine(gather(values, index), gather(updates, i)))]

    return repeat(indices.size, step, [indices, updates, values])[-1]


def bilinear(x: Tensor, *tables: Tensor) -> Tensor:
    """A resize of [N, H, W, C] by any places. The rows and then the columns have four tables, each [1, outputs]: the
    index of the first source and its weight, and those of the second."""
    return _blend(_blend(x, 1, *tables[:4]), 2, *tables[4:])


def _blend(x: Tensor, axis: int, first: Tensor, first_weight: Tensor, second: Tensor, second_weight: Tensor) -> Tensor:
    cells = reshape(x, around(x.shape, axis))
    batches, outputs = cells.shape[0], first.size

    def weighted(indices: Tensor, weights: Tensor) -> Tensor:
        """The tables are never folded, so that the ops are the same for all values."""
        repeated = emit("tile", [indices, (batches, 1)], (batches, outputs), "i32")
        return gather(cells, repeated) * emit("reshape", [weights, (1, outputs, 1)], (1, outputs, 1), "f32")

    blended = weighted(first, first_weight) + weighted(second, second_weight)
    return reshape(blended, (*x.shape[:axis], outputs, *x.shape[axis + 1 :]))


def block_product(codes: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
    """Bytes [rows, depth] times bytes [units, blocks, size] that have the scales [units, blocks, 1], as f32.

    The weights' cast is never folded, so they stay bytes.
    """
    rows, depth = codes.shape
    units = weights.shape[0]
    if is_abridged() and weights.shape[2] <= LONGEST_BLOCK:
        return custom("block_product", [codes, weights, scales], [((rows, units), "f32")])[0]
    filters = reshape(emit("cast", [weights], weights.shape, "f32") * scales, (units, 1, 1, depth))
    pixels = reshape(emit("cast", [codes], codes.shape, "f32"), (rows, 1, 1, depth))
    return reshape(convolve("conv2d", pixels, filters, None, [Window(1)] * 2, (0, 0)), (rows, units))


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """Each row's elements at that row's indices."""
    return reshape(gather(reshape(rows, (*rows.shape, 1)), indices), indices.shape)


def top_k(rows: Tensor, count: int) -> Tensor:
    """Where the `count` largest of each row are, largest first. Equal ones keep their order, and NaN counts as -inf."""
    keys = select(equal(rows, rows), rows, -math.inf) if rows.is_float else rows
    levels = (rows.shape[1] - 1).bit_length()
    if count <= max(8, 3 * levels * levels):  # a sort takes levels^2 / 2 passes, each several times as dear
        return _select(keys, count)
    return slice_axis(_sort(keys, levels), 1, 0, count)


def _extremes(keys: Tensor) -> tuple[float, float]:
    half = 1 << int(keys.element[1:]) - 1
    return (-math.inf, math.inf) if keys.is_float else (-half, half - 1)


def _places(length: int) -> Tensor:
    """One row of the numbers from 0. A long one is computed at run time."""
    block = min(length, _LONGEST_LIST)
    places = reshape(arange(-(-length // block)) * block, (-1, 1)) + arange(block)
    return slice_axis(reshape(places, (1, -1)), 1, 0, length)


def _precedes(key: Tensor, index: Tensor, other_key: Tensor, other_index: Tensor) -> Tensor:
    return (key > other_key) | equal(key, other_key) & (index < other_index)


def _select(keys: Tensor, count: int) -> Tensor:
    """One pass for each result, which finds the best of the elements that come after the last one found."""
    rows, length = keys.shape
    lowest, highest = _extremes(keys)

    def step(i: Tensor, carried: list[Tensor]) -> list[Tensor]:
        keys, last_key, last_index, found = carried
        places = _places(length)
        largest = reduce("max", select(_precedes(last_key, last_index, keys, places), keys, lowest), [1])
        taken = select(equal(largest, last_key), last_index, -1)
        index = reduce("min", select(equal(keys, largest) & (places > taken), places, length), [1])
        return [keys, largest, index, select(equal(_places(count), i), index, found)]

    before_all = (broadcast_to(x, (rows, 1)) for x in (constant(highest, keys.element), constant(-1, "i32")))
    return repeat(count, step, [keys, *before_all, blank(rows, (count,), "i32")])[-1]


def _sort(keys: Tensor, levels: int) -> Tensor:
    """A bitonic network on rows padded to 2^levels. In each pass an element meets the one whose place differs by a
    mask, and the earlier place takes the better of the two."""
    shape = (keys.shape[0], 1 << levels)
    masks = [(2 << j) - 1 if j == i else 1 << j for i in range(levels) for j in range(i, -1, -1)]

    def step(i: Tensor, carried: list[Tensor]) -> list[Tensor]:
        key, index = carried
        places = broadcast_to(_places(shape[1]), shape)
        partners = places ^ take(constant(masks, "i32"), i)
        other_key, other_index = pick(key, partners), pick(index, partners)
        swap = _precedes(key, index, other_key, other_index) ^ (places < partners)
        return [select(swap, other_key, key), select(swap, other_index, index)]

    padded = pad(keys, [(0, 0), (0, shape[1] - keys.shape[1])], _extremes(keys)[0])
    return repeat(len(masks), step, [padded, broadcast_to(_places(shape[1]), shape)])[-1]
