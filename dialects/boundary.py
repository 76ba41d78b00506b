"""The attributes by which a function describes its inputs, outputs and state. docs/reference.md specifies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from .attributes import NUMPY_TYPES, from_attribute, to_attribute
from .errors import ModelError, UnsupportedError
from .limits import limits
from .signature import Quantization, Signature, TensorInfo


@dataclass(frozen=True, eq=False)
class State:
    """A tensor that lives from call to call: an argument gives its value, and the result of that name the next."""

    name: str
    initial: np.ndarray


Port = TensorInfo | State
"""What one argument or result is."""

# The types that a caller may see in place of an element type: the same bits read otherwise, or a widened result.
_OUTSIDE = {"i8": ("uint8",), "i16": ("uint16", "float16"), "i32": ("uint32", "int64")}


def describe(function: ir.Operation, arguments: Sequence[Port], results: Sequence[Port]) -> None:
    function.attributes["arg_attrs"] = to_attribute([_encode(port, True) for port in arguments])
    function.attributes["res_attrs"] = to_attribute([_encode(port, False) for port in results])


def _encode(port: Port, is_argument: bool) -> dict[str, Any]:
    if isinstance(port, State):
        return {"tosajit.state": port.name, "tosajit.initial": port.initial if is_argument else None}
    q = port.quantization
    quantization = q and {"scales": list(q.scales), "zero_points": q.zero_points, "axis": q.axis}
    return {"tosajit.name": port.name, "tosajit.dtype": port.dtype.name, "tosajit.quantization": quantization}


def set_names(function: ir.Operation, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Name the arguments and results of a `tfl` function, whose types say the rest."""
    function.attributes["arg_attrs"] = to_attribute([{"tosajit.name": name} for name in inputs])
    function.attributes["res_attrs"] = to_attribute([{"tosajit.name": name} for name in outputs])


def names(function: ir.Operation) -> tuple[list[str], list[str]]:
    """The names of a function's arguments and of its results."""
    inputs, outputs = ([_name(*entry) for entry in _entries(function, side)] for side in ("input", "output"))
    return inputs, outputs


def ports(function: ir.Operation) -> tuple[list[Port], list[Port]]:
    """What each argument and each result of a TOSA function is. Without our attributes they get plain defaults."""
    signature = from_attribute(function.attributes["function_type"])
    arguments, results = (
        [_decode(*entry, tensor) for entry, tensor in zip(_entries(function, side), types, strict=True)]
        for side, types in (("input", signature.inputs), ("output", signature.results))
    )
    before, after = (
        sorted((port.name, str(tensor)) for port, tensor in zip(side, types, strict=True) if isinstance(port, State))
        for side, types in ((arguments, signature.inputs), (results, signature.results))
    )
    if before != after or len(dict(before)) != len(before):
        raise ModelError(f"expected one argument and one result for each state, found {before} and {after}")
    return arguments, results


def _entries(function: ir.Operation, side: str) -> list[tuple[str, dict[str, Any]]]:
    """A default name and the attributes of each argument or result."""
    signature = from_attribute(function.attributes["function_type"])
    key, count = ("arg_attrs", len(signature.inputs)) if side == "input" else ("res_attrs", len(signature.results))
    found = from_attribute(function.attributes[key]) if key in function.attributes else []
    return [(f"{side}_{i}", found[i] if i < len(found) else {}) for i in range(count)]


def _name(default: str, attributes: dict[str, Any]) -> str:
    return str(attributes.get("tosajit.name", attributes.get("tosa.tensor_name", default)))


def _decode(default: str, attributes: dict[str, Any], tensor: ir.Type) -> Port:
    name = _name(default, attributes)
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        raise UnsupportedError(f"'{name}': expected a tensor of static shape, found {tensor}")
    shape = tuple(tensor.shape)
    element = str(tensor.element_type)
    if element not in NUMPY_TYPES:
        raise UnsupportedError(f"'{name}': the element type {element} is not supported")
    dtype = NUMPY_TYPES[element]
    limits.check("rank", len(shape), f"the rank of '{name}'")
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape) * dtype.itemsize, f"the size of '{name}'")
    if "tosajit.state" in attributes:
        initial = attributes.get("tosajit.initial", np.broadcast_to(dtype.type(0), shape))
        if not isinstance(initial, np.ndarray) or (initial.shape, initial.dtype) != (shape, dtype):
            raise ModelError(f"state '{attributes['tosajit.state']}': expected first values of type {tensor}")
        distinct = initial[tuple(slice(None if stride else 1) for stride in initial.strides)]
        return State(str(attributes["tosajit.state"]), np.broadcast_to(np.array(distinct), shape))
    stated = str(attributes.get("tosajit.dtype", dtype.name))
    if stated == "complex64" and element == "f32" and shape[-1:] == (2,):
        return TensorInfo(name, shape[:-1], np.dtype(stated))
    if stated not in (dtype.name, *_OUTSIDE.get(element, ())) or (
        default.startswith("input") and np.dtype(stated).itemsize != dtype.itemsize
    ):
        raise ModelError(f"'{name}': a {tensor} cannot hold the stated type {stated}")
    match attributes.get("tosajit.quantization"):
        case None:
            quantization = None
        case {"scales": [float(), *_] as scales, "zero_points": (int(), *_) as zero_points, "axis": int(axis)}:
            quantization = Quantization(tuple(scales), tuple(zero_points), axis)
        case other:
            raise ModelError(f"'{name}': expected quantization with scales, zero_points and axis, found {other}")
    return TensorInfo(name, shape, np.dtype(stated), quantization)


def set_signatures(function: ir.Operation, signatures: Sequence[Signature]) -> None:
    if signatures:
        function.attributes["tosajit.signatures"] = to_attribute(
            [
                {"key": s.key, "inputs": [list(pair) for pair in s.inputs], "outputs": [list(p) for p in s.outputs]}
                for s in signatures
            ]
        )


def signatures(function: ir.Operation) -> list[Signature]:
    if "tosajit.signatures" not in function.attributes:
        return []
    entries = from_attribute(function.attributes["tosajit.signatures"])
    try:
        found = [
            Signature(str(s["key"]), *(tuple((str(n), int(i)) for n, i in s[side]) for side in ("inputs", "outputs")))
            for s in entries
        ]
    except (KeyError, TypeError, ValueError):
        raise ModelError(f"expected signatures with key, inputs and outputs, found {entries}") from None
    for side in ("input", "output"):
        count = sum("tosajit.state" not in attributes for _, attributes in _entries(function, side))
        if outside := [i for s in found for _, i in getattr(s, f"{side}s") if not 0 <= i < count]:
            raise ModelError(f"expected a signature to name one of the {count} {side}s, found position {outside[0]}")
    return found
