"""A kernel graph as MLIR, one fact to a line. MLIR sees the ops as unregistered.

`@main` declares its inputs, outputs and states, and each other buffer before its first use. A kernel's region
has its window, schedule and packing, an `operand` for each role, the ops of its body, and a `store`.
"""

from typing import Any

import numpy as np
from mlir import ir

from ..attributes import dense, element_type
from ..elements import Element
from ..locations import named
from ..modules import body, create, create_function
from ..records import encode
from .buffers import Buffer, Ref, Space
from .expressions import Expr, Rescale
from .graph import Control, Kernel, KernelGraph, Statement, nested, touched
from .views import View


def to_ir(graph: KernelGraph, module: ir.Module) -> ir.Operation:
    """Add `@main` to a module that has none, and return it."""
    with module.context, ir.Location.unknown():
        with ir.InsertionPoint.at_block_begin(module.body):
            main = create_function("main", ())
        with ir.InsertionPoint(body(main)):
            _Writer().graph(graph)
            create("func.return")
    return main


def buffer_type(element: Element, size: int) -> ir.Type:
    return ir.MemRefType.get([size], element_type(element))


def _view_type(view: View) -> ir.Type:
    is_dense = view == View.dense(view.element, view.shape)
    layout = None if is_dense else ir.StridedLayoutAttr.get(view.offset, list(view.strides))
    return ir.MemRefType.get(list(view.shape), element_type(view.element), layout)


def _record(record: object, /, **more: Any) -> None:
    create(f"kernel.{type(record).__name__.lower()}", **encode(record) | more)


class _Writer:
    def __init__(self) -> None:
        self.values: dict[Buffer, ir.Value] = {}

    def graph(self, graph: KernelGraph) -> None:
        for record in (*graph.signatures, *graph.ties):
            _record(record)
        for buffer, info in (graph.inputs | graph.outputs).items():
            self._declare(buffer, **encode(info))
        for buffer, state in graph.states.items():
            first = _dense(state.initial, buffer.element)
            self._declare(buffer, name=state.name, value=first)
        for statement in graph.statements:
            for ref in (ref for inner in nested([statement]) for ref in touched(inner)):
                if (buffer := ref.buffer) not in self.values:
                    self._declare(buffer, value=None if buffer.data is None else _dense(buffer.data, buffer.element))
            self._statement(statement)

    def _declare(self, buffer: Buffer, /, **attributes: Any) -> None:
        name = "alloc" if buffer.space is Space.ARENA else buffer.space
        with named(*buffer.layers):
            kind = buffer_type(buffer.element, buffer.size)
            self.values[buffer] = create(f"kernel.{name}", (), [kind], offset=buffer.offset, **attributes).result

    def _statement(self, statement: Statement) -> None:
        with named(*statement.layers):
            if isinstance(statement, Kernel):
                self._kernel(statement)
            else:
                self._control(statement)

    def _control(self, control: Control) -> None:
        operands = [self.values[ref.buffer] for ref in control.reads]
        op = create(f"kernel.{type(control).__name__.lower()}", operands, (), len(control.regions))
        for region, statements in zip(op.regions, control.regions, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                for statement in statements:
                    self._statement(statement)
                create("kernel.yield")

    def _kernel(self, kernel: Kernel) -> None:
        attributes = encode(kernel.computation)
        attributes.pop("window", None)
        facts = {"owner": kernel.owner, "blamed": kernel.blamed, "macs": kernel.macs, "alone": kernel.alone}
        attributes |= {name: fact for name, fact in facts.items() if fact}
        op = create(f"kernel.{kernel.computation.name}", (), (), 1, **attributes)
        with ir.InsertionPoint(op.regions[0].blocks.append()), ir.Location.unknown():
            for record in filter(None, (getattr(kernel.computation, "window", None), kernel.schedule, kernel.packing)):
                _record(record)
            for role, ref in kernel.operands.items():
                self._access("operand", ref, role=role)
            values: dict[Expr, ir.Value] = {}
            for expr in kernel.ops:
                values[expr] = self._expression(expr, [values[argument] for argument in expr.arguments])
            self._access("store", kernel.output, [values[kernel.body]] if kernel.body else [])

    def _expression(self, expr: Expr, arguments: list[ir.Value]) -> ir.Value:
        results = [element_type(expr.element)]
        if expr.ref:
            return self._access(expr.op, expr.ref, arguments, results).result
        attributes = encode(expr.value) if isinstance(expr.value, Rescale) else {"value": expr.value}
        return create(f"kernel.{expr.op}", arguments, results, **attributes).result

    def _access(self, name: str, ref: Ref, values: Any = (), results: Any = (), **attributes: Any) -> ir.Operation:
        operands = [*values, self.values[ref.buffer]]
        return create(f"kernel.{name}", operands, results, view=_view_type(ref.view), **attributes)


def _dense(values: np.ndarray, element: Element) -> ir.Attribute:
    return dense(values.astype(element.in_memory.dtype, copy=False), element.in_memory)
