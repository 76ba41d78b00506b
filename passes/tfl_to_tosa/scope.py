"""Lowering a subgraph node by node. A node that fails is recorded and stood in for, so that all failures are found."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from mlir import ir

from tosajit.dialects import tfl, tosa
from tosajit.dialects.attributes import from_attribute
from tosajit.dialects.errors import Error, LimitError, UnsupportedError, require
from tosajit.dialects.limits import spend, spend_briefly
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, operations
from tosajit.dialects.tosa import Shape, Tensor
from tosajit.dialects.tosa.abridging import is_abridged
from tosajit.dialects.tosa.repeats import Input, repeated
from tosajit.dialects.tosa.tensor import tensor_type

from .custom_ops import lower_custom
from .function import Arguments, TosaFunction
from .node import Node
from .operands import Format, KindError, Operand, hold, require_kind
from .registry import LOWERINGS, Lowering

_DATA_SIZED = ("WHERE", "UNIQUE")


def lower_subgraph(function: TosaFunction, subgraph: int, arguments: Arguments) -> list[Operand]:
    block = body(function.subgraphs[subgraph])
    scope = _Scope(function, subgraph)
    scope.bind(block.arguments, arguments)
    *ops, end = operations(block)
    for op in ops:
        if op.name in tfl.SOURCES:
            scope.add_source(op)
        else:
            scope.lower(op)
    return [scope.result(value) for value in end.operands]


class _Scope:
    """The values of one subgraph."""

    def __init__(self, function: TosaFunction, subgraph: int) -> None:
        self.function, self.subgraph = function, subgraph
        self.sources: dict[ir.Value, ir.Operation] = {}
        self.values: dict[ir.Value, Operand | UnsupportedError] = {}
        self.culprits: dict[ir.Value, str] = {}
        """For each value that follows from a guessed stand-in, the layer that was refused."""

    def bind(self, values: Sequence[ir.Value], tensors: Sequence[Tensor | UnsupportedError]) -> None:
        require(len(values) == len(tensors), f"expected {len(tensors)} results, found {len(values)}")
        for value, tensor in zip(values, tensors, strict=True):
            if isinstance(tensor, UnsupportedError):
                self.values[value] = tensor
                continue
            format = Format.of(tfl.TensorType.from_mlir(value.type))
            found = f"the file states {format.dtype} for a result that is {tensor.element}"
            require_kind(format.dtype == "variant" or tensor.element == format.element, found)  # a list of any type
            self.values[value] = Operand.of(tensor, format)

    def operand(self, value: ir.Value) -> Operand | None:
        if value in self.values:
            if isinstance(found := self.values[value], UnsupportedError):
                raise found
            return found
        source = self.sources[value]
        if source.name == "tfl.none":
            return None
        stated = tfl.TensorType.from_mlir(value.type)
        format = Format.of(stated)
        if source.name == "tfl.const":
            spend_briefly((values := tfl.value_of(source)).nbytes, f"a constant of type {stated}")
            return Operand.of(hold(values, format, layer_of(source)), format)
        name = self._declare(source, _held_shape(stated), format)
        return Operand.of(self.function.variables.read(name), format, name)

    def add_source(self, op: ir.Operation) -> None:
        self.sources[op.result] = op
        for value in op.operands:  # what a node or the caller writes to a variable tensor
            written = self.result(value)
            if not self.function.report.refusals:
                with op.location:
                    name = self._declare(op, written.shape, written.format)
                    self.function.variables.write(name, tosa.identity(written))

    def _declare(self, variable: ir.Operation, shape: Sequence[int], format: Format) -> str:
        name = f"{tfl.function_name(self.subgraph)}/{from_attribute(variable.attributes['tensor'])}"
        # LiteRT resets an int8 variable to its zero point, and any other to zero bits.
        first = format.zero_point if format.dtype == "int8" else 0
        self.function.variables.declare(name, shape, format, first)
        return name

    def result(self, value: ir.Value) -> Operand:
        try:
            if (operand := self.operand(value)) is not None:
                return operand
        except UnsupportedError:
            if not self.function.report.refusals:
                raise
        return Operand.of(tosa.constant([0], "f32"), Format("float32"))  # the model is refused, so any value does

    def lower(self, op: ir.Operation) -> None:
        function, refusals = self.function, self.function.report.refusals
        outer = function.culprit
        culprit = function.culprit = next((self.culprits[x] for x in op.operands if x in self.culprits), outer)
        try:
            self._lower_or_stand_in(op)
        finally:
            function.culprit = outer
        if culprit or (function.report.refusals > refusals and self._is_guessed(op)):
            self.culprits |= dict.fromkeys(op.results, culprit or str(layer_of(op)))

    def _is_guessed(self, op: ir.Operation) -> bool:
        """Whether a node's stand-ins may differ from its results: in shape, or by not being constants."""
        computed = {value: x for value in op.operands if isinstance(x := self.values.get(value), Operand)}
        is_stale = any(x.shape != _held_shape(tfl.TensorType.from_mlir(value.type)) for value, x in computed.items())
        # A file states 1 for a size that it leaves open, and may have no shape at all.
        shapes = (tfl.TensorType.from_mlir(result.type).shape for result in op.results)
        is_open = any(min(shape[1:] or shape or (1,)) <= 1 for shape in shapes)
        is_constant = all(x.data is not None for x in computed.values())
        return is_stale or is_open or is_constant or tfl.operator_of(op) in _DATA_SIZED

    def _lower_or_stand_in(self, op: ir.Operation) -> None:
        """After a guessed stand-in, only a failure that no shape or value can explain counts against a node."""
        node, report, culprit = Node(op, self.function, self.operand), self.function.report, self.function.culprit
        key = report.add(self.subgraph, op)
        with op.location:
            try:
                return self.bind(op.results, self._results(op, node))
            except KindError as error:
                reason, culprit = str(error), None
            except UnsupportedError as error:
                reason = str(error)
            except LimitError as error:
                raise LimitError(f"node {key[1]} ({layer_of(op)}): {error}") from None
            except Error:
                raise
            except Exception as error:  # a form of the node that its lowering did not foresee
                if node.custom and not culprit:
                    error.add_note(f"in the function for node {key[1]} ({layer_of(op)}), while compiling")
                    raise
                reason = f"an internal error, {type(error).__name__}: {error}"
            if culprit:
                report.excuse(key, culprit)
            else:
                report.refuse(key, reason)
            self.bind(op.results, [stand_in(stated) for stated in node.stated])

    def _results(self, op: ir.Operation, node: Node) -> list[Tensor]:
        """A node that is like an earlier one, and whose constants have the same values, gets copies of its ops."""
        build = partial(self._lowered, op, node)
        operands = list(filter(None, map(self._as_input, op.operands))) if is_abridged() else []
        if len(operands) < len(op.operands):
            return build()
        options = [item for item in op.attributes.items() if item[0] not in ("node", tfl.STORED)]
        key = op.name, *options, *(y.type for y in op.results), *(facts for _, facts in operands)
        return repeated(key, [x for x, _ in operands], build, lambda: not node.looks)

    def _as_input(self, value: ir.Value) -> tuple[Input, Hashable] | None:
        """With what else a lowering knows of it. None unless it is absent, a named constant or plainly computed."""
        if (source := self.sources.get(value)) is None:
            x = self.values.get(value)
            return (x.value, value.type) if isinstance(x, Operand) and x.data is None and x.narrow is None else None
        if source.name == "tfl.const" and (layer := layer_of(source)):
            return layer, (value.type, source.attributes["value"])
        return (None, None) if source.name == "tfl.none" else None

    def _lowered(self, op: ir.Operation, node: Node) -> list[Tensor]:
        lowering = partial(lower_custom, node.custom) if node.custom else _lowering_of(op, node)
        operands = [self.operand(value) for value in op.operands]
        results = lowering(node, operands)
        spend("generated_bytes", sum(r.data.nbytes for r in results if r.data is not None), "its constant results")
        # Every node leaves a trace: a folded constant takes its name, and a node that does nothing is an identity.
        return [
            replace(result, layer=layer_of(op))
            if result.data is not None
            else tosa.identity(result)
            if any(result is operand for operand in operands)
            else result
            for result in results
        ]


