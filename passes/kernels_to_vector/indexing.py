"""Copying whole rows by indices that are checked as they are read."""

from tosajit.dialects import vector
from tosajit.dialects.kernel import Gather, Scatter
from tosajit.dialects.vector import Index, Memory, Vec, unravel

from .body import checked
from .code import Code, generates, sweep
from .scratch import copy


def _at(code: Code, operand: int, batch: Index, row: Index) -> Memory:
    strides = code.views[operand].strides
    return code.operands[operand] + batch * strides[0] + row * strides[1]


@generates(Gather)
def gather(code: Code, _: Gather) -> None:
    batches, count, channels = code.form.output.shape
    with code.tasks(batches * count) as task:
        batch, row = unravel(task, [batches, count])
        index = checked(code, _at(code, 1, batch, row).load(), code.views[0].shape[1]).index()
        copy(code, _at(code, 0, batch, index), _at(code, 2, batch, row), channels)


@generates(Scatter)
def scatter(code: Code, computation: Scatter) -> None:
    """A batch is one task, so that the last of two equal indices always wins."""
    batches, rows, channels = code.form.output.shape
    with code.tasks(batches) as batch, vector.loop(code.views[0].shape[1]) as row:
        index = checked(code, _at(code, 0, batch, row).load(), rows).index()
        (_add if computation.adds else copy)(code, _at(code, 1, batch, row), _at(code, 2, batch, index), channels)


def _add(code: Code, source: Memory, destination: Memory, count: int) -> None:
    def add_vector(start: Index, lanes: int, _: list[Vec]) -> list[Vec]:
        (destination + start).store((destination + start).load(lanes) + (source + start).load(lanes))
        return []

    sweep(count, 2 * code.target.lanes(source.element), [], add_vector)
