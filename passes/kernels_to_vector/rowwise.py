"""Softmax and normalizations: a sweep over a row for each reduction in the body, and one that stores."""

from tosajit.dialects import vector
from tosajit.dialects.elements import F32, I32
from tosajit.dialects.kernel import Rowwise, floor_power_of_two
from tosajit.dialects.kernel.expressions import ROW_OPS
from tosajit.dialects.vector import Index, Memory, Vec, select

from .body import POLYNOMIALS, evaluate_op
from .code import Code, generates
from .combiners import combiner_for
from .forms import BodyOp
from .loops import load_strided


@generates(Rowwise)
def rowwise(code: Code, _: Rowwise) -> None:
    with code.tasks(code.form.output.shape[0]) as index:
        row = _Row(code, index)
        for position, op in enumerate(code.form.body):
            if op.name in ROW_OPS:
                row.scalars[position] = row.reduce(op)
            elif row.is_scalar(op):
                row.scalars[position] = row.evaluate(position, Index(), 1)[position]
        row.store()


class _Row:
    """Ops are known by their positions in the body. Each sweep computes what it needs again, unless that is costly."""

    def __init__(self, code: Code, index: Index) -> None:
        self.code = code
        self.body = code.form.body
        self.index = index
        self.length = code.form.output.shape[1]
        self.lanes = min(4 * code.target.lanes(F32), floor_power_of_two(self.length))
        left = self.length % self.lanes
        self.tail = left and floor_power_of_two(2 * left - 1)
        """The lanes of a last vector for what is left, which is moved back to end with the row."""
        self.tail_start = Index.of(self.length - self.tail)
        self.scalars: dict[int, Vec] = {}
        """The values that are the same all along the row."""
        self.kept: dict[int, Memory] = {}
        """Those that an earlier sweep has left in memory."""
        self._free = [self.place(-1, Index())] if code.form.output.element is F32 else []

    def _room(self) -> Memory:
        """The output's own row is used first, since it has to come into the cache anyway."""
        return self._free.pop() if self._free else self.code.scratch(F32, self.length)

    def place(self, operand: int, start: Index) -> Memory:
        down, along = self.code.views[operand].strides
        return self.code.operands[operand] + self.index * down + start * along

    def is_scalar(self, op: BodyOp) -> bool:
        if op.name == "load":
            return not self.code.views[int(op.value)].strides[1]
        return bool(op.arguments) and all(i in self.scalars or self.body[i].name == "const" for i in op.arguments)

    def needed(self, root: int) -> list[int]:
        """The ops that a sweep takes to get to this one, in order."""
        found = {root}
        for position in range(root, -1, -1):
            op = self.body[position]
            if position in found and not (position in self.scalars or position in self.kept or op.name in ROW_OPS):
                found.update(op.arguments)
        return sorted(found)

    def evaluate(self, root: int, start: Index, lanes: int) -> dict[int, Vec]:
        def load(operand: int) -> Vec:
            return load_strided(self.place(operand, start), self.code.views[operand].strides[1], lanes)

        values: dict[int, Vec] = {}
        for position in self.needed(root):
            op = self.body[position]
            if position in self.scalars:
                values[position] = self.scalars[position].repeat(lanes)
            elif position in self.kept:
                values[position] = (self.kept[position] + start).load(lanes)
            else:
                values[position] = evaluate_op(self.code, op, [values[i] for i in op.arguments], lanes, load)
        return values

    def reduce(self, op: BodyOp) -> Vec:
        """The tail leaves out the lanes that have had their turn."""
        (term,) = op.arguments
        combiner = combiner_for(self.code, op.name.removeprefix("row_"), op.element)
        twice = set(self.needed(term)) & set(self.needed(len(self.body) - 1)) - self.scalars.keys() - self.kept.keys()
        keep = {i: self._room() for i in sorted(twice) if self.body[i].name in POLYNOMIALS}

        def terms(start: Index, lanes: int) -> Vec:
            values = self.evaluate(term, start, lanes)
            for position, memory in keep.items():
                (memory + start).store(values[position])
            return values[term]

        def add_vector(turn: Index, state: list[Vec]) -> list[Vec]:
            return combiner.combine(state, [terms(turn * self.lanes, self.lanes)])

        state = vector.fold(0, self.length // self.lanes, combiner.start(self.lanes), add_vector)
        if self.tail:
            is_new = vector.constant(range(self.tail), I32) >= self.tail - self.length % self.lanes
            last = select(is_new, terms(self.tail_start, self.tail), combiner.start(self.tail)[0])
            state = combiner.combine(combiner.narrowed(state, self.tail), [last])
        self.kept |= keep
        return combiner.result(combiner.narrowed(state, 1))

    def store(self) -> None:
        """The tail is computed first, since the vector that it overlaps may overwrite what it reads."""
        root, element = len(self.body) - 1, self.code.form.output.element.in_memory

        def results(start: Index, lanes: int) -> Vec:
            return self.evaluate(root, start, lanes)[root].to(element)

        last = results(self.tail_start, self.tail) if self.tail else None
        with vector.loop(self.length // self.lanes) as turn:
            self.place(-1, turn * self.lanes).store(results(turn * self.lanes, self.lanes))
        if last:
            self.place(-1, self.tail_start).store(last)