def _lowering_of(op: ir.Operation, node: Node) -> Lowering:
    prefix = {"tfl.custom": "CUSTOM:", "tfl.activation": "FUSED:"}.get(op.name, "")
    kind = {"tfl.custom": "custom operator", "tfl.activation": "fused activation"}.get(op.name, "operator")
    require_kind(node.operator not in _DATA_SIZED or prefix, "a size that depends on data: that of its result")
    require_kind(prefix + node.operator in LOWERINGS, f"the {kind} {node.operator} has no lowering")
    unknown = node.option(tfl.UNKNOWN_QUANTIZATION, "")
    require_kind(not unknown, f"{unknown} is not supported")
    return LOWERINGS[prefix + node.operator]


def stand_in(stated: tfl.TensorType) -> Tensor | UnsupportedError:
    """A value of the stated type in place of a refused node's result, so that the nodes after it can be tried."""
    try:
        element = Format.of(stated).element
    except UnsupportedError as error:
        return error
    held = tensor_type(_held_shape(stated), element)
    return tosa.wrap(create("builtin.unrealized_conversion_cast", (), [held]).result)


def _held_shape(stated: tfl.TensorType) -> Shape:
    """With 1 for a size that the file leaves open."""
    return Format.of(stated).held_shape([max(size, 1) for size in stated.shape])
