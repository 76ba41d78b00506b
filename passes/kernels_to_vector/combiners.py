"""The running state of a reduction or a pool."""

import math

from tosajit.dialects import vector
from tosajit.dialects.elements import I32, Element
from tosajit.dialects.vector import Index, Vec, select, splat

from .body import apply
from .code import Code

State = list[Vec]


class Combiner:
    """The state is one value, and a binary op of a body combines two."""

    finds = False
    """Whether the result is a position."""

    def __init__(self, code: Code, name: str, element: Element) -> None:
        self.code = code
        self.name = name
        self.element = element

    def start(self, lanes: int) -> State:
        least, most = (-math.inf, math.inf) if self.element.is_float else self.element.bounds
        neutral = {"add": 0, "logical_or": 0, "mul": 1, "logical_and": 1, "minimum": most}
        return [splat(neutral.get(self.name.removesuffix("_number"), least), self.element, lanes)]

    def term(self, value: Vec, position: Index, stride: int) -> State:
        """Values to combine, at positions that grow by `stride` from lane to lane."""
        return [value]

    def combine(self, state: State, later: State) -> State:
        return [apply(self.code, self.name, state[0], later[0])]

    def merge(self, state: State, other: State) -> State:
        """With a state or a term whose positions may be earlier."""
        return self.combine(state, other)

    def narrowed(self, state: State, lanes: int) -> State:
        """Its halves are merged until that many lanes are left."""
        while (half := state[0].lanes // 2) >= lanes:
            state = self.merge([v.slice(0, half) for v in state], [v.slice(half, half) for v in state])
        return state

    def result(self, state: State) -> Vec:
        return state[-1]


class _Extreme(Combiner):
    """A float maximum or minimum that ignores NaN. The state never is one, so a comparison and a choice suffice."""

    def combine(self, state: State, later: State) -> State:
        bound = Vec.at_most if self.name.startswith("minimum") else Vec.at_least
        return [bound(state[0], later[0])]


class _ExtremeOrNan(_Extreme):
    """Beside the extreme goes infinity plus the squares, which only a NaN can change."""

    def start(self, lanes: int) -> State:
        return [*super().start(lanes), splat(math.inf, self.element, lanes)]

    def combine(self, state: State, later: State) -> State:
        return [*super().combine(state, later), later[-1].fma(later[-1], state[1])]

    def result(self, state: State) -> Vec:
        return select(state[1].compare("ne", state[1]), state[1], state[0])


class _ArgMax(Combiner):
    """The largest value and its first position."""

    finds = True

    def start(self, lanes: int) -> State:
        return [*super().start(lanes), splat(0, I32, lanes)]

    def term(self, value: Vec, position: Index, stride: int) -> State:
        offsets = vector.constant([lane * stride for lane in range(value.lanes)], I32)
        return [value, vector.broadcast(position, I32, value.lanes) + offsets]

    def combine(self, state: State, later: State) -> State:
        return self._best(state, later, self._beats(later[0], state[0]))

    def merge(self, state: State, other: State) -> State:
        ties = other[0].compare("eq", state[0])
        if self._nan_wins:
            ties |= _is_nan(other[0]) & _is_nan(state[0])
        return self._best(state, other, self._beats(other[0], state[0]) | ties & (other[1] < state[1]))

    @property
    def _nan_wins(self) -> bool:
        return self.name == "argmax" and self.element.is_float

    def _beats(self, a: Vec, b: Vec) -> Vec:
        return (a > b) | _is_nan(a) & ~_is_nan(b) if self._nan_wins else a > b

    def _best(self, state: State, other: State, is_better: Vec) -> State:
        value = select(is_better, other[0], state[0]) if self._nan_wins else state[0].at_least(other[0])
        return [value, select(is_better, other[1], state[1])]


def _is_nan(x: Vec) -> Vec:
    return x.compare("ne", x)


def combiner_for(code: Code, name: str, element: Element) -> Combiner:
    if name.startswith("argmax"):
        return _ArgMax(code, name, element)
    if name.startswith(("maximum", "minimum")) and element.is_float and not code.primitives.keeps_nan:
        return (_Extreme if name.endswith("number") else _ExtremeOrNan)(code, name, element)
    return Combiner(code, name, element)
