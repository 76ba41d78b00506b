"""The pass `find-idioms`.

A glance at an op suggests an idiom and the types of its arguments. The idiom is then built afresh for those types, and
only if that gives the same ops, attributes and constants do they become one `tosa.custom`. So an edit inside an idiom
leaves ordinary TOSA, which computes what it says.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.attributes import array_of, from_attribute
from tosajit.dialects.elements import Element
from tosajit.dialects.errors import UnsupportedError
from tosajit.dialects.modules import body, create_function, erase_unused, functions, operations, walk
from tosajit.dialects.tosa import Shape, Tensor, idioms
from tosajit.dialects.tosa.tensor import tensor_type
from tosajit.passes.base import Compilation, Pass

_ELEMENTS = ("f32", "i32", "i64")
_BYTE_LOOK_UP = ("cast", "table", "cast", "sub")
_PASS_OVERHEAD = 64  # what starting and ending a pass over a row costs, in elements
_TOP_K_OVERHEAD = 1024  # the same for the kernel


@dataclass(frozen=True)
class FindIdioms(Pass):
    """Give a kernel of its own to what TOSA spells in many ops, such as a top k or a running sum."""

    takes = ("tosa",)

    def run(self, compilation: Compilation) -> None:
        if not compilation.options.opt_level:
            return
        for function in functions(compilation.module).values():
            found = [any(_replace(op, guess) for guess in _guesses(op)) for op in reversed(list(walk(function)))]
            if any(found):
                erase_unused(body(function))


@dataclass(frozen=True)
class _Guess:
    name: str
    """Of the `tosa.custom`."""
    spell: Callable[..., Tensor]
    arguments: Sequence[ir.Type]
    constants: int = 0
    """How many of the last arguments must be constants."""
    parameters: Sequence[Tensor] = ()
    """Further operands of the `tosa.custom`."""


def _kind(op: ir.Operation) -> str:
    """The standard op's name, which on `i64` is an attribute."""
    is_custom = op.name == "tosa.custom"
    return str(from_attribute(op.attributes["operator_name"])) if is_custom else op.name.removeprefix("tosa.")


def _made_by(kind: str, value: ir.Value) -> ir.Operation | None:
    op = None if isinstance(value, ir.BlockArgument) else value.owner.operation
    return op if op and _kind(op) == kind and (len(op.operands) or op.name == "tosa.const") else None


def _upstream(value: ir.Value, *kinds: str) -> list[ir.Operation]:
    """The ops that make the value, then that op's first operand, and so on. Empty unless they are of these kinds."""
    ops = []
    for kind in kinds:
        if not (op := _made_by(kind, value)):
            return []
        ops.append(op)
        value = op.operands[0]
    return ops


def _number(value: ir.Value) -> float:
    """The first element of a constant, or else NaN."""
    op = _made_by("const", value)
    if not op or op.name != "tosa.const" or not _shape(value):
        return math.nan
    return float(array_of(op.attributes["values"]).flat[0])


def _shape(value: ir.Value) -> Shape:
    """Empty for what no idiom takes."""
    tensor = value.type
    is_static = isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape
    return tuple(tensor.shape) if is_static and str(tensor.element_type) in _ELEMENTS and all(tensor.shape) else ()


