"""The largest elements of each row, in standard TOSA."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .loops import put, repeat, take
from .node import Node
from .operands import Operand
from .registry import NUMBERS, lowers

_MOST_PAIRS = 1 << 22  # that are compared to put groups in order


@lowers("TOPK_V2", types=NUMBERS)
def topk_v2(node: Node, x: Operand, k: Operand) -> list[Tensor]:
    require(x.rank, "expected an input of rank 1 or more, found a scalar")
    require(k.size == 1 and not k.is_float, f"expected one integer for k, found {k.dtype}{list(k.shape)}")
    require(k.data is not None, "a size that depends on data: k is only known at run time")
    count, length = int(np.asarray(k.data).item()), x.shape[-1]
    require(0 <= count <= length, f"expected k from 0 to {length}, found {count}")
    dtypes = [format.dtype for format in node.outputs[1:]]
    require(dtypes in (["int32"], ["int16"]), f"expected indices of type int32 or int16, found {dtypes}")
    rows = tosa.reshape(x, (math.prod(x.shape[:-1]), length))
    order, shape = top_indices(rows, count), (*x.shape[:-1], count)
    return [tosa.reshape(pick(rows, order), shape), tosa.reshape(tosa.cast(order, node.outputs[1].element), shape)]


def pick(rows: Tensor, indices: Tensor) -> Tensor:
    """Each row's elements at that row's indices."""
    return tosa.reshape(tosa.gather(tosa.reshape(rows, (*rows.shape, 1)), indices), indices.shape)


def top_indices(rows: Tensor, count: int) -> Tensor:
    """Where the `count` largest of each row are, largest first. Equal ones keep their order, and NaN counts as -inf."""
    if not count or not rows.size:
        return tosa.constant(np.empty((rows.shape[0], count)), "i32")
    if rows.is_float:
        keys, lowest = tosa.select(tosa.equal(rows, rows), rows, -math.inf), -math.inf
    else:
        keys = rows if rows.element == "i64" else tosa.cast(rows, "i32")
        lowest = -(1 << int(keys.element[1:]) - 1)
    return _top(keys, lowest, count)


def _top(keys: Tensor, lowest: float, count: int) -> Tensor:
    rows, length = keys.shape
    if count > 1 and length >= max(16 * count, 512) and rows * count * count <= _MOST_PAIRS:
        return _by_groups(keys, lowest, count)
    levels = (length - 1).bit_length()
    if count <= max(8, 3 * levels * levels):  # a sort takes levels^2 / 2 passes, each several times as dear
        return _select(keys, lowest, count)
    return tosa.slice_axis(_sort(keys, lowest, levels), 1, 0, count)


def _by_groups(keys: Tensor, lowest: float, count: int) -> Tensor:
    """Cut a row into groups of neighbours: its largest elements lie in the `count` groups with the largest maxima."""
    rows, length = keys.shape
    bits = 3 if length >= 32 * count else 2
    size = 1 << bits
    groups = -(-length // size)
    grouped = tosa.reshape(tosa.pad(keys, [(0, 0), (0, groups * size - length)], lowest), (rows, groups, size))
    best = _top(tosa.reshape(tosa.reduce("max", grouped, [2]), (rows, groups)), lowest, count)
    # Back in their own order, so that equal elements keep theirs. A group's rank is the number of those before it.
    row, column = tosa.reshape(best, (rows, 1, count)), tosa.reshape(best, (rows, count, 1))
    ranks = tosa.reshape(tosa.reduce("sum", tosa.cast(row < column, "i32"), [2]), (rows, count))
    chosen = tosa.reshape(tosa.scatter(column, ranks, column), (rows, count))
    found = _top(tosa.reshape(tosa.gather(grouped, chosen), (rows, count * size)), lowest, count)
    return pick(chosen, found >> bits) * size + (found & size - 1)


def _precedes(key: Tensor, index: Tensor, other_key: Tensor, other_index: Tensor) -> Tensor:
    return (key > other_key) | tosa.equal(key, other_key) & (index < other_index)


def _select(keys: Tensor, lowest: float, count: int) -> Tensor:
    """One pass for each result, which finds the best of the elements that come after the last one found."""
    rows, length = keys.shape
    places = tosa.arange(length)

    def best(open_: Tensor) -> Tensor:
        largest = tosa.reduce("max", tosa.select(open_, keys, lowest), [1])
        return tosa.reduce("min", tosa.select(open_ & tosa.equal(keys, largest), places, length), [1])

    def step(i: Tensor, values: list[Tensor]) -> list[Tensor]:
        last, found = values
        index = best(_precedes(pick(keys, last), last, keys, places))
        return [index, put(found, i + 1, index)]

    first = best(keys >= lowest)
    _, found = repeat(count - 1, step, [first, tosa.broadcast_to(first, (count, rows, 1))])
    return tosa.transpose(tosa.reshape(found, (count, rows)), (1, 0))


def _sort(keys: Tensor, lowest: float, levels: int) -> Tensor:
    """A bitonic network on rows padded to 2^levels. In each pass an element meets the one whose place differs by a
    mask, and the earlier place takes the better of the two."""
    shape = (keys.shape[0], 1 << levels)
    masks = [(2 << j) - 1 if j == i else 1 << j for i in range(levels) for j in range(i, -1, -1)]
    places = tosa.broadcast_to(tosa.arange(shape[1]), shape)

    def step(i: Tensor, values: list[Tensor]) -> list[Tensor]:
        key, index = values
        partners = places ^ take(tosa.constant(masks, "i32"), i)
        other_key, other_index = pick(key, partners), pick(index, partners)
        swap = _precedes(key, index, other_key, other_index) ^ (places < partners)
        return [tosa.select(swap, other_key, key), tosa.select(swap, other_index, index)]

    return repeat(len(masks), step, [tosa.pad(keys, [(0, 0), (0, shape[1] - keys.shape[1])], lowest), places])[1]
