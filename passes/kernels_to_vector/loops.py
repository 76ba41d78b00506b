"""Kernels that are a plain loop nest around a body: maps and reductions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tosajit.dialects import vector
from tosajit.dialects.kernel import stored
from tosajit.dialects.schedules import Map, Reduce, floor_power_of_two, tiles
from tosajit.dialects.target import width
from tosajit.dialects.vector import Index, Memory, Vec, concat, interleave, select, splat, unravel
from tosajit.dialects.views import View

from .body import apply, computed, evaluate, natural_lanes
from .code import Code, generates, tile_start

_ENOUGH_TASKS = 16


@contextmanager
def _nest(code: Code, shape: Sequence[int], steps: Sequence[int]) -> Iterator[list[Index]]:
    """Loops over the corners of blocks of size `steps`. The outer ones are merged until threads can share them."""
    counts = [tiles(size, step) for size, step in zip(shape, steps, strict=True)]
    merged = next((n for n in range(1, len(counts)) if math.prod(counts[:n]) >= _ENOUGH_TASKS), len(counts))
    with ExitStack() as stack:
        indices = unravel(stack.enter_context(code.tasks(math.prod(counts[:merged]))), counts[:merged])
        indices += [stack.enter_context(vector.loop(count)) for count in counts[merged:]]
        yield [tile_start(*each) for each in zip(indices, shape, steps, strict=True)]


def _at(memory: Memory, view: View, corner: Sequence[Index]) -> Memory:
    return memory + sum((index * stride for index, stride in zip(corner, view.strides, strict=True)), Index())


def _load(memory: Memory, stride: int, lanes: int) -> Vec:
    """It reads nothing before the first element or after the last."""
    if stride in (0, 1) or lanes == 1:
        return memory.load(lanes) if stride else memory.load().repeat(lanes)
    if stride < 0:
        return _load(memory + stride * (lanes - 1), -stride, lanes).shuffle(range(lanes - 1, -1, -1))
    if stride > 4 or lanes % 2 or lanes < 4:
        return concat([(memory + lane * stride).load() for lane in range(lanes)])
    half = lanes // 2 * stride
    mask = [*range(0, half, stride), *range(half + stride - 1, 2 * half, stride)]
    return memory.load(half).shuffle(mask, (memory + (half - stride + 1)).load(half))


def _store(memory: Memory, stride: int, value: Vec) -> None:
    if stride == 1 or value.lanes == 1:
        memory.store(value)
    else:
        for lane in range(value.lanes):
            (memory + lane * stride).store(value.slice(lane, 1))


@dataclass(frozen=True)
class _Block:
    """What one turn of a map's loop covers: `rows` along `axis` by `lanes` along the last, as one vector."""

    axis: int
    rows: int
    lanes: int

    def load(self, memory: Memory, view: View) -> Vec:
        down, along = view.strides[self.axis], view.strides[-1]
        if self.rows == 1 or down == along * self.lanes:
            return _load(memory, along, self.rows * self.lanes)
        if down == 1 and along != 1:
            return interleave([(memory + lane * along).load(self.rows) for lane in range(self.lanes)])
        return concat([_load(memory + row * down, along, self.lanes) for row in range(self.rows)])

    def store(self, memory: Memory, view: View, value: Vec) -> None:
        down, along = view.strides[self.axis], view.strides[-1]
        if self.rows == 1 or down == along * self.lanes:
            _store(memory, along, value)
        else:
            for row, piece in enumerate(value.split(self.lanes)):
                _store(memory + row * down, along, piece)


