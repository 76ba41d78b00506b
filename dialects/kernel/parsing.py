"""From MLIR to a kernel graph: the inverse of `writing`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mlir import ir

from ..attributes import attributes_of
from ..boundary import State
from ..elements import I1, Element
from ..errors import ModelError, UnsupportedError
from ..locations import layers_of
from ..modules import functions, operations
from ..records import RecordError, decode, encode
from ..signature import Signature, TensorInfo, Tie
from ..target import Target
from .buffers import Buffer, Ref, Space
from .computations import COMPUTATIONS, Window
from .expressions import Expr, Rescale, constant
from .graph import Commit, Control, If, Kernel, KernelGraph, Statement, While
from .schedules import SCHEDULES, Packing
from .verification import check
from .views import View


def _by_name(*kinds: type) -> dict[str, Any]:
    return {kind.__name__.lower(): kind for kind in kinds}


_COMPUTATIONS = _by_name(*COMPUTATIONS)
_SCHEDULES = _by_name(*SCHEDULES)
_CONTROLS = _by_name(If, While, Commit)
_SPACES = {"alloc" if space is Space.ARENA else space.value: space for space in Space}
_FACTS = {"owner": str, "blamed": str, "macs": int, "alone": bool}


def from_ir(module: ir.Module, target: Target) -> KernelGraph:
    """The graph in `@main`. Its arrays are copies, so it outlives the module."""
    main = functions(module).get("main")
    if main is None or len(main.regions[0].blocks) != 1:
        raise ModelError("expected a function @main of one block")
    parser = _Parser(KernelGraph(target))
    parser.graph.statements = parser.statements(main.regions[0].blocks[0])
    return parser.graph


@contextmanager
def _reading(op: ir.Operation) -> Iterator[tuple[str, dict[str, Any]]]:
    """The op's short name and its attributes. What is wrong inside is said with the op's place."""
    try:
        check(op.name.startswith("kernel."), "expected an op of the kernel dialect")
        yield op.name.removeprefix("kernel."), attributes_of(op)
    except (ModelError, RecordError, UnsupportedError) as error:
        raise ModelError(f"{' in '.join([op.name, *layers_of(op)[-1:]])}: {error}") from None


def _element(kind: ir.Type) -> Element:
    check(str(kind) in list(Element), f"expected one of the types {', '.join(Element)}, found {kind}")
    return Element(str(kind))


def _view(kind: Any) -> View:
    check(isinstance(kind, ir.MemRefType) and kind.has_static_shape, f"expected a memref of static shape, found {kind}")
    view = View.dense(_element(kind.element_type), kind.shape)
    if isinstance(layout := kind.layout, ir.StridedLayoutAttr):
        return View(view.element, view.shape, tuple(layout.strides), layout.offset)
    check(kind == ir.MemRefType.get(kind.shape, kind.element_type), f"expected a strided layout, found {kind}")
    return view


def _blocks(op: ir.Operation, count: int) -> list[ir.Block]:
    blocks = [block for region in op.regions for block in region.blocks if len(block.operations)]
    check(len(blocks) == len(op.regions) == count, f"expected {count} regions of one block, found {len(blocks)} blocks")
    return blocks


def _values(stated: Any, buffer: Buffer) -> np.ndarray:
    fits = isinstance(stated, np.ndarray) and stated.size == buffer.size and stated.itemsize == buffer.element.bytes
    check(fits, f"expected a value with {buffer.size} elements of type {buffer.element.in_memory}")
    return np.array(stated, buffer.element.dtype, order="C")


class _Parser:
    def __init__(self, graph: KernelGraph) -> None:
        self.graph = graph
        self.buffers: dict[ir.Value, Buffer] = {}

    def statements(self, block: ir.Block) -> list[Statement]:
        found: list[Statement] = []
        for op in operations(block):
            if op.name in ("func.return", "kernel.yield"):
                continue
            with _reading(op) as (name, attributes):
                if name in _COMPUTATIONS:
                    found.append(self._kernel(op, _COMPUTATIONS[name], attributes))
                elif name in _CONTROLS:
                    found.append(self._control(op, _CONTROLS[name]))
                elif name in _SPACES:
                    self._declare(op, _SPACES[name], attributes)
                elif name == "tie":
                    self.graph.ties += (decode(Tie, attributes),)
                else:
                    check(name == "signature", "expected a buffer, a kernel, a branch or a loop")
                    self.graph.signatures += (decode(Signature, attributes),)
        return found

    def _declare(self, op: ir.Operation, space: Space, attributes: dict[str, Any]) -> None:
        check(len(op.results) == 1, f"expected one result, found {len(op.results)}")
        view = _view(op.result.type)
        offset = attributes.pop("offset", None)
        check(isinstance(offset, int | None), f"expected an integer as the offset, found {offset}")
        buffer = self.buffers[op.result] = Buffer(view.element, view.size, space, None, tuple(layers_of(op)), offset)
        if space is Space.WEIGHTS:
            buffer.data = _values(attributes.get("value"), buffer).reshape(-1)
        elif space is Space.STATE:
            self.graph.states[buffer] = State(str(attributes.get("name")), _values(attributes.get("value"), buffer))
        elif space is not Space.ARENA:
            ports = self.graph.inputs if space is Space.INPUT else self.graph.outputs
            ports[buffer] = decode(TensorInfo, attributes)

    def _buffer(self, op: ir.Operation) -> Buffer:
        check(len(op.operands) and op.operands[-1] in self.buffers, "expected a buffer as the last operand")
        return self.buffers[op.operands[-1]]

    def _ref(self, op: ir.Operation, attributes: dict[str, Any]) -> Ref:
        return Ref(self._buffer(op), _view(attributes.get("view")))

    def _control(self, op: ir.Operation, kind: type[Control]) -> Control:
        condition = None if kind is Commit else Ref(self._buffer(op), View.dense(I1, ()))
        regions = [self.statements(block) for block in _blocks(op, kind.region_count)]
        return kind(regions, condition, tuple(layers_of(op)))

    def _kernel(self, op: ir.Operation, kind: type, stated: dict[str, Any]) -> Kernel:
        parts: dict[str, Any] = {name: stated.pop(name) for name in _FACTS if name in stated}
        for name, fact in parts.items():
            check(type(fact) is _FACTS[name], f"expected {_FACTS[name].__name__} for {name}, found {fact!r}")
        operands: dict[str, Ref] = {}
        exprs: dict[ir.Value, Expr] = {}
        (block,) = _blocks(op, 1)
        *inner, store = operations(block)
        for each in inner:
            with _reading(each) as (name, attributes):
                if name == "window":
                    stated["window"] = encode(decode(Window, attributes))
                elif name in _SCHEDULES:
                    parts["schedule"] = decode(_SCHEDULES[name], attributes)
                elif name == "packing":
                    parts["packing"] = decode(Packing, attributes)
                elif name == "operand":
                    operands[str(attributes.get("role"))] = self._ref(each, attributes)
                else:
                    check(len(each.results) == 1, f"expected one result, found {len(each.results)}")
                    exprs[each.result] = self._expression(each, name, attributes, exprs)
        with _reading(store) as (name, attributes):
            check(name == "store", "expected a kernel to end in kernel.store")
            output = self._ref(store, attributes)
            stored = _arguments(list(store.operands)[:-1], exprs)
        return Kernel(
            decode(kind, stated), operands, stored[0] if stored else None, output, tuple(layers_of(op)), **parts
        )

    def _expression(self, op: ir.Operation, name: str, attributes: dict[str, Any], exprs: dict[ir.Value, Expr]) -> Expr:
        element = _element(op.result.type)
        if "view" in attributes:
            return Expr(name, element, _arguments(list(op.operands)[:-1], exprs), ref=self._ref(op, attributes))
        if name == "rescale":
            return Expr(name, element, _arguments(op.operands, exprs), decode(Rescale, attributes))
        value = attributes.get("value")
        check(isinstance(value, int | float | None), f"expected a number as the value, found {value}")
        if name == "const":
            check(isinstance(value, float if element.is_float else int), f"expected an {element}, found {value}")
            return constant(attributes["value"], element)
        return Expr(name, element, _arguments(op.operands, exprs), value)


def _arguments(values: Any, exprs: dict[ir.Value, Expr]) -> tuple[Expr, ...]:
    check(all(value in exprs for value in values), "expected operands that are scalars of the same body")
    return tuple(exprs[value] for value in values)
