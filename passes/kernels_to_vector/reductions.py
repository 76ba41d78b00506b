"""Reductions: a loop nest that combines the values of a body."""

import math

from tosajit.dialects import vector
from tosajit.dialects.elements import I32
from tosajit.dialects.kernel import Reduce, floor_power_of_two
from tosajit.dialects.vector import Index, Vec, select, splat, unravel

from .body import apply, evaluate
from .code import Code, generates
from .loops import at, load_strided, nest, store_strided

_SHORT_BODY = 6  # ops


class _Combiner:
    """A reduction's running state: a value and, for an argmax, its position."""

    def __init__(self, code: Code, name: str) -> None:
        self.code = code
        self.name = name
        self.element = code.form.body[-1].element.in_registers
        self.finds = name.startswith("argmax")

    def start(self, lanes: int) -> list[Vec]:
        most = math.inf if self.element.is_float else (1 << self.element.bits - 1) - 1
        neutral = {"add": 0, "logical_or": 0, "mul": 1, "logical_and": 1, "minimum": most}
        value = splat(neutral.get(self.name.removesuffix("_number"), -most - 1), self.element, lanes)
        return [value, splat(0, I32, lanes)] if self.finds else [value]

    def combine(self, state: list[Vec], new: list[Vec], *, ordered: bool = True) -> list[Vec]:
        """If `ordered`, the new positions are known to be later."""
        if not self.finds:
            return [apply(self.code, self.name, state[0], new[0])]
        better = new[0] > state[0]
        if not ordered:
            better |= new[0].compare("eq", state[0]) & (new[1] < state[1])
        if self.name == "argmax" and self.element.is_float:  # the first NaN wins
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

    def combine(self, state: list[Vec], new: list[Vec], *, ordered: bool = True) -> list[Vec]:
        bound = Vec.at_most if self.name == "minimum" else Vec.at_least
        return [bound(state[0], new[0]), new[-1].fma(new[-1], state[1])]

    def result(self, state: list[Vec]) -> Vec:
        return select(state[1].compare("ne", state[1]), state[1], state[0])


def _combiner(code: Code, name: str) -> _Combiner:
    is_extreme = name in ("maximum", "minimum") and code.form.body[-1].element.is_float
    return (_Extreme if is_extreme and not code.primitives.keeps_nan else _Combiner)(code, name)


@generates(Reduce)
def reduce(code: Code, reduction: Reduce) -> None:
    """If the last axis is reduced, lanes hold partial results of one output. Otherwise each holds an output."""
    output = code.form.output
    combiner = _combiner(code, reduction.combiner)
    shape = output.shape
    last = len(shape) - 1
    along = last in reduction.axes
    # Four registers of partial results hide the latency of the combining op, unless the body does.
    most = code.target.vector_bits // (8 * max(combiner.element.bytes, 4 * combiner.finds))
    registers = 4 if len(code.form.body) <= _SHORT_BODY and not combiner.finds else 1
    lanes = min(most * registers, floor_power_of_two(shape[last]))
    sizes = [shape[axis] // (lanes if axis == last else 1) for axis in reduction.axes]
    kept = [1 if axis in reduction.axes else size for axis, size in enumerate(shape)]

    with nest(code, kept, [1] * last + [1 if along else lanes]) as corner:

        def values(position: list[Index], count: int) -> list[Vec]:
            place = list(corner)
            for axis, index in zip(reduction.axes, position, strict=True):
                place[axis] = index

            def load(operand: int) -> Vec:
                view = code.views[operand]
                return load_strided(at(code.operands[operand], view, place), view.strides[-1], count)

            value = evaluate(code, count, load)
            if not combiner.finds:
                return [value]
            flat = sum((place[a] * math.prod(shape[a + 1 : reduction.axes[-1] + 1]) for a in reduction.axes), Index())
            return [
                value,
                vector.broadcast(flat, I32, count) + vector.constant([i * along for i in range(count)], I32),
            ]

        def whole_vectors(turn: Index, state: list[Vec]) -> list[Vec]:
            *outer, inner = unravel(turn, sizes)
            return combiner.combine(state, values([*outer, inner * (lanes if along else 1)], lanes))

        state = vector.fold(0, math.prod(sizes), combiner.start(lanes), whole_vectors)
        if along:  # what is left of each row goes in ever smaller vectors, as the partial results are halved
            done = shape[last] - shape[last] % lanes
            while (count := state[0].lanes // 2) > 0:
                state = combiner.combine(*([v.slice(s, count) for v in state] for s in (0, count)), ordered=False)
                if shape[last] - done >= count:

                    def rest(turn: Index, state: list[Vec], first: int = done, count: int = count) -> list[Vec]:
                        new = values([*unravel(turn, sizes[:-1]), Index.of(first)], count)
                        return combiner.combine(state, new, ordered=False)

                    state = vector.fold(0, math.prod(sizes[:-1]), state, rest)
                    done += count
        result = combiner.result(state).to(output.element.in_memory)
        store_strided(at(code.operands[-1], output, corner), output.strides[-1], result)
