"""Reading a TOSA function: its boundary, its control flow, and each op through the registry."""

import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import array_of, attributes_of, from_attribute
from tosajit.dialects.custom_ops import CALLBACK
from tosajit.dialects.elements import F16, F64, I32, I64, Element
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.kernel import Buffer, Builder, Commit, If, Kernel, KernelGraph, Ref, Scatter, Space, View, While
from tosajit.dialects.kernel.graph import Statement, nested
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.locations import layer_of, layers_of
from tosajit.dialects.modules import body, operations
from tosajit.dialects.signature import TensorInfo
from tosajit.dialects.target import Target
from tosajit.dialects.tosa.tensor import DOMAIN

from . import contracts, custom
from .callbacks import callback
from .plain import PlainFunctions
from .registry import READERS, Op, known

_ELEMENTS = set(Element) - {F16, F64}


def _view(tensor: ir.Type) -> View:
    static = isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape
    if not static or str(tensor.element_type) not in _ELEMENTS:
        raise UnsupportedError(f"the type {tensor} is not supported")
    element, shape = str(tensor.element_type), tensor.shape
    limits.check("rank", len(shape) // 2, "half the rank of a tensor")  # a lowering may split each axis in two
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape), f"the size of a {element}{shape}")
    return View.dense(Element(element), shape)


def _fresh(value: ir.Value, space: Space = Space.ARENA) -> Ref:
    view = _view(value.type)
    return Ref.new(view.element, view.shape, space)


