"""The pass `plan-memory`."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np

from tosajit.dialects.kernel import Buffer, Control, KernelGraph, Space, Statement, While, aligned
from tosajit.dialects.kernel.graph import touched
from tosajit.dialects.limits import limits
from tosajit.dialects.options import Options

from .base import KernelPass

_LARGEST_REPEATED = (
    1024  # elements of weights that are stored again, beside their kernel's others, though they are equal
)
_CLOSE_ENOUGH = 1.02  # times the most that is alive at once


@dataclass(frozen=True)
class PlanMemory(KernelPass):
    """Merge equal weights, lay out the state, and pack the activations into one arena by their lifetimes."""

    required = True

    reuse: bool = True
    """Whether buffers that are never alive together may share memory."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        _share_equal_weights(graph)
        for buffer in graph.buffers():
            limits.check("tensor_bytes", buffer.bytes, f"the size of a buffer of {buffer.size:,} {buffer.element}")
        for space in (Space.STATE, Space.ARENA):
            offset = 0
            for buffer in graph.buffers(space):
                buffer.offset = offset
                offset += aligned(buffer.bytes)
        if self.reuse:
            lives: dict[Buffer, _Life] = {}
            _trace(graph.statements, lives, 0)
            for buffer, offset in zip(lives, _pack(list(lives.values())), strict=True):
                buffer.offset = offset
        limits.check("arena_bytes", graph.bytes_in(Space.ARENA), "the size of the arena")


def _share_equal_weights(graph: KernelGraph) -> None:
    by_checksum: dict[object, Buffer] = {}
    originals = {}
    for buffer in graph.buffers(Space.WEIGHTS):
        if buffer.data is not None and buffer.size > _LARGEST_REPEATED:
            raw = buffer.data.view(np.uint8)
            first = by_checksum.setdefault((buffer.element, buffer.size, zlib.crc32(raw.data)), buffer)
            if first is not buffer and first.data is not None and np.array_equal(first.data.view(np.uint8), raw):
                originals[buffer] = first
    graph.update(lambda kernel: kernel.with_buffers(lambda buffer: originals.get(buffer, buffer)))


@dataclass
class _Life:
    """The size of a buffer, and the first and last statement that need it."""

    size: int
    first: int
    last: int


def _trace(statements: list[Statement], lives: dict[Buffer, _Life], time: int) -> int:
    for statement in statements:
        start = time = time + 1
        for region in statement.regions if isinstance(statement, Control) else ():
            time = _trace(region, lives, time) + 1
        for buffer in (ref.buffer for ref in touched(statement) if ref.buffer.space is Space.ARENA):
            life = lives.setdefault(buffer, _Life(aligned(buffer.bytes), start, time))
            life.first = min(life.first, start)
            life.last = time
        if isinstance(statement, While):  # what comes from before a loop is needed again in its next turn
            for life in lives.values():
                if life.first <= start <= life.last:
                    life.last = time
    return time


def _pack(lives: list[_Life]) -> list[int]:
    """The offsets from the best of a few greedy orders. No plan can beat the most that is alive at once."""
    if not lives:
        return []
    size, first, last = np.array([(life.size, life.first, life.last) for life in lives]).T
    change = np.zeros(last.max() + 2, np.int64)
    np.add.at(change, first, size)
    np.add.at(change, last + 1, -size)
    alive = change.cumsum()
    bound = int(alive.max())
    pressure = np.array([alive[a : b + 1].max() for a, b in zip(first, last, strict=True)])
    orders = np.lexsort((first, -size)), np.lexsort((-size, -pressure)), np.argsort(first, kind="stable")
    plans = []
    for order, ceiling in itertools.product(orders, (0, bound)):
        plans.append(_place(order, size, first, last, ceiling))
        if (plans[-1] + size).max() <= bound * _CLOSE_ENOUGH:
            break
    return list(min(plans, key=lambda offsets: (offsets + size).max()).tolist())


def _place(order: np.ndarray, size: np.ndarray, first: np.ndarray, last: np.ndarray, ceiling: int) -> np.ndarray:
    """Each buffer goes in the lowest gap among those placed that are alive with it. Given a ceiling, one that cannot
    go at the bottom goes against the ceiling if it can, so that a chain of layers alternates between the two ends."""
    offsets = np.full(len(size), -1, np.int64)
    for i in order:
        others = np.flatnonzero((offsets >= 0) & (first <= last[i]) & (last >= first[i]))
        others = others[np.argsort(offsets[others])]
        ends = np.maximum.accumulate(np.concatenate([[0], offsets[others] + size[others]]))
        gaps = np.flatnonzero(offsets[others] - ends[:-1] >= size[i])
        offsets[i] = ends[gaps[0]] if len(gaps) else ends[-1]
        if offsets[i] and ends[-1] + size[i] <= ceiling:
            offsets[i] = ceiling - size[i]
    return offsets
