"""The pass `find-idioms`.

A glance at an op suggests an idiom and the types of its arguments. The idiom is then built afresh for those types, and
only if that gives the same ops, attributes and constants do they become one `tosa.custom`. So an edit inside an idiom
leaves ordinary TOSA, which computes what it says.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.attributes import from_attribute
from tosajit.dialects.errors import UnsupportedError
from tosajit.dialects.modules import body, create_function, erase_unused, functions, operations, walk
from tosajit.dialects.tosa import Shape, Tensor, idioms
from tosajit.dialects.tosa.tensor import tensor_type
from tosajit.passes.base import Compilation, Pass

_ELEMENTS = ("f32", "i32", "i64")
_PASS_OVERHEAD = 64  # what starting and ending a pass over a row costs, in elements
_TOP_K_OVERHEAD = 1024  # the same for the kernel


@dataclass(frozen=True)
class FindIdioms(Pass):
    """Give a kernel of its own to what TOSA spells in many ops: a top k, a running sum, a scatter that adds, an ELU."""

    takes = ("tosa",)

    def run(self, compilation: Compilation) -> None:
        if not compilation.options.opt_level:
            return
        for function in functions(compilation.module).values():
            found = [_replace(op, guess) for op in reversed(list(walk(function))) for guess in _guesses(op)]
            if any(found):
                erase_unused(body(function))


@dataclass(frozen=True)
class _Guess:
    name: str
    """Of the `tosa.custom`."""
    spell: Callable[..., Tensor]
    arguments: Sequence[ir.Type]


def _kind(op: ir.Operation) -> str:
    """The standard op's name, which on `i64` is an attribute."""
    is_custom = op.name == "tosa.custom"
    return str(from_attribute(op.attributes["operator_name"])) if is_custom else op.name.removeprefix("tosa.")


def _made_by(kind: str, value: ir.Value) -> ir.Operation | None:
    op = None if isinstance(value, ir.BlockArgument) else value.owner.operation
    return op if op and _kind(op) == kind and len(op.operands) else None


def _shape(value: ir.Value) -> Shape:
    """Empty for what no idiom takes."""
    tensor = value.type
    is_static = isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape
    return tuple(tensor.shape) if is_static and str(tensor.element_type) in _ELEMENTS and all(tensor.shape) else ()


def _guesses(op: ir.Operation) -> list[_Guess]:
    """The idioms whose result may be the op's last."""
    match _kind(op), list(op.operands):
        case "select", [_, below, _] if (less := _made_by("sub", below)) and _made_by("exp", less.operands[0]):
            return [_Guess("elu", idioms.elu, [below.type])] if _shape(below) else []
        case "add", [x, moved] if len(_shape(x)) == 3 and (padding := _made_by("pad", moved)):
            kept = _shape(padding.operands[0])
            is_last_step = len(kept) == 3 and 2 * kept[1] <= _shape(x)[1]
            return [_Guess("running_sum", idioms.running_sum, [x.type])] if is_last_step else []
        case "while_loop", [_, indices, updates, values] if len(_shape(values)) == len(_shape(updates)) == 3:
            arguments = [values.type, tensor_type((1, _shape(updates)[1]), "i32"), updates.type]
            return [_Guess("scatter_add", idioms.scatter_add, arguments)] if indices.type == arguments[1] else []
        case "while_loop", _:
            return _top_k(op, op)
        case "slice", [sorted_, *_] if loop := _made_by("while_loop", sorted_):
            return _top_k(op, loop)
    return []


def _top_k(op: ir.Operation, loop: ir.Operation) -> list[_Guess]:
    """A few passes over short rows are quick as they are."""
    if len(loop.operands) < 2 or not len(op.results):
        return []
    keys = padding.operands[0] if (padding := _made_by("pad", loop.operands[1])) else loop.operands[1]
    match _shape(keys), _shape(op.results[-1]):
        case (_, length), (_, count) if count <= length and count * (length + _PASS_OVERHEAD) > _TOP_K_OVERHEAD:
            return [_Guess("top_k", partial(idioms.top_k, count=count), [keys.type])]
    return []


def _replace(op: ir.Operation, guess: _Guess) -> bool:
    result = op.results[-1]
    draft = ir.Module.create()
    with ir.InsertionPoint(draft.body):
        block = body(create_function("idiom", guess.arguments))
    try:
        with ir.InsertionPoint(block):
            spelt = guess.spell(*map(tosa.wrap, block.arguments))
    except UnsupportedError:
        return False
    pairs: dict[ir.Value, ir.Value] = {}
    if spelt.value is None or not _same(spelt.value, result, pairs):
        return False
    with ir.InsertionPoint(op), op.location:
        operands = [tosa.wrap(pairs[argument]) for argument in block.arguments]
        (custom,) = tosa.custom(guess.name, operands, [(spelt.shape, spelt.element)])
    result.replace_all_uses_with(custom.use())
    return True


def _same(spelt: ir.Value, found: ir.Value, pairs: dict[ir.Value, ir.Value]) -> bool:
    """Whether they are computed alike. `pairs` gains what each spelt value stands for: an argument, for anything."""
    if spelt in pairs:
        return bool(pairs[spelt] == found)
    pairs[spelt] = found
    if spelt.type != found.type or isinstance(spelt, ir.BlockArgument):
        return bool(spelt.type == found.type)
    if isinstance(found, ir.BlockArgument) or spelt.result_number != found.result_number:
        return False
    return _same_op(spelt.owner.operation, found.owner.operation, pairs)


def _same_op(spelt: ir.Operation, found: ir.Operation, pairs: dict[ir.Value, ir.Value]) -> bool:
    if _outline(spelt) != _outline(found):
        return False
    for region in range(len(spelt.regions)):
        blocks = body(spelt, region), body(found, region)
        pairs |= zip(blocks[0].arguments, blocks[1].arguments, strict=True)
        ends = [operations(block)[-1] for block in blocks]
        if not _same_op(ends[0], ends[1], pairs):
            return False
    return all(_same(a, b, pairs) for a, b in zip(spelt.operands, found.operands, strict=True))


def _outline(op: ir.Operation) -> tuple[object, ...]:
    blocks = [[len(block.arguments) for block in region.blocks] for region in op.regions]
    return op.name, {name: op.attributes[name] for name in op.attributes}, len(op.operands), blocks
