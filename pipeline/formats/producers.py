"""Bringing another producer's IR to plain TOSA 1.0 with static shapes. Arm's converter for TFLite needs each step."""

from typing import Any

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import from_attribute, to_attribute
from tosajit.dialects.errors import InputError, ModelError, UnsupportedError, require
from tosajit.dialects.limits import limits
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, describe, entry_function, is_unused, operations, run_upstream, walk
from tosajit.dialects.signature import Signature

from ..options import InputShapes
from .legibility import require_legible

_UNSIGNED = {"ui8": "uint8", "ui16": "uint16"}
_BLIND_TO_SIGN = (
    "func.return", "tosa.concat", "tosa.gather", "tosa.identity", "tosa.reshape", "tosa.reverse", "tosa.slice",
    "tosa.tile", "tosa.transpose",
    "tosa.rescale",  # whose attributes state the signs
)  # fmt: skip


def adopt(module: ir.Module, input_shapes: InputShapes) -> None:
    """For any module that was just parsed. MLIR may abort here, so for a file this runs in the probe first."""
    attributes = module.operation.attributes
    if "tfl.metadata" in attributes:  # binary strings, which Python cannot read
        del attributes["tfl.metadata"]
    require_legible(module)
    if "tosajit.stage" in attributes:
        if input_shapes:
            raise InputError("input_shapes: expected a TFLite model, found IR, whose shapes are fixed")
        return
    with module.context, ir.Location.unknown():
        function = entry_function(module)
        _remove_leftovers(function)
        _take_names(function)
        _widen_constants(function)
        _make_signless(function)
        _narrow_indices(function)
        if _fix_inputs(function, input_shapes) or not all(map(_is_static, _values(function))):
            _infer_shapes(module, function)
        _state_sizes(function)
        _retype(function)


def _remove_leftovers(function: ir.Operation) -> None:
    """An absent operand leaves an op that nothing reads. Any other is one that the converter could not lower."""
    for op in list(walk(function)):
        if op.name == "tfl.no_value" and is_unused(op):
            op.erase()
    names = {op.name for op in walk(function) if op.name.startswith(("tfl.", "tf.", "stablehlo.", "vhlo."))}
    if left := ", ".join(sorted(names - {"tfl.no_value"}) or names):
        raise UnsupportedError(f"expected TOSA, found {left}, which was not converted: compile the .tflite file itself")


def _take_names(function: ir.Operation) -> None:
    """TensorFlow's names for the inputs and outputs, and for the signature."""
    match _attribute(function, "tf.entry_function"):
        case {"inputs": str(inputs), "outputs": str(outputs)}:
            for key, names, count in zip(("arg_attrs", "res_attrs"), (inputs, outputs), _counts(function), strict=True):
                if len(each := names.split(",")) == count:
                    _annotate(function, key, [{"tosajit.name": name} for name in each])
    match _attribute(function, "tf_saved_model.exported_names"):
        case [str(key)]:
            boundary.set_signatures(function, [Signature(key, *map(_paths, _port_attributes(function)))])


def _paths(ports: list[dict[str, Any]]) -> tuple[tuple[str, int], ...]:
    paths = [port.get("tf_saved_model.index_path") for port in ports]
    return tuple((str(path[0]), i) for i, path in enumerate(paths) if isinstance(path, list) and path)


def _widen_constants(function: ir.Operation) -> None:
    """Weights that are stored as f16 and cast to f32 become constants of f32."""
    for op in [op for op in walk(function) if op.name == "tosa.cast" and _element(op.result) == "f32"]:
        source = op.operands[0].owner
        if not isinstance(source, ir.Block) and source.name == "tosa.const" and _element(source.result) == "f16":
            values = from_attribute(source.attributes["values"]).astype(np.float32)
            with ir.InsertionPoint(op), source.location:
                op.result.replace_all_uses_with(create("tosa.const", (), [op.result.type], values=values).result)
            op.erase()
            if is_unused(source):
                source.erase()


def _make_signless(function: ir.Operation) -> None:
    """TOSA has no unsigned types. The bits stay, and the boundary says how a caller reads them."""
    if not (unsigned := [value for value in _values(function) if _element(value) in _UNSIGNED]):
        return
    for op in walk(function):
        if op.name not in _BLIND_TO_SIGN:
            found = _UNSIGNED.keys() & map(_element, (*op.operands, *op.results))
            require(not found, f"{layer_of(op) or op.name}: {op.name} of {', '.join(found)} is not TOSA 1.0")
    for key, values in (("arg_attrs", body(function).arguments), ("res_attrs", _returned(function))):
        _annotate(function, key, [{"tosajit.dtype": _UNSIGNED.get(_element(value))} for value in values])
    for value in unsigned:
        signless = ir.IntegerType.get_signless(value.type.element_type.width)
        value.set_type(ir.RankedTensorType.get(value.type.shape, signless))


