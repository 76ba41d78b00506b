"""Branches and loops. TOSA's regions see only their own arguments, so what they read from outside is passed in."""

from collections.abc import Callable, Sequence

from mlir import ir

from ..errors import require
from ..modules import create, operations, walk
from .tensor import Tensor, wrap

Region = Callable[[list[Tensor]], Sequence[Tensor]]


def cond_if(condition: Tensor, then: Region, otherwise: Region, operands: Sequence[Tensor] = ()) -> list[Tensor]:
    return _structured("tosa.cond_if", [condition], operands, (then, otherwise))


def while_loop(condition: Region, step: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    return _structured("tosa.while_loop", [], operands, (condition, step))


def _structured(name: str, first: list[Tensor], operands: Sequence[Tensor], regions: Sequence[Region]) -> list[Tensor]:
    """The op's operands and results are known only once its regions are built, so they are built in a draft."""
    is_loop = name == "tosa.while_loop"
    types = [operand.type for operand in operands]
    inputs = [tensor.use() for tensor in (*first, *operands)]
    draft = create(name, (), (), 2)
    try:
        blocks = [region.blocks.append(*types) for region in draft.regions]
        yields = [_fill(block, build) for block, build in zip(blocks, regions, strict=True)]
        before = types if is_loop else [value.type for value in yields[0]]
        after = [value.type for value in yields[1]]
        what = "the loop's values before and after a step" if is_loop else "the branches' results"
        found = " and ".join(f"({', '.join(map(str, side))})" for side in (before, after))
        require(before == after, f"a size that depends on data: {what} are {found}")
        outside = _capture(blocks)
        if is_loop:  # a loop gives back all that it takes
            end = operations(blocks[1])[-1]
            with ir.InsertionPoint(end):
                create("tosa.yield", [*end.operands, *list(blocks[1].arguments)[len(types) :]])
            end.erase()
        op = create(name, [*inputs, *outside], after + [value.type for value in outside if is_loop], 2)
        for block, region in zip(blocks, op.regions, strict=True):
            block.append_to(region)
    finally:
        draft.erase()
    return [wrap(result) for result in op.results][: len(after)]


def _fill(block: ir.Block, build: Region) -> list[ir.Value]:
    with ir.InsertionPoint(block):
        values = [result.use() for result in build([wrap(argument) for argument in block.arguments])]
        create("tosa.yield", values)
    return values


def _capture(blocks: Sequence[ir.Block]) -> list[ir.Value]:
    """The values that the blocks read from outside. Each becomes a further argument of every block."""
    ops = [op for block in blocks for op in operations(block)]
    inside = {value for block in blocks for value in block.arguments} | {value for op in ops for value in op.results}
    outside = list(dict.fromkeys(value for op in ops for value in op.operands if value not in inside))
    for block in blocks:
        arguments = {value: block.add_argument(value.type, ir.Location.unknown()) for value in outside}
        for op in operations(block):
            for i, value in enumerate(op.operands):
                op.operands[i] = arguments.get(value, value)
    return outside


def isolate_regions(module: ir.Module) -> None:
    """Give each region its own copy of the constants that it reads from outside, and of what follows from them alone.

    TOSA demands that regions be isolated, but its ops do not tell MLIR so, and `cse` shares values across their edge.
    """
    for holder in [op for op in walk(module.operation) if op.name in ("tosa.cond_if", "tosa.while_loop")]:
        for region in holder.regions:
            for block in region.blocks:
                copies: dict[ir.Value, ir.Value] = {}
                for op in operations(block):
                    _read_copies(op, block, copies)


def _read_copies(op: ir.Operation, block: ir.Block, copies: dict[ir.Value, ir.Value]) -> None:
    for position, value in enumerate(op.operands):
        if isinstance(value, ir.BlockArgument) or value.owner.operation.block == block:
            continue
        if value not in copies:
            copy = value.owner.operation.clone(ir.InsertionPoint(op)).operation
            copies |= zip(value.owner.results, copy.results, strict=True)
            _read_copies(copy, block, copies)
        op.operands[position] = copies[value]
