"""Reductions: a loop nest that combines the values of a body."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.elements import I8, I16, I32
from tosajit.dialects.kernel import Reduce, floor_power_of_two, tiles
from tosajit.dialects.vector import Index, Vec, concat, unravel

from .body import evaluate
from .code import Code, generates
from .combiners import Combiner, State, combiner_for
from .loops import QUAD, at, load_strided, nest, store_strided, transposed
from .tile import CACHE_LINE

_SHORT_BODY = 6  # ops
_SHORT_ROW = 24  # elements; transposing more costs more than combining each row's lanes
_SHORT_ARGMAX_ROW = 64
_BYTES_IN_I16 = 256  # that can be summed
_ROWS_AHEAD = 16  # that are prefetched
_MOST_LINES = 16  # of such a row: the CPU catches on to a longer one


@generates(Reduce)
def reduce(code: Code, reduction: Reduce) -> None:
    shape = code.form.output.shape
    last = len(shape) - 1
    combiner = combiner_for(code, reduction.combiner, code.form.body[-1].element.in_registers)
    is_short = shape[last] <= (_SHORT_ARGMAX_ROW if combiner.finds else _SHORT_ROW)
    if last not in reduction.axes:
        _columns(_Reduction(code, combiner, reduction.axes))
    elif reduction.axes == (last,) and is_short and last and min(shape[last - 1], code.target.lanes(I32)) >= QUAD:
        _short_rows(code, combiner)
    else:
        _long_rows(_Reduction(code, combiner, reduction.axes))


class _Reduction:
    """One whose vectors run along the last axis."""

    def __init__(self, code: Code, combiner: Combiner, axes: Sequence[int]) -> None:
        self.code = code
        self.combiner = combiner
        self.axes = axes
        self.shape = code.form.output.shape
        self.kept = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        body = code.form.body
        is_byte = body[-1].name == "cast" and body[body[-1].arguments[0]].element is I8
        self.sums_bytes = is_byte and combiner.name == "add" and combiner.element is I32
        self.lanes = code.target.lanes(I16 if self.sums_bytes else I32 if combiner.finds else combiner.element)
        """Of a register."""
        self.registers = 1 if len(body) > _SHORT_BODY else 2 if combiner.finds else 4
        """Of results side by side, which hide the latency of the combining op, unless the body does."""

    def term(self, corner: Sequence[Index], position: Sequence[Index], lanes: int) -> State:
        """At a position along the reduced axes."""
        code, first, last = self.code, self.axes[0], self.axes[-1]
        place = [*corner[:first], *position, *corner[last + 1 :]]

        def load(operand: int) -> Vec:
            view = code.views[operand]
            return load_strided(at(code.operands[operand], view, place), view.strides[-1], lanes)

        flat = sum((place[axis] * math.prod(self.shape[axis + 1 : last + 1]) for axis in self.axes), Index())
        return self.combiner.term(evaluate(code, lanes, load), flat, stride=last == len(place) - 1)

    def totals(self, turns: int, lanes: int, terms: Sequence[Callable[[Index], State]]) -> list[State]:
        """For each function, its terms of all turns combined. They share one loop."""
        start = self.combiner.start(lanes)

        def apart(states: list[Vec]) -> list[State]:
            return [states[i : i + len(start)] for i in range(0, len(states), len(start))]

        def one_turn(turn: Index, states: list[Vec]) -> list[Vec]:
            pairs = zip(apart(states), terms, strict=True)
            return [part for state, term in pairs for part in self.combiner.combine(state, term(turn))]

        def add_bytes(turn: Index, sums: list[Vec]) -> list[Vec]:
            return [total + term(turn)[0].to(I16) for total, term in zip(sums, terms, strict=True)]

        def many_bytes(block: Index, totals: list[Vec]) -> list[Vec]:
            first = block * _BYTES_IN_I16
            zeros = [vector.splat(0, I16, lanes)] * len(terms)
            sums = vector.fold(first, (first + _BYTES_IN_I16).at_most(turns), zeros, add_bytes)
            return [total + narrow.to(I32) for total, narrow in zip(totals, sums, strict=True)]

        if self.sums_bytes:
            return apart(vector.fold(0, tiles(turns, _BYTES_IN_I16), start * len(terms), many_bytes))
        return apart(vector.fold(0, turns, start * len(terms), one_turn))


def _store(code: Code, corner: Sequence[Index], axis: int, results: Vec) -> None:
    output = code.form.output
    store_strided(at(code.operands[-1], output, corner), output.strides[axis], results.to(output.element.in_memory))


def _columns(reduction: _Reduction) -> None:
    """Each lane holds an output. The columns go in the fewest equal bands that fit the registers."""
    code, kept = reduction.code, reduction.kept
    lanes = min(reduction.lanes, floor_power_of_two(kept[-1]))
    count = tiles(kept[-1], lanes)
    band = min(tiles(count, tiles(count, reduction.registers * 5 // 2)) * lanes, kept[-1])
    sizes = [reduction.shape[axis] for axis in reduction.axes]
    with nest(code, kept, [*[1] * len(kept[:-1]), band]) as (*outer, column):
        corners = [[*outer, column + min(start, band - lanes)] for start in range(0, band, lanes)]

        def term(corner: list[Index], turn: Index) -> State:
            return reduction.term(corner, unravel(turn, sizes), lanes)

        totals = reduction.totals(math.prod(sizes), lanes, [partial(term, corner) for corner in corners])
        for corner, total in zip(corners, totals, strict=True):
            _store(code, corner, -1, reduction.combiner.result(total))


def _long_rows(reduction: _Reduction) -> None:
    """Lanes hold partial results of one output. As they are halved, ever smaller vectors take what is left of a row."""
    code, combiner = reduction.code, reduction.combiner
    *sizes, length = (reduction.shape[axis] for axis in reduction.axes)
    lanes = min(reduction.lanes * reduction.registers, floor_power_of_two(length))
    with nest(code, reduction.kept, [1] * len(reduction.kept)) as corner:
        if not sizes and not code.target.small_memory:
            _prefetch_rows(code, corner)

        def whole_vector(turn: Index) -> State:
            *outer, inner = unravel(turn, [*sizes, length // lanes])
            return reduction.term(corner, [*outer, inner * lanes], lanes)

        def rest(first: int, count: int, turn: Index, state: State) -> State:
            return combiner.merge(state, reduction.term(corner, [*unravel(turn, sizes), Index.of(first)], count))

        (state,) = reduction.totals(math.prod(sizes) * (length // lanes), lanes, [whole_vector])
        done = length - length % lanes
        while count := state[0].lanes // 2:
            state = combiner.narrowed(state, count)
            if length - done >= count:
                state = vector.fold(0, math.prod(sizes), state, partial(rest, done, count))
                done += count
        _store(code, corner, -1, combiner.result(state))


def _prefetch_rows(code: Code, corner: Sequence[Index]) -> None:
    """The CPU foresees a stream, but not short rows with gaps between them, such as one head's keys in a cache."""
    for operand in sorted({int(op.value) for op in code.form.body if op.name == "load"}):
        view = code.views[operand]
        length, line = view.shape[-1], CACHE_LINE // view.element.bytes
        moving = [(size, stride) for size, stride in view.runs if stride]
        is_far = view.bytes_reached > code.target.l2_bytes // 2
        if is_far and len(moving) > 1 and moving[-1] == (length, 1) and length <= _MOST_LINES * line:
            later = at(code.operands[operand], view, corner) + _ROWS_AHEAD * moving[-2][1]
            for start in range(0, length, line):
                (later + start).prefetch()


