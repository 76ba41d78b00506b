"""A custom operator's options, which most store as a FlexBuffers map."""

import struct
from typing import Any, TypeVar

import numpy as np
from flatbuffers import flexbuffers

from tosajit.dialects.errors import UnsupportedError, require

from .node import Node

T = TypeVar("T", bool, int, float, str, list[int])

_LONGEST_LIST = 16


def custom_option(node: Node, name: str, default: T, among: str = "custom_options") -> T:
    """One entry, converted to the default's type. Only that entry is read: a damaged map may be cyclic or endless."""
    raw = node.option(among, np.empty(0, np.uint8)).tobytes()
    try:
        entry = flexbuffers.GetRoot(raw).AsMap[name]
        value: T = default if entry.IsNull else _read(entry, type(default))
    except KeyError:
        return default
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise UnsupportedError(
            f"expected a FlexBuffers map with {type(default).__name__} for {name} in {among}"
        ) from None
    return value


def _read(entry: flexbuffers.Ref, kind: type) -> Any:
    if kind is list:
        vector = entry.AsTypedVector if entry.IsTypedVector else entry.AsVector
        require(len(vector) <= _LONGEST_LIST, f"expected a short list among the options, found {len(vector)} values")
        return [_read(vector[i], int) for i in range(len(vector))]
    if not (entry.IsString if kind is str else entry.IsNumeric or entry.IsBool):
        raise TypeError
    return kind(entry.Value)
