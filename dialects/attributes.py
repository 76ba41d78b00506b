"""Python values to MLIR attributes and back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from mlir import ir

from .arrays import EqualArrays
from .errors import UnsupportedError
from .memo import remembered

NUMPY_TYPES: dict[str, np.dtype] = {
    element: np.dtype(name)
    for element, name in {
        "i1": "bool", "i4": "int8", "i8": "int8", "i16": "int16", "i32": "int32", "i48": "int64", "i64": "int64",
        "f16": "float16", "f32": "float32", "f64": "float64", "index": "int64",
    }.items()
}  # fmt: skip
"""The array type that holds each MLIR element type."""


def element_of(dtype: np.dtype) -> str:
    """The signless MLIR element type with the bits of `dtype`, or of each part of a complex one."""
    if dtype.kind == "c":
        return f"f{4 * dtype.itemsize}"
    return "i1" if dtype.kind == "b" else f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def element_type(element: str) -> ir.Type:
    if element == "f32":
        return ir.F32Type.get()
    if element[0] == "i" and element[1:].isdigit():
        return ir.IntegerType.get_signless(int(element[1:]))
    return ir.Type.parse(element)


class _Loans:
    """The arrays behind resource attributes, which Python cannot read back from MLIR."""

    def __init__(self) -> None:
        self.arrays: dict[ir.Attribute, np.ndarray] = {}
        self._equal = EqualArrays[ir.Attribute]()

    def attribute(self, flat: np.ndarray, tensor: ir.Type) -> ir.Attribute:
        """Equal arrays give one attribute, as they do when copied."""

        def borrowed() -> ir.Attribute:
            name = f"borrowed_{len(self.arrays)}"
            attribute = ir.DenseResourceElementsAttr.get_from_buffer(flat.view(np.uint8), name, tensor)
            self.arrays[attribute] = flat
            return attribute

        return self._equal.value(tensor, flat, borrowed)


_loans: ContextVar[_Loans | None] = ContextVar("loans", default=None)
_WORTH_BORROWING = 1 << 14


@contextmanager
def borrowing() -> Iterator[None]:
    """Inside, `dense` refers to a large array and does not copy it: MLIR keeps each copy until its context dies.

    Such attributes can be read only inside.
    """
    token = _loans.set(_Loans())
    try:
        yield
    finally:
        _loans.reset(token)


def dense(array: np.ndarray, element: str | None = None) -> ir.Attribute:
    """`array` as a dense attribute."""
    element = element or element_of(array.dtype)
    tensor = ir.RankedTensorType.get(array.shape, element_type(element))
    flat = np.ascontiguousarray(array).reshape(-1)
    if not flat.size:
        return ir.Attribute.parse(f"dense<> : {tensor}")
    if element == "i1":  # the bindings pack booleans themselves, but only from an array of the right shape
        return ir.DenseElementsAttr.get(flat.reshape(array.shape))
    if element == "i48":
        flat = np.ascontiguousarray(flat.view(np.uint8).reshape(-1, 8)[:, :6])
    elif (loans := _loans.get()) and _is_worth_borrowing(flat, element):
        return loans.attribute(flat, tensor)
    return ir.DenseElementsAttr.get(flat, type=tensor)


def _is_worth_borrowing(flat: np.ndarray, element: str) -> bool:
    """MLIR's verifiers read shapes, and cannot read a resource."""
    return flat.nbytes >= _WORTH_BORROWING and element != "index" and not _is_splat(flat)


def _is_splat(flat: np.ndarray) -> bool:
    bits = flat.view(f"u{flat.itemsize}")
    return all((part == bits[0]).all() for part in (bits[:256], bits))


def _borrowed(attribute: ir.Attribute) -> np.ndarray | None:
    loans = _loans.get()
    return loans.arrays.get(attribute) if loans else None