class FunctionReader:
    def __init__(self, target: Target, plain: PlainFunctions | None) -> None:
        self.graph = KernelGraph(target)
        self.plain = plain
        self.values: dict[ir.Value, Any] = {}
        self.depth = 0
        self.view_of = cache(_view)

    def function(self, function: ir.Operation) -> KernelGraph:
        graph, builder = self.graph, Builder()
        arguments, results = boundary.ports(function)
        operands = [self._argument(*pair) for pair in zip(arguments, body(function).arguments, strict=True)]
        states = {port.name: ref for port, ref in zip(arguments, operands, strict=True) if ref.buffer in graph.states}
        returned = list(zip(results, self._block(builder, body(function), operands), strict=True))

        graph.statements = builder.statements
        writers = graph.writers()
        added: dict[Kernel, tuple[str, ...]] = defaultdict(tuple)
        for port, ref in returned:
            if isinstance(port, TensorInfo):
                builder.layers = _source_layers(ref, writers)
                if self._output(builder, port, ref):
                    added[writers[ref.buffer][-1]] += ref.layers
        updates = [(ref, states[port.name]) for port, ref in returned if isinstance(port, boundary.State)]
        if updates:  # last, so that a run which fails leaves the state as it was
            commit = Builder()
            _assign(builder, commit, updates)
            graph.statements.append(Commit([commit.statements]))
        graph.update(lambda kernel: _with_layers(kernel, added[kernel]))
        graph.signatures = tuple(boundary.signatures(function))
        return graph

    def _argument(self, port: boundary.Port, value: ir.Value) -> Ref:
        if isinstance(port, boundary.State):
            spend("generated_bytes", port.initial.nbytes, "the first value of a state")
            ref = _fresh(value, Space.STATE)
            self.graph.states[ref.buffer] = port
        else:
            ref = _fresh(value, Space.INPUT)
            self.graph.inputs[ref.buffer] = port
        return ref

    def _output(self, builder: Builder, port: TensorInfo, ref: Ref) -> bool:
        """Returns whether the tensor's own buffer became the caller's array, which spares a copy."""
        element = I64 if ref.element is I32 and port.dtype == I64.dtype else ref.element
        if element is ref.element and ref.buffer.space is Space.ARENA and ref.is_whole and ref.view.size:
            ref.buffer.space = Space.OUTPUT
            self.graph.outputs[ref.buffer] = port
            return True
        output = Ref.new(element, ref.shape, Space.OUTPUT)
        self.graph.outputs[output.buffer] = port
        if ref.view.size:
            builder.elementwise("identity" if element is ref.element else "cast", [ref], output)
        return False

    def _block(self, builder: Builder, source: ir.Block, arguments: Sequence[Ref]) -> list[Ref]:
        _require_types(arguments[: len(source.arguments)], source.arguments)
        self.values |= zip(source.arguments, arguments, strict=False)
        *ops, end = operations(source)
        limits.check("nesting", self.depth, "the depth of regions")
        self.depth += 1
        for op in ops:
            builder.layers = tuple(layers_of(op))
            try:
                self.values |= zip(op.results, self._op(builder, op), strict=True)
            except UnsupportedError as error:
                layer = error.layer or layer_of(op)
                raise UnsupportedError(f"{op.name} at {str(op.location)[4:-1]}: {error}", layer=layer) from None
        self.depth -= 1
        return [self.values[value] for value in end.operands]

    def _op(self, builder: Builder, op: ir.Operation) -> Sequence[Any]:
        operands = [self.values[value] for value in op.operands]
        match op.name:
            case "tosa.const_shape":
                limits.check("rank", op.attributes["values"].type.shape[0] // 4, "a quarter of a shape's length")
                return [tuple(array_of(op.attributes["values"]).ravel().tolist())]
            case "tosa.const":
                view = self.view_of(op.result.type)
                values = array_of(op.attributes["values"])
                require(values.shape == view.shape, f"expected values of shape {list(view.shape)}")
                return [Ref.constant(values, view.element, builder.layers)]
            case "tensor.empty" if not self.view_of(op.result.type).size:
                return [_fresh(op.result)]
            case "tosa.cond_if":
                return self._cond_if(builder, op, *operands)
            case "tosa.while_loop":
                return self._while_loop(builder, op, operands)
        read = Op(op.name.removeprefix("tosa."), attributes_of(op), [self.view_of(each.type) for each in op.results])
        if op.name == "tosa.custom":
            if (read["domain_name"], read["operator_name"]) == (DOMAIN, CALLBACK):
                return callback(builder, read, operands)
            read = _custom(read, operands)
        require(read.name in READERS and op.name.startswith("tosa."), "the op is not supported")
        contracts.verify(read.name, read.attributes, _views(operands), read.result)
        if self.plain and self.plain.takes(op):
            return [self.plain.call(builder, op, operands, _fresh(op.result))]
        results = READERS[read.name](builder, read, *operands)
        return [results] if isinstance(results, Ref) else results

    def _cond_if(self, builder: Builder, op: ir.Operation, condition: Ref, *operands: Ref) -> list[Ref]:
        results = [_fresh(result) for result in op.results]
        branches = [Builder(), Builder()]
        for region, branch in enumerate(branches):
            yielded = self._block(branch, body(op, region), operands)
            _require_types(yielded, op.results)
            branch.layers = builder.layers
            for source, destination in zip(yielded, results, strict=True):
                branch.copy(source, destination)
        flag = builder.copy(condition)
        builder.statements.append(If([branch.statements for branch in branches], flag, builder.layers))
        return results

    def _while_loop(self, builder: Builder, op: ir.Operation, operands: list[Ref]) -> list[Ref]:
        yielded = operations(body(op, 1))[-1].operands
        for values in (yielded, op.results, body(op, 1).arguments):
            _require_types(operands, values)
        carried = [
            first if after == before else builder.copy(first)
            for first, before, after in zip(operands, body(op, 1).arguments, yielded, strict=True)
        ]
        test, turn = Builder(), Builder()
        (condition,) = self._block(test, body(op, 0), carried)
        following = self._block(turn, body(op, 1), carried)
        test.layers = turn.layers = builder.layers
        flag = test.copy(condition)
        following = [_scatter_in_place(turn, *pair, following) for pair in zip(following, carried, strict=True)]
        _assign(turn, turn, list(zip(following, carried, strict=True)))
        builder.statements.append(While([test.statements, turn.statements], flag, builder.layers))
        return carried


def _custom(op: Op, operands: list[Any]) -> Op:
    """The standard op that a `tosa.custom` of ours stands for. Its shape operands become tuples, in place."""
    name, domain = op["operator_name"], op["domain_name"]
    is_ours = domain == DOMAIN and name in custom.FORMS
    require(is_ours, f"the custom op '{name}' of the domain '{domain}' is not supported")
    try:
        attributes = from_attribute(ir.Attribute.parse(op["implementation_attrs"]))
        for position in attributes.get("shapes", ()):  # each has a leading 0, since no tensor may be empty
            sizes = known(operands[position], "a shape")[1 : 4 * limits.rank + 2]
            operands[position] = tuple(map(operator.index, sizes))
    except (ir.MLIRError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        found = op["implementation_attrs"][:200]
        raise UnsupportedError(f"expected a dictionary that lists operands under shapes, found {found}") from None
    return Op(name, custom.checked_attributes(name, attributes, _views(operands), op.results), op.results)


def _kernels(statements: list[Statement]) -> list[Kernel]:
    return [statement for statement in statements if isinstance(statement, Kernel)]


def _with_layers(kernel: Kernel, layers: tuple[str, ...]) -> Kernel:
    return replace(kernel, layers=tuple(dict.fromkeys(kernel.layers + layers))) if layers else kernel


def _source_layers(ref: Ref, writers: dict[Buffer, list[Kernel]]) -> tuple[str, ...]:
    """For a copy that no op asked for: the last layer that made its source."""
    written = [layer for kernel in writers.get(ref.buffer, ())[-1:] for layer in kernel.layers]
    return (ref.layers or ref.buffer.layers or tuple(written))[-1:]


def _assign(before: Builder, builder: Builder, pairs: Sequence[tuple[Ref, Ref]]) -> None:
    """Copy all sources to their destinations as if at once. A source that is overwritten is saved `before`."""
    changed = [(source, destination) for source, destination in pairs if source != destination and source.view.size]
    overwritten = {destination.buffer for _, destination in changed}
    writers = {kernel.output.buffer: [kernel] for kernel in _kernels(before.statements)}
    copies = []
    for source, destination in changed:
        before.layers = _source_layers(source, writers) or before.layers
        copies.append((before.copy(source) if source.buffer in overwritten else source, destination, before.layers))
    for source, destination, builder.layers in copies:
        builder.copy(source, destination, alone=True)


def _scatter_in_place(turn: Builder, after: Ref, before: Ref, yielded: Sequence[Ref]) -> Ref:
    """Where a turn only replaces rows of a carried tensor, it does so last and in place, which spares two copies."""
    writers = [kernel for kernel in _kernels(turn.statements) if kernel.output.buffer is after.buffer]
    if len(writers) != 2 or not isinstance(writers[1].computation, Scatter):
        return after
    copy, scatter = writers
    source = copy.copied
    if not (source and source.buffer is before.buffer and source.is_whole and copy.output.is_whole and after.is_whole):
        return after
    read = [ref.buffer for statement in nested(turn.statements) for ref in statement.reads]
    scatters = [kernel for kernel in _kernels(turn.statements) if isinstance(kernel.computation, Scatter)]
    late = [ref.buffer for ref in yielded] + [ref.buffer for kernel in scatters for ref in kernel.reads]
    if after.buffer in read or late.count(after.buffer) > 1 or before.buffer in late:
        return after
    turn.statements = [statement for statement in turn.statements if statement not in writers]
    turn.statements.append(replace(scatter, output=before.seen(scatter.output.view)))
    return before


def _require_types(refs: Sequence[Ref], values: Sequence[ir.Value]) -> None:
    """Across a region's edge, MLIR asks only that shapes be compatible."""
    stated = [f"{view.element}{list(view.shape)}" for view in (_view(value.type) for value in values)]
    found = [f"{ref.element}{list(ref.shape)}" for ref in refs]
    require(found == stated, f"expected the values ({', '.join(stated)}), found ({', '.join(found)})")


def _views(operands: Sequence[Any]) -> list[Any]:
    return [operand.view if isinstance(operand, Ref) else operand for operand in operands]
