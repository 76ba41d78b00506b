"""Maps: a loop nest around a body."""

from dataclasses import dataclass

from tosajit.dialects.kernel import Map, View, floor_power_of_two
from tosajit.dialects.vector import Memory, Vec, concat, interleave

from .body import evaluate, natural_lanes
from .code import Code, generates
from .loops import QUAD, at, load_strided, nest, store_strided, transposed

_SHORT_BODY = 8  # ops
_TRANSPOSED_BODY = 24  # ops; a block has a copy of them for each row
_FAR_APART = 4  # elements; a larger stride is not worth loading as a vector
_SIDE = 8  # of the blocks that are transposed


@dataclass(frozen=True)
class _Block:
    """What one turn of a map's loop covers: `rows` along `axis` by `lanes` along the last, as one vector."""

    axis: int
    rows: int
    lanes: int

    def load(self, memory: Memory, view: View) -> Vec:
        down, along = view.strides[self.axis], view.strides[-1]
        if self.rows == 1 or down == along * self.lanes:
            return load_strided(memory, along, self.rows * self.lanes)
        if down == 1 and not 0 < along <= _FAR_APART:
            return self._load_columns([memory + lane * along for lane in range(self.lanes)])
        return concat([load_strided(memory + row * down, along, self.lanes) for row in range(self.rows)])

    def _load_columns(self, columns: list[Memory]) -> Vec:
        if self.rows % QUAD or self.lanes % QUAD or columns[0].element.bits != 32:
            return interleave([column.load(self.rows) for column in columns])
        rows = []
        for row in range(0, self.rows, QUAD):
            rows += transposed([concat([(c + row).load(QUAD) for c in columns[i::QUAD]]) for i in range(QUAD)])
        return concat(rows)

    def store(self, memory: Memory, view: View, value: Vec) -> None:
        down, along = view.strides[self.axis], view.strides[-1]
        if self.rows == 1 or down == along * self.lanes:
            store_strided(memory, along, value)
        else:
            for row, piece in enumerate(value.split(self.lanes)):
                store_strided(memory + row * down, along, piece)


def _choose_block(code: Code) -> _Block:
    shape = code.form.output.shape
    last = shape[-1]
    most = natural_lanes(code)
    is_short = len(code.form.body) <= _SHORT_BODY
    loaded = [code.views[int(op.value)] for op in code.form.body if op.name == "load"]
    turned = [view for view in loaded if abs(view.strides[-1]) > _FAR_APART and 1 in view.strides]
    if turned and (len(code.form.body) <= _TRANSPOSED_BODY or last < 4):
        axis = turned[0].strides.index(1)
        return _Block(axis, min(_SIDE, floor_power_of_two(shape[axis])), min(last, _SIDE))
    woven = [view for view in loaded if 1 < view.strides[-1] <= _FAR_APART and 1 in view.strides]
    if woven and is_short and shape[axis := woven[0].strides.index(1)] <= _FAR_APART:  # a pixel's channels go together
        return _Block(axis, shape[axis], min(most, floor_power_of_two(last)))
    if len(shape) > 1 and last <= min(4, most // 2):  # a row is too short for a vector
        return _Block(len(shape) - 2, min(_SIDE, floor_power_of_two(shape[-2])), last)
    registers = 2 if is_short and most <= 16 else 1
    return _Block(len(shape) - 1, 1, min(most * registers, floor_power_of_two(last)))


@generates(Map)
def map_(code: Code, _: Map) -> None:
    output = code.form.output
    block = _choose_block(code)
    extents = [block.rows if axis == block.axis else 1 for axis in range(len(output.shape) - 1)] + [block.lanes]
    with nest(code, output.shape, extents) as corner:

        def load(operand: int) -> Vec:
            return block.load(at(code.operands[operand], code.views[operand], corner), code.views[operand])

        value = evaluate(code, block.rows * block.lanes, load).to(output.element.in_memory)
        block.store(at(code.operands[-1], output, corner), output, value)
