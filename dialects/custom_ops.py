"""Operators that a user defines, and what their functions are told of a node. This loads without MLIR."""

import inspect
import json
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from typing import Any

from .errors import ModelError
from .names import node_of
from .records import decode, encode
from .signature import TensorInfo

Function = Callable[..., Any]

CALLBACK = "callback"
"""The `tosa.custom` that calls a NumPy function. Its attribute `node` is a `CustomNode` as JSON."""


@dataclass(frozen=True)
class CustomNode:
    """The node that one of `custom_ops` computes. A function gets it if it has a parameter called `node`."""

    operator: str
    name: str
    """Of its layer."""
    inputs: tuple[TensorInfo | None, ...]
    outputs: tuple[TensorInfo, ...]
    _builtin_options: str = field(default="", repr=False)
    """As JSON. A custom operator has none."""
    _custom_options: str = field(default="", repr=False)
    """In hexadecimal."""

    @property
    def custom_options(self) -> bytes:
        return bytes.fromhex(self._custom_options)

    @cached_property
    def options(self) -> dict[str, Any]:
        """A built-in operator's by their names in the schema, or the FlexBuffers map in `custom_options`."""
        if self._builtin_options or not self._custom_options:
            return dict(json.loads(self._builtin_options or "{}"))
        from flatbuffers import flexbuffers

        raw = self.custom_options
        with suppress(struct.error, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError, AssertionError):
            if (root := flexbuffers.GetRoot(raw)).IsMap:
                return dict(_plain(root, iter(raw)))
        raise ModelError(f"{self}: expected a FlexBuffers map as its options, found other bytes: read custom_options")

    @cached_property
    def _passed(self) -> tuple[list[TensorInfo], list[TensorInfo]]:
        """The inputs and the outputs that have memory: those that are neither absent nor empty."""
        inputs, outputs = ([x for x in side if x and all(x.shape)] for side in (self.inputs, self.outputs))
        return inputs, outputs

    def __str__(self) -> str:
        key = node_of(self.name)
        return f"node {key[1]} ({self.name})" if key else self.name

    def _to_json(self) -> str:
        return json.dumps(encode(self))

    @staticmethod
    def _from_json(text: str) -> "CustomNode":
        return decode(CustomNode, json.loads(text))


def _plain(entry: Any, allowance: Iterator[int]) -> Any:
    """A damaged map may be cyclic or endless, but a sound one has no more values than bytes."""
    if next(allowance, None) is None:
        raise ValueError
    if entry.IsMap:
        return {
            key.AsKey: _plain(value, allowance) for key, value in zip(entry.AsMap.Keys, entry.AsMap.Values, strict=True)
        }
    if entry.IsVector or entry.IsTypedVector:
        return [_plain(item, allowance) for item in (entry.AsVector if entry.IsVector else entry.AsTypedVector)]
    return entry.Value


def lowering(function: Function) -> Function:
    """Mark one of `custom_ops` as taking and returning the builder's tensors, so that it is compiled with the model."""

    @wraps(function)
    def marked(*positional: Any, **keywords: Any) -> Any:
        return function(*positional, **keywords)

    vars(marked)["_lowers"] = function
    return marked


@dataclass(eq=False)
class CustomOp:
    """Its `repr` is part of the cache's key, and leaves the function out."""

    operator: str
    is_lowering: bool
    function: Function = field(repr=False)
    shaped_code: bool = field(default=False, repr=False)
    """Whether a compilation has called the function. Then no key can stand for the code."""

    @staticmethod
    def of(operator: str, function: Function) -> "CustomOp":
        """Of a lowering and its unmarked function it keeps the one that has the name, which is how they pickle."""
        unmarked = getattr(function, "_lowers", None) if inspect.isroutine(function) else None
        if (
            unmarked
            and inspect.isfunction(function)
            and vars(function)["__wrapped__"] is unmarked
            and not _is_named(function)
        ):
            return CustomOp(operator, True, unmarked)
        return CustomOp(operator, bool(unmarked), function)

    def for_node(self, node: CustomNode) -> Function:
        """The function of the inputs alone."""
        with suppress(ValueError):  # one that is written in C may have no signature
            if "node" in inspect.signature(self.function).parameters:
                return partial(_with_node, self.function, node)
        return self.function


def _is_named(function: Function) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__name__, None) is function


def _with_node(function: Function, node: CustomNode, *inputs: Any) -> Any:
    return function(*inputs, node=node)


def as_results(returned: Any) -> list[Any]:
    """A user's function returns one result, or a tuple or a list of them."""
    return list(returned) if isinstance(returned, tuple | list) else [returned]
