"""Copying whole rows by indices that are checked as they are read."""

from tosajit.dialects import vector
from tosajit.dialects.kernel import Gather, Scatter
from tosajit.dialects.vector import Index, Memory, Vec, unravel

from .body import apply, checked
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
        source, destination = _at(code, 1, batch, row), _at(code, 2, batch, index)
        if computation.combiner == "replace":
            copy(code, source, destination, channels)
        else:
            _combine(code, computation.combiner, source, destination, channels)


def _combine(code: Code, combiner: str, source: Memory, destination: Memory, count: int) -> None:
    def combine_vector(start: Index, lanes: int, _: list[Vec]) -> list[Vec]:
        row = destination + start
        row.store(apply(code, combiner, row.load(lanes), (source + start).load(lanes)))
        return []

    sweep(count, 2 * code.target.lanes(source.element), [], combine_vector)
