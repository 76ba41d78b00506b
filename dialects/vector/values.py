"""Making ops: each pure one once, and outside the loops that do not change it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mlir import ir

from ..attributes import element_type, to_attributes
from ..elements import Element

T = TypeVar("T")


@dataclass
class _Region:
    owner: ir.Operation | None
    is_loop: bool
    known: list[Hashable] = field(default_factory=list)


@dataclass
class _Function:
    entry: ir.Block
    regions: list[_Region] = field(default_factory=lambda: [_Region(None, False)])
    """Those that enclose the insertion point, outermost first."""
    known: dict[Hashable, Any] = field(default_factory=dict)
    depths: dict[ir.Value, int] = field(default_factory=dict)
    """The region in which each value is defined. Arguments and constants are absent."""


_function: ContextVar[_Function] = ContextVar("function")


@contextmanager
def function_body(entry: ir.Block) -> Iterator[None]:
    token = _function.set(_Function(entry))
    try:
        with ir.InsertionPoint(entry):
            yield
    finally:
        _function.reset(token)


@contextmanager
def inside(op: ir.Operation, block: ir.Block, *, is_loop: bool = False) -> Iterator[None]:
    function = _function.get()
    function.depths.update(dict.fromkeys(block.arguments, len(function.regions)))
    function.regions.append(_Region(op, is_loop))
    with ir.InsertionPoint(block):
        yield
    for key in function.regions.pop().known:
        del function.known[key]


def once(key: Hashable, make: Callable[[], T]) -> T:
    """Something that the whole function can use."""
    function = _function.get()
    if key not in function.known:
        with ir.InsertionPoint.at_block_begin(function.entry):
            function.known[key] = make()
    return function.known[key]


def reused(key: Hashable, make: Callable[[], T]) -> T:
    """What only pure ops make. Asking for each of them again would give the same, but takes longer."""
    function = _function.get()
    if key not in function.known:
        function.known[key] = make()
        function.regions[-1].known.append(key)
    return function.known[key]


def effect(name: str, operands: Sequence[ir.Value], results: Sequence[ir.Type] = (), /, **attributes: Any) -> ir.OpView:
    """An op that stays where it is asked for."""
    return defined(ir.Operation.create(name, results, operands, to_attributes(attributes)))


def defined(op: ir.OpView) -> ir.OpView:
    function = _function.get()
    function.depths.update(dict.fromkeys(op.results, len(function.regions) - 1))
    return op


def pure(
    name: str, operands: Sequence[ir.Value], result: ir.Type, /, *, lift: bool = True, **attributes: Any
) -> ir.Value:
    """An op without side effects."""
    function = _function.get()
    key = (name, *operands, result, *attributes.values())
    if (value := function.known.get(key)) is not None:
        return value
    regions = function.regions
    depth = innermost = len(regions) - 1
    if lift and regions[depth].is_loop and depth not in map(function.depths.get, operands):
        needed = max([function.depths.get(operand, 0) for operand in operands], default=0)
        while depth > needed and regions[depth].is_loop:
            depth -= 1
    before = ir.InsertionPoint(regions[depth + 1].owner) if depth < innermost else None
    value = ir.Operation.create(name, [result], operands, attributes and to_attributes(attributes), ip=before).result
    function.known[key], function.depths[value] = value, depth
    regions[depth].known.append(key)
    return value


def vector_type(element: Element, lanes: int) -> ir.Type:
    return once((element, lanes), lambda: ir.VectorType.get([lanes], element_type(element)))


def scalar(value: int, element: Element | None = None) -> ir.Value:
    """An index, unless it has an element type."""

    def make() -> ir.Value:
        kind = element_type(element) if element else ir.IndexType.get()
        return ir.Operation.create("arith.constant", [kind], (), {"value": ir.IntegerAttr.get(kind, value)}).result

    return once(("scalar", value, element), make)