def array_of(attribute: ir.Attribute) -> np.ndarray:
    """The values of a dense attribute: a read-only view where the bindings offer one."""
    if not isinstance(attribute, ir.DenseElementsAttr):
        if (flat := _borrowed(attribute)) is not None:
            return flat.view(NUMPY_TYPES[str(attribute.type.element_type)]).reshape(attribute.type.shape)
        raise UnsupportedError(f"expected a constant with its values written out, found {str(attribute)[:60]}")
    tensor = ir.ShapedType(attribute.type)
    element = str(tensor.element_type)
    shape = tuple(tensor.shape)
    if element not in NUMPY_TYPES:
        raise UnsupportedError(f"constants of type {element} are not supported")
    if 0 in shape:
        return np.empty(shape, NUMPY_TYPES[element])
    if element in ("i4", "i48") or (element == "i1" and attribute.is_splat):
        return _parse_printed(str(attribute), element, shape)
    return np.asarray(attribute).reshape(shape)


def _parse_printed(text: str, element: str, shape: tuple[int, ...]) -> np.ndarray:
    """The bindings cannot read odd widths, and misread a boolean splat, so take those from the printed form."""
    body = text[len("dense<") : text.index(">")]
    if hexadecimal := re.fullmatch(r'"0x(\w*)"', body):
        bits = int(element[1:])
        raw = np.frombuffer(bytes.fromhex(hexadecimal[1]), np.uint8).reshape(-1, -(-bits // 8))
        padded = np.pad(raw, ((0, 0), (0, 8 - raw.shape[1])))
        values = (padded.view(np.int64) << (64 - bits) >> (64 - bits)).reshape(shape)
    else:
        values = np.array(json.loads(body))
    return np.broadcast_to(values.astype(NUMPY_TYPES[element]), shape)


def to_attribute(value: Any) -> ir.Attribute:
    """A tuple becomes `array<i64>`, a list an array of attributes, and a mapping a dictionary without its Nones."""
    match value:
        case tuple():
            return ir.DenseI64ArrayAttr.get(list(map(int, value)))
        case ir.Attribute():
            return value
        case ir.Type():
            return ir.TypeAttr.get(value)
        case bool() | np.bool_():
            return ir.BoolAttr.get(bool(value))
        case int() | np.integer():
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), int(value))
        case float() | np.floating():
            return ir.FloatAttr.get(ir.F64Type.get(), float(value))
        case str():
            return ir.StringAttr.get(value)
        case np.ndarray():
            return dense(value)
        case list():
            return ir.ArrayAttr.get([to_attribute(item) for item in value])
        case Mapping():
            return ir.DictAttr.get(to_attributes(value))
    raise TypeError(f"no attribute holds a {type(value).__name__}")


def to_attributes(values: Mapping[str, Any]) -> dict[str, ir.Attribute]:
    return {name: to_attribute(value) for name, value in values.items() if value is not None}


def from_attribute(attribute: ir.Attribute) -> Any:
    """The inverse of `to_attribute`. An enumerator such as `#tosa.resize_mode<BILINEAR>` gives its name."""
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.StringAttr() | ir.TypeAttr():
            return attribute.value
        case ir.DenseI64ArrayAttr() | ir.DenseI32ArrayAttr():
            return tuple(attribute)
        case ir.DenseElementsAttr() | ir.DenseResourceElementsAttr():
            return array_of(attribute)
        case ir.ArrayAttr():
            return [from_attribute(item) for item in attribute]
        case ir.DictAttr():
            return {attribute[i].name: from_attribute(attribute[i].attr) for i in range(len(attribute))}
    if _borrowed(attribute) is not None:  # the bindings give a resource as a plain attribute
        return array_of(attribute)
    return _enumerator(attribute)


@remembered
def _enumerator(attribute: ir.Attribute) -> str | ir.Attribute:
    enumerator = re.fullmatch(r"#[\w.]+<(\w+)>", str(attribute))
    return enumerator[1] if enumerator else attribute


def attributes_of(op: ir.Operation | ir.OpView) -> dict[str, Any]:
    return {name: from_attribute(attribute) for name, attribute in op.attributes.items()}
