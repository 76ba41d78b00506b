"""Reading a TOSA function as nodes: its boundary, its control flow, and each op through the registry."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import NUMPY_TYPES, array_of, attributes_of, element_of, from_attribute
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.limits import limits
from tosajit.dialects.locations import layer_of, layers_of
from tosajit.dialects.modules import body, operations
from tosajit.dialects.tosa.tensor import DOMAIN
from tosajit.dialects.views import View

from . import contracts, custom
from .graph import Block, Node, Ref, nested, read_by
from .plain import PlainFunctions


@dataclass(frozen=True)
class Op:
    """A TOSA op, or a `tosa.custom` of ours under its own name."""

    name: str
    attributes: dict[str, Any]
    results: list[View]

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def result(self) -> View:
        return self.results[0]

    @property
    def ignores_nan(self) -> bool:
        return self.attributes.get("nan_mode") == "IGNORE" and self.result.element != "i1"


Reader = Callable[..., Ref | Sequence[Ref]]
READERS: dict[str, Reader] = {}

_ELEMENTS = NUMPY_TYPES.keys() - {"f16", "f64", "index"}


def reads(*names: str) -> Callable[[Reader], Reader]:
    """Register a function from a block, an op and its operands to its results. A shape operand is a tuple."""

    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def known(ref: Ref, what: str) -> np.ndarray:
    if (values := ref.values) is None:
        raise UnsupportedError(f"expected a constant for {what}")
    return values


def _view(value: ir.Value) -> View:
    tensor = value.type
    static = isinstance(tensor, ir.RankedTensorType) and tensor.has_static_shape
    require(static and str(tensor.element_type) in _ELEMENTS, f"the type {tensor} is not supported")
    element, shape = str(tensor.element_type), tensor.shape
    limits.check("rank", len(shape) // 2, "half the rank of a tensor")  # a lowering may split each axis in two
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape), f"the size of a {element}{shape}")
    return View.dense(element, shape)


def _fresh(value: ir.Value) -> Ref:
    view = _view(value)
    return Ref.new(view.element, view.shape)


class FunctionReader:
    def __init__(self, plain: PlainFunctions | None) -> None:
        self.plain = plain
        self.values: dict[ir.Value, Any] = {}
        self.depth = 0

    def function(self, function: ir.Operation) -> list[Node]:
        arguments, results = boundary.ports(function)
        states: dict[str, Ref] = {}
        inputs, operands = 0, []
        for port, argument in zip(arguments, body(function).arguments, strict=True):
            view = _view(argument)
            if isinstance(port, boundary.State):
                operands.append(states.setdefault(port.name, Ref.new(view.element, view.shape, "state", len(states))))
            else:
                operands.append(Ref.new(view.element, view.shape, "input", inputs))
                inputs += 1
        block, outputs, updates = Block(), 0, []
        for port, ref in zip(results, self.block(block, body(function), operands), strict=True):
            if isinstance(port, boundary.State):
                updates.append((ref, states[port.name]))
                continue
            element = (
                ref.element if port.dtype.itemsize == NUMPY_TYPES[ref.element].itemsize else element_of(port.dtype)
            )
            output, outputs = Ref.new(element, ref.shape, "output", outputs), outputs + 1
            if element == ref.element and ref.buffer.kind == "alloc" and ref.is_whole and ref.view.size:
                _make_output(block, ref, output.buffer.index)
            elif ref.view.size:
                block.layers = self._layers_of(ref, block)
                block.copy(ref, output) if element == ref.element else block.write("cast", [ref], output)
        if updates:  # last, so that a run which fails leaves the state as it was
            commit = Block()
            self._assign(block, commit, updates)
            block.nodes.append(Node("commit", [], updates[0][1], regions=[commit.nodes]))
        return block.nodes

    @staticmethod
    def _layers_of(ref: Ref, block: Block) -> tuple[str, ...]:
        """For a copy that no op asked for: the last layer that made its source."""
        writers = (node.layers for node in reversed(block.nodes) if node.output.buffer is ref.buffer)
        return (ref.layers or ref.buffer.layers or next(writers, ()))[-1:]

    def _assign(self, before: Block, block: Block, pairs: Sequence[tuple[Ref, Ref]]) -> None:
        """Copy all sources to their destinations as if at once."""
        changed = [(s, d) for s, d in pairs if (s.buffer, s.view) != (d.buffer, d.view) and s.view.size]
        overwritten, safe = {destination.buffer for _, destination in changed}, []
        for source, destination in changed:
            before.layers = layers = self._layers_of(source, before) or before.layers
            if source.buffer in overwritten:
                source = before.copy(source, Ref.new(source.element, source.shape))
            safe.append((source, destination, layers))
        for source, destination, block.layers in safe:
            block.copy(source, destination, alone=True)

    def block(self, block: Block, source: ir.Block, arguments: Sequence[Ref]) -> list[Ref]:
        _require_types(arguments[: len(source.arguments)], source.arguments)
        self.values |= zip(source.arguments, arguments, strict=False)
        *ops, end = operations(source)
        limits.check("nesting", self.depth, "the depth of regions")
        self.depth += 1
        for op in ops:
            block.layers = tuple(layers_of(op))
            try:
                self.values |= zip(op.results, self._op(block, op), strict=True)
            except UnsupportedError as error:
                layer = error.layer or layer_of(op)
                raise UnsupportedError(f"{op.name} at {str(op.location)[4:-1]}: {error}", layer=layer) from None
        self.depth -= 1
        return [self.values[value] for value in end.operands]

    def _op(self, block: Block, op: ir.Operation) -> Sequence[Any]:
        operands = [self.values[value] for value in op.operands]
        match op.name:
            case "tosa.const_shape":
                limits.check("rank", op.attributes["values"].type.shape[0] // 4, "a quarter of a shape's length")
                return [tuple(array_of(op.attributes["values"]).ravel().tolist())]
            case "tosa.const":
                view, values = _view(op.result), array_of(op.attributes["values"])
                require(values.shape == view.shape, f"expected values of shape {list(view.shape)}")
                return [Ref.constant(values, view.element, block.layers)]
            case "tensor.empty" if not _view(op.result).size:
                return [_fresh(op.result)]
            case "tosa.cond_if":
                return self._cond_if(block, op, *operands)
            case "tosa.while_loop":
                return self._while_loop(block, op, operands)
        name, attributes = op.name.removeprefix("tosa."), attributes_of(op)
        results = [_view(result) for result in op.results]
        if op.name == "tosa.custom":
            return self._custom(block, attributes, operands, results)
        require(name in READERS and op.name.startswith("tosa."), "the op is not supported")
        contracts.verify(name, attributes, _views(operands), results[0])
        if self.plain and self.plain.takes(op):
            return [self.plain.call(block, op, operands, _fresh(op.result))]
        return _listed(READERS[name](block, Op(name, attributes, results), *operands))

    def _custom(self, block: Block, stated: dict[str, Any], operands: list[Any], results: list[View]) -> Sequence[Ref]:
        name, domain = stated["operator_name"], stated["domain_name"]
        require(
            domain == DOMAIN and name in custom.FORMS,
            f"the custom op '{name}' of the domain '{domain}' is not supported",
        )
        try:
            attributes = from_attribute(ir.Attribute.parse(stated["implementation_attrs"]))
            for position in attributes.get("shapes", ()):  # each has a leading 0, since no tensor may be empty
                operands[position] = tuple(
                    map(operator.index, known(operands[position], "a shape")[1 : 4 * limits.rank + 2])
                )
        except (ir.MLIRError, AttributeError, LookupError, RuntimeError, TypeError, ValueError):
            found = stated["implementation_attrs"][:200]
            raise UnsupportedError(f"expected a dictionary that lists operands under shapes, found {found}") from None
        attributes = custom.checked_attributes(name, attributes, _views(operands), results)
        contracts.verify(name, attributes, _views(operands), results[0])
        return _listed(READERS[name](block, Op(name, attributes, results), *operands))

    def _cond_if(self, block: Block, op: ir.Operation, condition: Ref, *operands: Ref) -> list[Ref]:
        results, layers, branches = [_fresh(result) for result in op.results], block.layers, [Block(), Block()]
        for region, branch in enumerate(branches):
            yielded, branch.layers = self.block(branch, body(op, region), operands), layers
            _require_types(yielded, op.results)
            for source, destination in zip(yielded, results, strict=True):
                branch.copy(source, destination)
        flag = block.copy(condition, Ref.new("i1", condition.shape))
        block.nodes.append(Node("if", [flag], flag, layers=layers, regions=[branch.nodes for branch in branches]))
        return results

    def _while_loop(self, block: Block, op: ir.Operation, operands: list[Ref]) -> list[Ref]:
        layers, step, test = block.layers, Block(), Block()
        yielded = operations(body(op, 1))[-1].operands
        for values in (yielded, op.results, body(op, 1).arguments):
            _require_types(operands, values)
        carried = [
            first if after == before else block.copy(first, Ref.new(first.element, first.shape))
            for first, before, after in zip(operands, body(op, 1).arguments, yielded, strict=True)
        ]
        (condition,), test.layers = self.block(test, body(op, 0), carried), layers
        flag = test.copy(condition, Ref.new("i1", condition.shape))
        following, step.layers = self.block(step, body(op, 1), carried), layers
        following = [
            _scatter_in_place(step, after, before, following) for after, before in zip(following, carried, strict=True)
        ]
        self._assign(step, step, list(zip(following, carried, strict=True)))
        block.nodes.append(Node("while", [flag], flag, layers=layers, regions=[test.nodes, step.nodes]))
        return carried


def _make_output(block: Block, ref: Ref, index: int | None) -> None:
    """Whatever writes the buffer then writes the caller's array, with no copy after it."""
    ref.buffer.kind, ref.buffer.index = "output", index
    *_, last = (node for node in nested(block.nodes) if node.output.buffer is ref.buffer)
    last.layers = tuple(dict.fromkeys(last.layers + ref.layers))


