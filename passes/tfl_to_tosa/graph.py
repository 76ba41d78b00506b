"""Lowering a subgraph node by node. A node that fails is recorded and stood in for, so that all failures are found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from tosajit.dialects import tfl, tosa
from tosajit.dialects.attributes import from_attribute
from tosajit.dialects.errors import Error, LimitError, NodeSupport, UnsupportedError, require
from tosajit.dialects.limits import limits, spend, spend_briefly
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, operations
from tosajit.dialects.names import layer_name, layer_type
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.tensor import tensor_type

from .node import Node
from .operands import Format, Operand, hold
from .registry import LOWERINGS
from .state import Variables

_DATA_SIZED = ("WHERE", "UNIQUE")


@dataclass
class Report:
    """The verdict on each node that was reached, by subgraph and index."""

    nodes: dict[tuple[int, int], NodeSupport] = field(default_factory=dict)
    lowered: int = 0
    """Lowerings run so far. A node counts each time it is inlined."""
    refusals: int = 0
    """Lowerings that failed so far."""

    def add(self, subgraph: int, op: ir.Operation) -> tuple[int, int]:
        self.lowered += 1
        limits.check("nodes", self.lowered, "the number of nodes after inlining and unrolling")
        spend("generated_ops", 1 + len(op.operands) + len(op.results), "another node")
        index, operator = tfl.index_of(op), tfl.operator_of(op)
        name = layer_of(op) or layer_name(layer_type(operator), index, subgraph)
        self.nodes.setdefault((subgraph, index), NodeSupport(index, operator, name, True, subgraph=subgraph))
        return subgraph, index

    def refuse(self, key: tuple[int, int], reason: str) -> None:
        self.refusals += 1
        if self.nodes[key].supported:
            self.nodes[key] = replace(self.nodes[key], supported=False, reason=reason)


@dataclass
class Graph:
    """One TOSA function under construction."""

    subgraphs: dict[int, ir.Operation]
    variables: Variables
    report: Report
    _calls: list[int] = field(default_factory=list)

    def inline(self, subgraph: int, arguments: Sequence[Tensor | UnsupportedError]) -> list[Operand]:
        """Lower a subgraph at the current insertion point. An argument may be the reason why it has no value."""
        block = self._body(subgraph)
        chain = " -> ".join(map(str, (*self._calls, subgraph)))
        require(subgraph not in self._calls, f"subgraph {subgraph} calls itself, by way of the subgraphs {chain}")
        limits.check("nesting", len(self._calls), "the depth of subgraph calls")
        spend("generated_ops", len(block.operations) + len(arguments), f"another copy of subgraph {subgraph}")
        expected = len(block.arguments)
        require(len(arguments) == expected, f"subgraph {subgraph} takes {expected} inputs, found {len(arguments)}")
        self._calls.append(subgraph)
        try:
            scope = _Scope(self, subgraph)
            scope.bind(block.arguments, arguments)
            *ops, end = operations(block)
            for op in ops:
                if op.name in tfl.SOURCES:
                    scope.sources[op.result] = op
                else:
                    scope.lower(op)
            return [scope.result(value) for value in end.operands]
        finally:
            self._calls.pop()

    def passed_through(self, subgraph: int) -> set[int]:
        """The positions at which a subgraph returns its own argument."""
        block = self._body(subgraph)
        pairs = zip(block.arguments, operations(block)[-1].operands, strict=False)
        return {i for i, (argument, result) in enumerate(pairs) if argument == result}

    def rehearse(self, lower: Callable[[], object]) -> tuple[bool, list[str]]:
        """Run a lowering and throw its ops away. Returns whether it succeeded, and the variables that it wrote."""
        report, writes = self.report, len(self.variables.writes)
        self.report = trial = Report(lowered=report.lowered)
        scratch = create("tosa.cond_if", (), (), 1)
        try:
            with ir.InsertionPoint(scratch.regions[0].blocks.append()), self.variables.region():
                lower()
        except UnsupportedError:
            trial.refusals += 1
        finally:
            scratch.erase()
            self.report, report.lowered = report, trial.lowered
        return not trial.refusals, list(dict.fromkeys(self.variables.writes[writes:]))

    def _body(self, subgraph: int) -> ir.Block:
        require(subgraph in self.subgraphs, f"it calls subgraph {subgraph}, which does not exist")
        return body(self.subgraphs[subgraph])


class _Scope:
    """The values of one subgraph."""

    def __init__(self, graph: Graph, subgraph: int) -> None:
        self.graph, self.subgraph = graph, subgraph
        self.sources: dict[ir.Value, ir.Operation] = {}
        self.values: dict[ir.Value, Operand | UnsupportedError] = {}

    def bind(self, values: Sequence[ir.Value], tensors: Sequence[Tensor | UnsupportedError]) -> None:
        require(len(values) == len(tensors), f"expected {len(tensors)} results, found {len(values)}")
        for value, tensor in zip(values, tensors, strict=True):
            if isinstance(tensor, UnsupportedError):
                self.values[value] = tensor
                continue
            format = Format.of(tfl.TensorType.from_mlir(value.type))
            found = f"the file states {format.dtype} for a result that is {tensor.element}"
            require(tensor.element == format.element, found)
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
        name = f"{tfl.function_name(self.subgraph)}/{from_attribute(source.attributes['tensor'])}"
        # LiteRT resets an int8 variable to its zero point, and any other to zero bits.
        first = format.zero_point if format.dtype == "int8" else 0
        self.graph.variables.declare(name, [max(size, 1) for size in stated.shape], format, first)
        return Operand.of(self.graph.variables.read(name), format, name)

    def result(self, value: ir.Value) -> Operand:
        try:
            if (operand := self.operand(value)) is not None:
                return operand
        except UnsupportedError:
            if all(node.supported for node in self.graph.report.nodes.values()):
                raise
        return Operand.of(tosa.constant([0], "f32"), Format("float32"))  # the model is refused, so any value does

    def lower(self, op: ir.Operation) -> None:
        key = self.graph.report.add(self.subgraph, op)
        node = Node(op, self.graph)
        with op.location:
            try:
                return self.bind(op.results, self._results(node))
            except UnsupportedError as error:
                reason = str(error)
            except LimitError as error:
                raise LimitError(f"node {key[1]} ({layer_of(op)}): {error}") from None
            except Error:
                raise
            except Exception as error:  # a form of the node that its lowering did not foresee
                reason = f"an internal error, {type(error).__name__}: {error}"
            self.graph.report.refuse(key, reason)
            self.bind(op.results, [stand_in(stated) for stated in node.stated])

    def _results(self, node: Node) -> list[Tensor]:
        op = node.op
        prefix = {"tfl.custom": "CUSTOM:", "tfl.activation": "FUSED:"}.get(op.name, "")
        kind = {"tfl.custom": "custom operator", "tfl.activation": "fused activation"}.get(op.name, "operator")
        require(node.operator not in _DATA_SIZED or prefix, "a size that depends on data: that of its result")
        require(prefix + node.operator in LOWERINGS, f"the {kind} {node.operator} has no lowering")
        operands = [self.operand(value) for value in op.operands]
        results = LOWERINGS[prefix + node.operator](node, operands)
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


def stand_in(stated: tfl.TensorType) -> Tensor | UnsupportedError:
    """A value of the stated type in place of a refused node's result, so that the nodes after it can be tried."""
    try:
        element = Format.of(stated).element
    except UnsupportedError as error:
        return error
    shape = [max(size, 1) for size in stated.shape] + [2] * (stated.dtype == "complex64")
    return tosa.wrap(create("builtin.unrealized_conversion_cast", (), [tensor_type(shape, element)]).result)