def _narrow_indices(function: ir.Operation) -> None:
    """ARGMAX gives i32. Where its result is returned as i64, the boundary widens it."""
    returned = _returned(function)
    indices = [op.result for op in walk(function) if op.name == "tosa.argmax" and _element(op.result) == "i64"]
    if indices := [value for value in indices if all(use.owner.name == "func.return" for use in value.uses)]:
        _annotate(function, "res_attrs", [{"tosajit.dtype": "int64"} if v in indices else {} for v in returned])
    for value in indices:
        value.set_type(ir.RankedTensorType.get(value.type.shape, ir.IntegerType.get_signless(32)))


def _fix_inputs(function: ir.Operation, input_shapes: InputShapes) -> bool:
    """Give each open size its value, by default 1. Returns whether there was any."""
    names = boundary.names(function)[0]
    positions: dict[str | int, int] = {name: i for s in boundary.signatures(function) for name, i in s.inputs}
    positions |= {key: i for i, name in enumerate(names) for key in (name, i)}
    if unknown := [key for key in input_shapes if key not in positions]:
        raise InputError(f"input_shapes: expected a position or one of the names {names}, found {unknown[0]!r}")
    given = {positions[key]: list(shape) for key, shape in input_shapes.items()}
    was_open = not all(map(_is_static, body(function).arguments))
    for position, argument in enumerate(body(function).arguments):
        if isinstance(argument.type, ir.RankedTensorType):
            stated = [max(size, -1) for size in argument.type.shape]
            shape = given.get(position, list(map(abs, stated)))
            if len(shape) != len(stated) or not all(
                a == b >= 0 or a < 0 < b for a, b in zip(stated, shape, strict=True)
            ):
                raise InputError(f"input '{names[position]}': expected a shape that fits {stated}, found {shape}")
            limits.check("tensor_bytes", max(shape, default=0), f"the size of '{names[position]}'")
            argument.set_type(ir.RankedTensorType.get(shape, argument.type.element_type))
    return was_open


def _infer_shapes(module: ir.Module, function: ir.Operation) -> None:
    """Upstream's pass keeps the function's type, by casting the results back to it."""
    _retype(function)
    try:
        run_upstream(module.operation, "func.func(tosa-infer-shapes)")
    except ir.MLIRError as error:
        raise ModelError(f"the shapes of the inputs do not fit: {describe(error)}") from None
    for op in [op for op in walk(function) if op.name == "tensor.cast"]:
        op.result.replace_all_uses_with(op.operands[0])
        op.erase()


def _state_sizes(function: ir.Operation) -> None:
    """In the last operand of a RESHAPE or a SLICE, -1 stands for the size that remains."""
    for op in [op for op in walk(function) if op.name in ("tosa.reshape", "tosa.slice") and _is_static(op.result)]:
        last = len(op.operands) - 1
        sizes = op.operands[last].owner
        if isinstance(sizes, ir.Block) or sizes.name != "tosa.const_shape":
            continue
        if -1 in from_attribute(sizes.attributes["values"]):
            shape = op.result.type.shape
            stated = sizes.clone(ir.InsertionPoint(op))
            stated.attributes["values"] = ir.Attribute.parse(f"dense<{shape}> : tensor<{len(shape)}xindex>")
            op.operands[last] = stated.result
            if is_unused(sizes):
                sizes.erase()


def _retype(function: ir.Operation) -> None:
    types = ([value.type for value in side] for side in (body(function).arguments, _returned(function)))
    function.attributes["function_type"] = to_attribute(ir.FunctionType.get(*types))


def _annotate(function: ir.Operation, key: str, added: list[dict[str, Any]]) -> None:
    """Add attributes to each argument or each result, where it lacks them."""
    present = function.attributes[key] if key in function.attributes else [()] * len(added)
    merged = [new | {each.name: each.attr for each in old} for new, old in zip(added, present, strict=True)]
    function.attributes[key] = to_attribute(merged)


def _attribute(function: ir.Operation, name: str) -> Any:
    return from_attribute(function.attributes[name]) if name in function.attributes else None


def _port_attributes(function: ir.Operation) -> list[list[dict[str, Any]]]:
    return [_attribute(function, key) or [] for key in ("arg_attrs", "res_attrs")]


def _counts(function: ir.Operation) -> tuple[int, int]:
    return len(body(function).arguments), len(_returned(function))


def _returned(function: ir.Operation) -> list[ir.Value]:
    return list(operations(body(function))[-1].operands)


def _values(function: ir.Operation) -> list[ir.Value]:
    return [*body(function).arguments, *(result for op in walk(function) for result in op.results)]


def _element(value: ir.Value) -> str:
    return str(value.type.element_type) if isinstance(value.type, ir.RankedTensorType) else ""


def _is_static(value: ir.Value) -> bool:
    return not isinstance(value.type, ir.RankedTensorType | ir.UnrankedTensorType) or value.type.has_static_shape
