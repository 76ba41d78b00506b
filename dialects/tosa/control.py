"""Branches and loops. A region sees only its own arguments, and constants."""

from collections.abc import Callable, Sequence

from mlir import ir

from ..errors import require
from ..modules import create
from .tensor import Tensor, wrap

Region = Callable[[list[Tensor]], Sequence[Tensor]]


def _fill(region: ir.Region, operands: Sequence[Tensor], build: Region) -> list[ir.Type]:
    block = region.blocks.append(*(operand.type for operand in operands))
    with ir.InsertionPoint(block):
        results = build([wrap(argument) for argument in block.arguments])
        create("tosa.yield", [result.use() for result in results])
    return [result.type for result in results]


def _require_same(what: str, first: Sequence[ir.Type], second: Sequence[ir.Type]) -> None:
    found = " and ".join(f"({', '.join(map(str, types))})" for types in (first, second))
    require(list(first) == list(second), f"a size that depends on data: {what} are {found}")


def cond_if(condition: Tensor, then: Region, otherwise: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    inputs = [condition.use(), *(operand.use() for operand in operands)]
    draft = create("tosa.cond_if", inputs, (), 2)  # the result types are known only once the regions are built
    try:
        types = _fill(draft.regions[0], operands, then)
        _require_same("the branches' results", types, _fill(draft.regions[1], operands, otherwise))
        op = create("tosa.cond_if", inputs, types, 2)
        for built, region in zip(draft.regions, op.regions, strict=True):
            built.blocks[0].append_to(region)
    finally:
        draft.erase()
    return [wrap(result) for result in op.results]


def while_loop(condition: Region, step: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    types = [operand.type for operand in operands]
    op = create("tosa.while_loop", [operand.use() for operand in operands], types, 2)
    try:
        _fill(op.regions[0], operands, condition)
        _require_same("the loop's values before and after a step", types, _fill(op.regions[1], operands, step))
    except BaseException:
        op.erase()
        raise
    return [wrap(result) for result in op.results]
