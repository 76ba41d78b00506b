"""Dataclasses to and from plain values, checked against their annotations. This loads without MLIR.

The plain values are those of MLIR attributes, of a dictionary that a user wrote, or of options as text.
"""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

T = TypeVar("T")

_EXPECTED = {int: "an integer", bool: "true or false", float: "a number", str: "text"}


class RecordError(ValueError):
    """Says what was expected and what was found. The caller adds where."""


class Word(str):
    """A value in options that are text, such as `4,16` or `false`. Its field's type says how to read it."""


def encode(value: Any) -> Any:
    """Dictionaries, lists, strings and numbers. A field at its default is left out."""
    if is_dataclass(value):
        stated = [field.name for field in fields(value) if getattr(value, field.name) != field.default]
        return {name: encode(getattr(value, name)) for name in stated}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    return str(value) if isinstance(value, Enum | np.dtype) else value


def decode(kind: type[T], stated: Any) -> T:
    """The record with these fields. A hyphen in a name stands for an underscore."""
    if not isinstance(stated, Mapping):
        raise RecordError(f"expected a dictionary, found {stated!r}")
    types = _field_types(kind)  # type: ignore[arg-type]
    values = {}
    for key, value in stated.items():
        if (name := str(key).replace("-", "_")) not in types:
            raise RecordError(f"expected {f'one of {_listed(types)}' if types else 'no options'}, found {key!r}")
        try:
            values[name] = _convert(types[name], value)
        except RecordError as error:
            raise RecordError(f"{key}: {error}") from None
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name not in values and field.default is MISSING:
            raise RecordError(f"expected {field.name}, found it missing")
    return kind(**values)


def split_options(text: str) -> tuple[str, dict[str, Word]]:
    """The name and the options in MLIR's syntax, `name{key=value flag}`."""
    if not (match := re.fullmatch(r"\s*([^{}]*?)\s*(?:\{([^{}]*)\})?\s*", text)):
        raise RecordError(f"expected name{{key=value key=value}}, found {text!r}")
    pairs = (word.partition("=") for word in (match[2] or "").split())
    return match[1], {key: Word(value if equals else "true") for key, equals, value in pairs}


@cache
def _field_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _listed(names: Any) -> str:
    return ", ".join(map(str, names))


def _convert(kind: Any, value: Any) -> Any:
    if isinstance(kind, UnionType):  # X | None
        (present,) = (option for option in get_args(kind) if option is not NoneType)
        return None if value is None else _convert(present, value)
    if get_origin(kind) is tuple:
        return _convert_items(get_args(kind), value)
    if isinstance(kind, type) and is_dataclass(kind):
        return decode(kind, value)
    with suppress(TypeError, ValueError, KeyError):
        return _convert_scalar(kind, value)
    expected = f"one of {_listed(kind)}" if issubclass(kind, Enum) else _EXPECTED.get(kind, f"a {kind.__name__}")
    raise RecordError(f"expected {expected}, found {value!r}")


def _convert_items(kinds: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
    items = list(map(Word, value.split(","))) if isinstance(value, Word) else value
    any_number = kinds[-1] is Ellipsis
    if not isinstance(items, list | tuple) or not (any_number or len(items) == len(kinds)):
        raise RecordError(f"expected {'a list of' if any_number else len(kinds)} values, found {value!r}")
    return tuple(_convert(kinds[0 if any_number else i], item) for i, item in enumerate(items))


def _convert_scalar(kind: type, value: Any) -> Any:
    if isinstance(value, Word):
        return {"true": True, "false": False}[value] if kind is bool else kind(str(value))
    if kind is int and not isinstance(value, bool):
        return operator.index(value)
    if kind is not int and isinstance(value, kind if kind in _EXPECTED else str):
        return kind(value)
    raise TypeError