def _short_rows(code: Code, combiner: Combiner) -> None:
    """Each lane holds the result of one row. Four columns are read at a time, and transposed."""
    *outer, height, width = code.form.output.shape
    lanes = min(code.target.lanes(I32), floor_power_of_two(height))
    with nest(code, [*outer, height, 1], [*[1] * len(outer), lanes, 1]) as corner:

        def columns(first: Index, count: int) -> list[Vec]:
            def load(operand: int) -> Vec:
                view = code.views[operand]
                down, along = view.strides[-2:]
                start = at(code.operands[operand], view, corner) + first * along
                if count < QUAD:
                    return load_strided(start, down, lanes)
                rows = [row for phase in range(QUAD) for row in range(phase, lanes, QUAD)]
                return concat([load_strided(start + row * down, along, QUAD) for row in rows])

            values = evaluate(code, count * lanes, load)
            return [values] if count < QUAD else transposed(values.split(lanes))

        def combined(state: State, first: Index, values: list[Vec]) -> State:
            for i, value in enumerate(values):
                state = combiner.combine(state, combiner.term(value, first + i, stride=0))
            return state

        each = QUAD if width >= QUAD else 1

        def one_turn(turn: Index, state: State) -> State:
            return combined(state, turn * each, columns(turn * each, each))

        state = vector.fold(0, width // each, combiner.start(lanes), one_turn, unroll=3)
        if left := width % each:
            state = combined(state, Index.of(width - left), columns(Index.of(width - each), each)[-left:])
        _store(code, corner, -2, combiner.result(state))
