"""A node's options as a dictionary, read and written by reflection on the schema's generated classes."""

import inspect
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
import tflite as schema

from tosajit.dialects.errors import InputError, ModelError

from ..fields import array
from . import newer
from .records import Node
from .tables import child


@cache
def enumerators(enumeration: type) -> dict[int, str]:
    """The names in one of the schema's enumerations, by value."""
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int)}


# The generated classes do not say which fields are enumerations.
_ENUMERATIONS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    **dict.fromkeys(
        ("output_type", "out_type", "idx_out_type", "in_data_type", "out_data_type", "quantized_bias_type"),
        schema.TensorType,
    ),
}

# Any other operator's table has the operator's name.
_SHARED_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "Reducer"),
    **dict.fromkeys(("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"), "Random"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


_CASE = "StablehloCaseOptions"
_UNIONS = {
    "BuiltinOptions": enumerators(schema.BuiltinOptions),
    "BuiltinOptions2": enumerators(schema.BuiltinOptions2) | {newer.CASE_OPTIONS: _CASE},
}
_TABLES = {name.lower(): (union, kind, name) for union, names in _UNIONS.items() for kind, name in names.items()}


@dataclass(frozen=True)
class Field:
    name: str
    method: str | None
    """The generated one that reads it. None if it is newer than the schema."""
    slot: int
    dtype: np.dtype | None
    """None for text."""
    is_list: bool

    @property
    def names(self) -> dict[int, str]:
        """Of an enumeration's values."""
        return enumerators(_ENUMERATIONS[self.name]) if self.name in _ENUMERATIONS and not self.is_list else {}


def _table_of(operator: str, code: object = None) -> tuple[str, int, str]:
    """Its union, its number there and its name. The number is 0 for an operator without options."""
    if operator == "UNKNOWN" and code == newer.CASE_OPERATOR:
        operator = "STABLEHLO_CASE"
    return _TABLES.get(f"{_SHARED_TABLES.get(operator, operator.replace('_', ''))}Options".lower(), ("", 0, ""))


@cache
def _fields(table: str) -> dict[str, Field]:
    """The generated methods tell a field's type by the flags that they name, and its slot by their first number."""
    members = vars(getattr(schema, table)) if hasattr(schema, table) else {}
    methods = {name: member.__code__ for name, member in members.items() if inspect.isfunction(member)}
    found = {}
    for method, code in methods.items():
        is_length = method.endswith("Length") and f"{method.removesuffix('Length')}IsNone" in methods
        if code.co_argcount == 1 and not method.endswith("IsNone") and not is_length:
            name = re.sub(r"(?<!^)(?=[A-Z])", "_", method.removesuffix("AsNumpy")).lower()
            flags = [each for each in code.co_names if each.endswith("Flags") and each != "UOffsetTFlags"]
            dtype = np.dtype(flags[0].removesuffix("Flags").lower()) if flags else None
            offset = next(constant for constant in code.co_consts if isinstance(constant, int))
            found[name] = Field(name, method, offset // 2 - 2, dtype, method.endswith("AsNumpy"))
    return found | {name: Field(name, None, *place, True) for name, place in newer.LISTS.get(table, {}).items()}


def fields_of(node: Node) -> dict[str, Field]:
    """The options that a node can have. `code` is none of them."""
    if node.operator == "CUSTOM":
        return {"custom_options": Field("custom_options", None, 0, np.dtype("uint8"), True)}
    return _fields(_table_of(node.operator, node.options.get("code"))[2])


def read_options(node: schema.Operator, operator: str, code: int) -> dict[str, Any]:
    """As in LiteRT, the table of another operator counts as none."""
    union, kind, table = _table_of(operator, code)
    stored = getattr(node, union)() if kind and getattr(node, f"{union}Type")() == kind else None
    return {} if stored is None else _read_table(table, stored)


def has_unread_options(node: schema.Operator, operator: str, code: int) -> bool:
    """Whether it has any that are newer than all that we know."""
    union, kind, table = _table_of(operator, code)
    if not kind:
        tables = (node.BuiltinOptions(), node.BuiltinOptions2()) if operator == "UNKNOWN" else ()
        return any(newer.has_fields_from(stored, 0) for stored in tables if stored is not None)
    stored = getattr(node, union)() if getattr(node, f"{union}Type")() == kind else None
    known = max((field.slot + 1 for field in _fields(table).values()), default=0)
    return stored is not None and newer.has_fields_from(stored, known)


def _read_table(table: str, stored: flatbuffers.table.Table) -> dict[str, Any]:
    return {name: _read(table, field, stored) for name, field in _fields(table).items()}


def _read(table: str, field: Field, stored: flatbuffers.table.Table) -> Any:
    if field.dtype is not None and field.is_list:
        values = array(stored, field.slot, field.dtype)
        return None if values is None else np.array(values)
    options = getattr(schema, table)()
    options.Init(stored.Bytes, stored.Pos)
    value = getattr(options, str(field.method))()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if names := field.names:
        if value not in names:
            raise ModelError(
                f"expected the option {field.name} to be one of {', '.join(names.values())}, found {value}"
            )
        return names[value]
    return value


@cache
def default_options(operator: str) -> Mapping[str, Any]:
    """The schema's, which an empty table gives."""
    empty = flatbuffers.table.Table(bytes([4, 0, 4, 0, 4, 0, 0, 0]), 4)
    return _read_table(_table_of(operator)[2], empty)


def checked_options(node: Node, options: Mapping[str, Any]) -> dict[str, Any]:
    """Some options for a node, as the reader would give them."""
    fields = fields_of(node)
    if unknown := [name for name in options if name not in fields]:
        expected = f"one of the options {', '.join(fields)}" if fields else "no options"
        raise InputError(f"{node}: expected {expected}, found {unknown[0]!r}")
    return {name: _checked(node, fields[name], value) for name, value in options.items()}


def _checked(node: Node, field: Field, value: Any) -> Any:
    if value is None and (field.is_list or field.dtype is None):
        return None
    if field.dtype is None or field.names:
        expected = f"one of {', '.join(field.names.values())}" if field.names else "text"
        if isinstance(value, str) and (not field.names or value in field.names.values()):
            return value
    elif field.is_list:
        expected = f"a list of {field.dtype}"
        if isinstance(value, np.ndarray) and value.dtype.name == field.dtype.name.removeprefix("u"):
            return value.ravel().astype(field.dtype)  # IR holds them signless
        items = value.tolist() if isinstance(value, np.ndarray) else value
        if isinstance(items, list | tuple | bytes | bytearray) and all(_fits(item, field.dtype) for item in items):
            return np.array(list(items), field.dtype)
    else:
        expected = f"of type {field.dtype}"
        if _fits(value, field.dtype):
            return field.dtype.type(value).item()
    raise InputError(f"{node}: expected the option {field.name} to be {expected}, found {value!r:.200}")


def _fits(value: Any, dtype: np.dtype) -> bool:
    if dtype.kind == "f":
        return isinstance(value, numbers.Real) and not float(np.finfo(dtype).max) < abs(float(value)) < np.inf
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return isinstance(value, numbers.Integral | np.bool_) and low <= int(value) <= high


def write_options(builder: flatbuffers.Builder, node: Node) -> dict[str, Any]:
    """The fields of the node's `Operator`. Where a file had no table it gets none, which LiteRT takes as all zeros."""
    given = {name: value for name, value in node.options.items() if name != "code" or node.code == node.operator}
    options = {name: value for name, value in checked_options(node, given).items() if value is not None}
    if node.operator == "CUSTOM":
        return {"CustomOptions": options.get("custom_options")}
    union, kind, table = _table_of(node.operator, node.options.get("code"))
    fields = _fields(table)
    if not kind or (fields and not given):
        return {}
    values = {
        name: getattr(_ENUMERATIONS[name], value) if fields[name].names else child(builder, value)
        for name, value in options.items()
    }
    builder.StartObject(newer.MOST_SLOTS)
    for name, value in values.items():
        if method := fields[name].method:
            getattr(schema, f"{table}Add{method.removesuffix('AsNumpy')}")(builder, value)
        else:
            builder.PrependUOffsetTRelativeSlot(fields[name].slot, value, 0)
    return {f"{union}Type": kind, union: builder.EndObject()}