def _scatter_in_place(step: Block, after: Ref, before: Ref, yielded: Sequence[Ref]) -> Ref:
    """Where a step only replaces rows of a carried tensor, it does so last and in place, which spares two copies."""
    writers = [node for node in step.nodes if node.output.buffer is after.buffer]
    if [node.name for node in writers] != ["identity", "scatter"]:
        return after
    copy, scatter = writers
    if copy.inputs[0].buffer is not before.buffer or not all(
        ref.is_whole for ref in (*copy.inputs, copy.output, after)
    ):
        return after
    read = [ref.buffer for node in nested(step.nodes) for ref in read_by(node)]
    late = [ref.buffer for ref in yielded] + [
        ref.buffer for node in step.nodes if node.name == "scatter" for ref in node.inputs
    ]
    if after.buffer in read or late.count(after.buffer) > 1 or before.buffer in late:
        return after
    scatter.output = before.seen(scatter.output.view)
    step.nodes = [*(node for node in step.nodes if node not in writers), scatter]
    return before


def _require_types(refs: Sequence[Ref], values: Sequence[ir.Value]) -> None:
    """Across a region's edge, MLIR asks only that shapes be compatible."""
    stated = [f"{view.element}{list(view.shape)}" for view in map(_view, values)]
    found = [f"{ref.element}{list(ref.shape)}" for ref in refs]
    require(found == stated, f"expected the values ({', '.join(stated)}), found ({', '.join(found)})")


def _views(operands: Sequence[Any]) -> list[Any]:
    return [operand.view if isinstance(operand, Ref) else operand for operand in operands]


def _listed(results: Ref | Sequence[Ref]) -> Sequence[Ref]:
    return [results] if isinstance(results, Ref) else results


def addressed(block: Block, ref: Ref, view: View | None) -> Ref:
    """The result of an op that is only addressing. Its layer goes to whichever kernel reads it."""
    return replace(ref.seen(view), layers=tuple(dict.fromkeys(ref.layers + block.layers))[-8:])