def _choose_block(code: Code) -> _Block:
    shape, most = code.kernel.output.shape, natural_lanes(code)
    loaded = [code.views[int(step.value or 0)] for step in code.kernel.body if step.op == "load"]
    last, short = shape[-1], len(code.kernel.body) <= 8
    transposed = [axis for view in loaded if abs(view.strides[-1]) > 4 for axis, s in enumerate(view.strides) if s == 1]
    if transposed and (short or last < 4):
        return _Block(transposed[0], min(8, floor_power_of_two(shape[transposed[0]])), last if last < 8 else 8)
    if len(shape) > 1 and last <= min(4, most // 2):  # a row is too short for a vector
        return _Block(len(shape) - 2, min(8, floor_power_of_two(shape[-2])), last)
    return _Block(len(shape) - 1, 1, min(most * (2 if short and most <= 16 else 1), floor_power_of_two(last)))


@generates(Map)
def map_(code: Code, _: Map) -> None:
    output, block = code.kernel.output, _choose_block(code)
    steps = [block.rows if axis == block.axis else 1 for axis in range(len(output.shape) - 1)] + [block.lanes]
    with _nest(code, output.shape, steps) as corner:

        def load(operand: int) -> Vec:
            return block.load(_at(code.operands[operand], code.views[operand], corner), code.views[operand])

        value = evaluate(code, block.rows * block.lanes, load).to(stored(output.element))
        block.store(_at(code.operands[-1], output, corner), output, value)


class _Combiner:
    """A reduction's running state: a value and, for an argmax, its position."""

    def __init__(self, code: Code, name: str) -> None:
        self.target, self.name, self.element = code.target, name, computed(code.kernel.body[-1].element)
        self.finds = name.startswith("argmax")

    def start(self, lanes: int) -> list[Vec]:
        most = math.inf if self.element[0] == "f" else (1 << int(self.element[1:]) - 1) - 1
        neutral = {"add": 0, "logical_or": 0, "mul": 1, "logical_and": 1, "minimum": most}
        value = splat(neutral.get(self.name.removesuffix("_number"), -most - 1), self.element, lanes)
        return [value, splat(0, "i32", lanes)] if self.finds else [value]

    def step(self, state: list[Vec], new: list[Vec], *, ordered: bool = True) -> list[Vec]:
        """If `ordered`, the new positions are known to be later."""
        if not self.finds:
            return [apply(self.target, self.name, state[0], new[0])]
        better = new[0] > state[0]
        if not ordered:
            better |= new[0].compare("eq", state[0]) & (new[1] < state[1])
        if self.name == "argmax" and self.element[0] == "f":  # the first NaN wins
            nan, was_nan = new[0].compare("ne", new[0]), state[0].compare("ne", state[0])
            better |= nan & (~was_nan if ordered else ~was_nan | (new[1] < state[1]))
        return [select(better, after, before) for before, after in zip(state, new, strict=True)]

    def result(self, state: list[Vec]) -> Vec:
        return state[-1]


class _Extreme(_Combiner):
    """A float maximum or minimum that keeps a NaN, where no one instruction does. The extreme ignores NaN, and beside
    it goes infinity plus the squares, which only a NaN can change."""

    def start(self, lanes: int) -> list[Vec]:
        return [*super().start(lanes), splat(math.inf, self.element, lanes)]

    def step(self, state: list[Vec], new: list[Vec], *, ordered: bool = True) -> list[Vec]:
        bound = Vec.at_most if self.name == "minimum" else Vec.at_least
        return [bound(state[0], new[0]), new[-1].fma(new[-1], state[1])]

    def result(self, state: list[Vec]) -> Vec:
        return select(state[1].compare("ne", state[1]), state[1], state[0])


def _combiner(code: Code, name: str) -> _Combiner:
    is_extreme = name in ("maximum", "minimum") and code.kernel.body[-1].element[0] == "f"
    return (_Extreme if is_extreme and code.target.architecture != "aarch64" else _Combiner)(code, name)


@generates(Reduce)
def reduce(code: Code, schedule: Reduce) -> None:
    """If the last axis is reduced, lanes hold partial results of one output. Otherwise each holds an output."""
    output, combiner = code.kernel.output, _combiner(code, schedule.combiner)
    shape, last = output.shape, len(output.shape) - 1
    along = last in schedule.axes
    # Four registers of partial results hide the latency of the combining op, unless the body does.
    most = code.target.vector_bits // (8 * max(width(combiner.element), 4 * combiner.finds))
    lanes = min(most * (4 if len(code.kernel.body) <= 6 and not combiner.finds else 1), floor_power_of_two(shape[last]))
    sizes = [shape[axis] // (lanes if axis == last else 1) for axis in schedule.axes]
    kept = [1 if axis in schedule.axes else size for axis, size in enumerate(shape)]

    with _nest(code, kept, [1] * last + [1 if along else lanes]) as corner:

        def values(position: list[Index], count: int) -> list[Vec]:
            place = list(corner)
            for axis, index in zip(schedule.axes, position, strict=True):
                place[axis] = index

            def load(operand: int) -> Vec:
                view = code.views[operand]
                return _load(_at(code.operands[operand], view, place), view.strides[-1], count)

            value = evaluate(code, count, load)
            if not combiner.finds:
                return [value]
            flat = sum((place[a] * math.prod(shape[a + 1 : schedule.axes[-1] + 1]) for a in schedule.axes), Index())
            return [
                value,
                vector.broadcast(flat, "i32", count) + vector.constant([i * along for i in range(count)], "i32"),
            ]

        def whole_vectors(turn: Index, state: list[Vec]) -> list[Vec]:
            *outer, inner = unravel(turn, sizes)
            return combiner.step(state, values([*outer, inner * (lanes if along else 1)], lanes))

        state = vector.fold(0, math.prod(sizes), combiner.start(lanes), whole_vectors)
        if along:  # what is left of each row goes in ever smaller vectors, as the partial results are halved
            done = shape[last] - shape[last] % lanes
            while (count := state[0].lanes // 2) > 0:
                state = combiner.step(*([v.slice(s, count) for v in state] for s in (0, count)), ordered=False)
                if shape[last] - done >= count:

                    def rest(turn: Index, state: list[Vec], first: int = done, count: int = count) -> list[Vec]:
                        new = values([*unravel(turn, sizes[:-1]), Index.of(first)], count)
                        return combiner.step(state, new, ordered=False)

                    state, done = vector.fold(0, math.prod(sizes[:-1]), state, rest), done + count
        result = combiner.result(state).to(stored(output.element))
        _store(_at(code.operands[-1], output, corner), output.strides[-1], result)
