"""The pass `plan-memory`."""

import itertools
from dataclasses import dataclass

import numpy as np

from tosajit.dialects.arrays import EqualArrays
from tosajit.dialects.kernel import Buffer, Control, Kernel, KernelGraph, Space, Statement, While
from tosajit.dialects.kernel.graph import touched
from tosajit.dialects.limits import limits
from tosajit.dialects.options import Options

from .base import KernelPass
from .overlaps import lead

_LARGEST_REPEATED = 1024  # elements of equal weights that are stored again, beside their kernel's others
_CLOSE_ENOUGH = 1.02  # times the most that is alive at once

Leads = dict[tuple[int, int], int]
"""By the numbers of an output and of an input that it may overlap, the bytes by which it must start lower."""


@dataclass(frozen=True)
class PlanMemory(KernelPass):
    """Merge equal weights, lay out the state, and pack the activations into one arena by their lifetimes."""

    required = True

    reuse: bool = True
    """Whether buffers that are never alive together may share memory."""
    in_place: bool = True
    """Whether, where memory is small, a kernel may write over an input that it is the last to read."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        _share_equal_weights(graph)
        for buffer in graph.buffers():
            limits.check("tensor_bytes", buffer.bytes, f"the size of a buffer of {buffer.size:,} {buffer.element}")
        for space in (Space.STATE, Space.ARENA):
            offset = 0
            for buffer in graph.buffers(space):
                buffer.offset = offset
                offset += graph.target.aligned(buffer.bytes)
        if self.reuse:
            trace = _Trace(graph)
            leads = trace.leads() if self.in_place and graph.target.small_memory and not options.threaded else {}
            for buffer, offset in zip(trace.lives, _pack(list(trace.lives.values()), leads), strict=True):
                buffer.offset = offset
        limits.check("arena_bytes", graph.bytes_in(Space.ARENA), "the size of the arena")


def _share_equal_weights(graph: KernelGraph) -> None:
    equal = EqualArrays[Buffer]()

    def original(buffer: Buffer) -> Buffer:
        if buffer.data is None or buffer.size <= _LARGEST_REPEATED:
            return buffer
        return equal.value((buffer.element, buffer.size), buffer.data, lambda: buffer)

    originals = {buffer: original(buffer) for buffer in graph.buffers(Space.WEIGHTS)}
    graph.update(lambda kernel: kernel.with_buffers(lambda buffer: originals.get(buffer, buffer)))


@dataclass
class _Life:
    """The size of a buffer, and the first and last statement that need it."""

    size: int
    first: int
    last: int


class _Trace:
    """When each kernel runs and each buffer of the arena is alive."""

    def __init__(self, graph: KernelGraph) -> None:
        self.lives: dict[Buffer, _Life] = {}
        self.times: dict[Kernel, int] = {}
        self._target = graph.target
        self._follow(graph.statements, 0)

    def _follow(self, statements: list[Statement], time: int) -> int:
        for statement in statements:
            start = time = time + 1
            if isinstance(statement, Control):
                for region in statement.regions:
                    time = self._follow(region, time) + 1
            else:
                self.times[statement] = time
            for buffer in (ref.buffer for ref in touched(statement) if ref.buffer.space is Space.ARENA):
                life = self.lives.setdefault(buffer, _Life(self._target.aligned(buffer.bytes), start, time))
                life.first = min(life.first, start)
                life.last = time
            if isinstance(statement, While):  # what comes from before a loop is needed again in its next turn
                for life in self.lives.values():
                    if life.first <= start <= life.last:
                        life.last = time
        return time

    def leads(self) -> Leads:
        """For each kernel that is the first to write its output, with each input that it is the last to read."""
        numbers = {buffer: number for number, buffer in enumerate(self.lives)}
        born = {(buffer, life.first) for buffer, life in self.lives.items()}
        dying = {(buffer, life.last) for buffer, life in self.lives.items() if life.first < life.last}
        found = {}
        for kernel, time in self.times.items():
            output = kernel.output.buffer
            for buffer in dict.fromkeys(ref.buffer for ref in kernel.reads):
                if (output, time) in born and (buffer, time) in dying and (ahead := lead(kernel, buffer)) is not None:
                    found[numbers[output], numbers[buffer]] = min(self._target.aligned(ahead), self.lives[output].size)
        return found


def peaks(graph: KernelGraph) -> list[tuple[Kernel, int]]:
    """Each kernel of a planned graph, with the bytes of the arena that are in use while it runs."""
    trace = _Trace(graph)
    by_offset = sorted(trace.lives.items(), key=lambda pair: pair[0].offset or 0)
    found = []
    for kernel, time in trace.times.items():
        used = end = 0
        for buffer, life in by_offset:
            if life.first <= time <= life.last:
                start = buffer.offset or 0
                used += max(start + life.size - max(start, end), 0)
                end = max(end, start + life.size)
        found.append((kernel, used))
    return found


def _pack(lives: list[_Life], leads: Leads) -> list[int]:
    """The offsets from the best of a few greedy orders. No plan can beat the most that is alive at once."""
    if not lives:
        return []
    size, first, last = np.array([(life.size, life.first, life.last) for life in lives]).T
    change = np.zeros(last.max() + 2, np.int64)
    np.add.at(change, first, size)
    np.add.at(change, last + 1, -size)
    alive = change.cumsum()
    for (output, source), ahead in leads.items():
        alive[first[output]] -= min(size[output] - ahead, size[source])
    bound = int(alive.max())
    pressure = np.array([alive[a : b + 1].max() for a, b in zip(first, last, strict=True)])
    orders = [np.lexsort((first, -size)), np.lexsort((-size, -pressure)), np.argsort(first, kind="stable")]
    if leads:  # an output starts below its input, so the last goes lowest
        orders += [np.lexsort((-first, -size)), np.argsort(-first, kind="stable")]
    plans = []
    for order, ceiling in itertools.product(orders, (0, bound)):
        plans.append(_place(order, size, first, last, leads, ceiling))
        if (plans[-1] + size).max() <= bound * _CLOSE_ENOUGH:
            break
    return list(min(plans, key=lambda offsets: (offsets + size).max()).tolist())


def _place(
    order: np.ndarray, size: np.ndarray, first: np.ndarray, last: np.ndarray, leads: Leads, ceiling: int
) -> np.ndarray:
    """Each buffer goes in the lowest gap among those placed that are alive with it. Given a ceiling, one that cannot
    go at the bottom goes against the ceiling if it can, so that a chain of layers alternates between the two ends."""
    offsets = np.full(len(size), -1, np.int64)
    for i in order:
        others = np.flatnonzero((offsets >= 0) & (first <= last[i]) & (last >= first[i]))
        starts, ends = offsets[others], offsets[others] + size[others]
        for k, other in enumerate(others if leads else ()):  # as much of each as is in this one's way
            starts[k] += size[i] - leads.get((i, other), size[i])
            ends[k] -= size[other] - leads.get((other, i), size[other])
        by_start = np.argsort(starts)
        ends = np.maximum.accumulate(np.concatenate([[0], ends[by_start]]))
        gaps = np.flatnonzero(starts[by_start] - ends[:-1] >= size[i])
        offsets[i] = ends[gaps[0]] if len(gaps) else ends[-1]
        if offsets[i] and ends[-1] + size[i] <= ceiling:
            offsets[i] = ceiling - size[i]
    return offsets
