"""Loop nests over strided views, for maps and reductions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tosajit.dialects import vector
from tosajit.dialects.kernel import View, tiles
from tosajit.dialects.vector import Index, Memory, Vec, concat, unravel

from .code import Code, tile_start

_ENOUGH_TASKS = 16

QUAD = 4
"""Lanes of 32 bits, within which shuffles are cheap on every CPU."""


@contextmanager
def nest(code: Code, shape: Sequence[int], block: Sequence[int]) -> Iterator[list[Index]]:
    """Loops over the corners of blocks of size `block`. The outer ones are merged until threads can share them."""
    counts = [tiles(size, tile) for size, tile in zip(shape, block, strict=True)]
    merged = next((n for n in range(1, len(counts)) if math.prod(counts[:n]) >= _ENOUGH_TASKS), len(counts))
    with ExitStack() as stack:
        indices = unravel(stack.enter_context(code.tasks(math.prod(counts[:merged]))), counts[:merged])
        indices += [stack.enter_context(vector.loop(count)) for count in counts[merged:]]
        yield [tile_start(*each) for each in zip(indices, shape, block, strict=True)]


def at(memory: Memory, view: View, corner: Sequence[Index]) -> Memory:
    return memory + sum((index * stride for index, stride in zip(corner, view.strides, strict=True)), Index())


def load_strided(memory: Memory, stride: int, lanes: int) -> Vec:
    """It reads nothing before the first element or after the last."""
    if stride in (0, 1) or lanes == 1:
        return memory.load(lanes) if stride else memory.load().repeat(lanes)
    if stride < 0:
        return load_strided(memory + stride * (lanes - 1), -stride, lanes).shuffle(range(lanes - 1, -1, -1))
    if stride > 4 or lanes % 2 or lanes < 4:
        return concat([(memory + lane * stride).load() for lane in range(lanes)])
    half = lanes // 2 * stride
    mask = [*range(0, half, stride), *range(half + stride - 1, 2 * half, stride)]
    return memory.load(half).shuffle(mask, (memory + (half - stride + 1)).load(half))


def store_strided(memory: Memory, stride: int, value: Vec) -> None:
    if stride == 1 or value.lanes == 1:
        memory.store(value)
    else:
        for lane in range(value.lanes):
            (memory + lane * stride).store(value.slice(lane, 1))


def transposed(rows: list[Vec]) -> list[Vec]:
    """Of the 4 x 4 blocks that lie side by side in four vectors."""

    def mixed(a: Vec, b: Vec, picks: Sequence[int]) -> Vec:
        """In each block, these of the four lanes of `a` and the four of `b`."""
        starts = range(0, a.lanes, QUAD)
        return a.shuffle([start + pick % QUAD + pick // QUAD * a.lanes for start in starts for pick in picks], b)

    a, b, c, d = rows
    pairs = [(mixed(a, b, picks), mixed(c, d, picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mixed(*pair, picks) for pair in pairs for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