def _guesses(op: ir.Operation) -> list[_Guess]:
    """The idioms whose result may be the op's last."""
    match _kind(op), list(op.operands):
        case "select", [_, below, _] if _upstream(below, "sub", "exp") and _shape(below):
            return [_Guess("elu", idioms.elu, [below.type])]
        case "select", [_, negated, _] if _upstream(negated, "negate", "floor", "add", "abs") and _shape(negated):
            return [_Guess("round", idioms.round_away, [negated.type])]
        case "select", [test, _, _] if ops := _upstream(test, "equal", "mul", "floor"):
            a, b = (each.operands[1] for each in ops[:2])
            guesses = [
                _Guess("divide", idioms.quotient, [a.type, b.type]),
                _Guess("sqrt", idioms.square_root, [a.type]),
            ]
            return guesses if _shape(a) and _shape(b) else []
        case "add", [_, correction] if ops := _upstream(correction, "mul", *["sub"] * 4):
            a, inverse = ops[-1].operands[0], _made_by("reciprocal", ops[0].operands[1])
            fits = inverse and _shape(a) and _shape(inverse.result)
            return [_Guess("divide", idioms.exact_quotient, [a.type, ops[0].operands[1].type])] if fits else []
        case "cast", [code] if ops := _upstream(code, "add", "add", "cast", "clamp", "add", "floor", "mul"):
            return _quantize(op, product=ops[-1], offset=ops[-3])
        case "add", [x, moved] if len(_shape(x)) == 3 and (padding := _made_by("pad", moved)):
            kept = _shape(padding.operands[0])
            is_last_step = len(kept) == 3 and 2 * kept[1] <= _shape(x)[1]
            return [_Guess("running_sum", idioms.running_sum, [x.type])] if is_last_step else []
        case "add", [_, _] if ops := _upstream(op.result, "add", *("add", "logical_left_shift") * 3, *_BYTE_LOOK_UP):
            arguments = [ops[-1].operands[0].type, *[tensor_type((256,), "i8")] * 4]
            return [_Guess("word_table", idioms.word_table, arguments, constants=4)] if _shape(op.result) else []
        case "reshape", _ if ops := _upstream(op.result, *("reshape", "add", "mul", "gather", "reshape") * 2):
            return _bilinear(op, ops[-1].operands[0])
        case "reshape", [sums, _] if product := _made_by("conv2d", sums):
            return _block_product(product)
        case "while_loop", [_, indices, updates, values] if len(_shape(values)) == len(_shape(updates)) == 3:
            arguments = [values.type, tensor_type((1, _shape(updates)[1]), "i32"), updates.type]
            return [
                _Guess(f"scatter_{name}", partial(idioms.scatter_in_order, combine), arguments)
                for name, combine in idioms.COMBINERS.items()
                if indices.type == arguments[1]
            ]
        case "while_loop", _:
            return _top_k(op, op)
        case "slice", [sorted_, *_] if loop := _made_by("while_loop", sorted_):
            return _top_k(op, loop)
    return []


def _quantize(op: ir.Operation, product: ir.Operation, offset: ir.Operation) -> list[_Guess]:
    """Neighbouring scales can have the same inverse, but not the same thresholds."""
    x, inverse = product.operands[0], _number(product.operands[1])
    above_lowest = _number(offset.operands[1])
    element = _shape(x) and str(ir.ShapedType(op.result.type).element_type)
    if element not in ("i8", "i16") or not 2**-126 < inverse < 2**126 or not 0 <= above_lowest < 1 << 16:
        return []
    zero_point = int(above_lowest) + Element(str(element)).bounds[0]
    nearest = np.float32(1 / inverse)
    guesses = []
    for scale in np.nextafter(nearest, np.array([nearest, 0, np.inf], np.float32)).tolist():
        spell = partial(idioms.quantize, scale=scale, zero_point=zero_point, element=str(element))
        parameters = [tosa.constant([scale], "f32"), tosa.constant([zero_point], "i32")]
        guesses.append(_Guess("quantize", spell, [x.type], parameters=parameters))
    return guesses


def _bilinear(op: ir.Operation, source: ir.Value) -> list[_Guess]:
    tables = [tensor_type((1, size), element) for size in _shape(op.result)[1:3] for element in ("i32", "f32") * 2]
    fits = len(_shape(source)) == len(_shape(op.result)) == 4 and str(source.type.element_type) == "f32"
    return [_Guess("bilinear", idioms.bilinear, [source.type, *tables], len(tables))] if fits else []


def _block_product(product: ir.Operation) -> list[_Guess]:
    pixels = _upstream(product.operands[0], "reshape", "cast")
    filters = _upstream(product.operands[1], "reshape", "mul", "cast")
    if not pixels or not filters:
        return []
    rows, blocks = _shape(pixels[1].result), _shape(filters[2].result)
    if len(rows) != 2 or len(blocks) != 3 or blocks[2] > idioms.LONGEST_BLOCK:
        return []
    arguments = [tensor_type(rows, "i8"), tensor_type(blocks, "i8"), tensor_type((*blocks[:2], 1), "f32")]
    return [_Guess("block_product", idioms.block_product, arguments, constants=2)]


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
    operands = [pairs[argument] for argument in block.arguments]
    if not all(_made_by("const", operand) for operand in operands[len(operands) - guess.constants :]):
        return False
    with ir.InsertionPoint(op), op.location:
        (custom,) = tosa.custom(
            guess.name, [*map(tosa.wrap, operands), *guess.parameters], [(spelt.shape, spelt.element)]
        )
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
