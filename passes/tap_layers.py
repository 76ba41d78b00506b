"""The pass `tap-layers`, and other ways to make the results of layers the outputs of their function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.attributes import NUMPY_TYPES, to_attribute
from tosajit.dialects.errors import InputError
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, entry_function, operations, stage_of
from tosajit.dialects.names import node_of
from tosajit.dialects.signature import TensorInfo

from .base import Compilation, Pass
from .select_signature import select_signature
from .tfl_to_tosa.registry import ARRAYS


@dataclass(frozen=True)
class TapLayers(Pass):
    """Make the results of some layers the outputs, in place of the model's own."""

    takes = ("named",)

    layers: tuple[str, ...] = ()
    """Names, or node indices."""

    def run(self, compilation: Compilation) -> None:
        layers = [int(layer) if layer.isdecimal() else layer for layer in self.layers]
        tap_layers(compilation.module, layers, compilation.options.signature)


def tap_layers(module: ir.Module, layers: Sequence[str | int], signature: str | None) -> None:
    function = entry_of(module, signature)[1]
    set_outputs(function, [(str(layer_of(op)), value) for op in find_layers(function, layers) for value in op.results])


def entry_of(module: ir.Module, signature: str | None) -> tuple[int, ir.Operation]:
    """The subgraph that a signature runs, and its function."""
    subgraphs = tfl.subgraphs(module)
    index = next((i for i, f in subgraphs.items() if any(s.key == signature for s in boundary.signatures(f))), 0)
    return index, subgraphs[index]


def find_layers(function: ir.Operation, layers: Sequence[str | int]) -> list[ir.Operation]:
    """A node's index stands for its last layer, which is its fused activation if it has one."""
    known: dict[object, ir.Operation] = {layer_of(op): op for op in operations(body(function)) if layer_of(op)}
    nodes = {tfl.index_of(op): op for op in tfl.nodes(function)}
    known |= nodes.items()
    if not layers:
        raise InputError("expected a layer name or a node index, found none")
    for layer in layers:
        if not (isinstance(layer, str) or hasattr(layer, "__index__")) or layer not in known:
            expected = f"a node index from 0 to {max(nodes, default=0)} or a layer name, as `check` lists them"
            raise InputError(f"expected {expected}, found {layer!r}")
        if not len(known[layer].results):
            raise InputError(f"expected a layer with a result, found {layer_of(known[layer])}, which has none")
    return [known[layer] for layer in layers]


def set_outputs(function: ir.Operation, outputs: Sequence[tuple[str, ir.Value]]) -> None:
    """For a function at stage `tfl` or `named`."""
    with function.context, ir.Location.unknown():
        input_names = boundary.names(function)[0]
        _return(function, [value for _, value in outputs])
        boundary.set_names(function, input_names, [name for name, _ in outputs])


def _return(function: ir.Operation, values: Sequence[ir.Value]) -> None:
    block = body(function)
    boundary.set_signatures(function, [replace(signature, outputs=()) for signature in boundary.signatures(function)])
    operations(block)[-1].erase()
    with ir.InsertionPoint(block):
        create("func.return", values)
    kind = ir.FunctionType.get([argument.type for argument in block.arguments], [value.type for value in values])
    function.attributes["function_type"] = to_attribute(kind)


def tap_nodes(module: ir.Module, subgraph: int, signature: str | None) -> list[int]:
    """Make the outputs the numeric results of every node that passes have left, and give the node of each."""
    if stage_of(module) == "tosa":
        select_signature(module, signature)
        return _tap_tosa(entry_function(module), subgraph)
    function = tfl.subgraphs(module)[subgraph]
    last_layers = {tfl.index_of(op): op for op in tfl.nodes(function)}
    taps = [
        (index, value)
        for index, op in last_layers.items()
        for value in op.results
        if tfl.TensorType.from_mlir(value.type).dtype in ARRAYS
    ]
    set_outputs(function, [(str(index), value) for index, value in taps])
    return [index for index, _ in taps]


def _tap_tosa(function: ir.Operation, subgraph: int) -> list[int]:
    """TOSA has no nodes. What a node's ops compute for another node, or for the caller, counts as its result."""
    *ops, end = operations(body(function))
    with function.context, ir.Location.unknown():
        arguments, results = boundary.ports(function)
        returned = list(zip(results, end.operands, strict=True))
        states = [(port, value) for port, value in returned if isinstance(port, boundary.State)]
        described = {value: port for port, value in returned if isinstance(port, TensorInfo)}
        indices = []
        outputs: list[tuple[boundary.Port, ir.Value]] = []
        for op in ops:
            key = _node_of(op)
            if key is None or key[0] != subgraph or not len(op.operands):  # a constant may be laid out in any way
                continue
            for value in op.results:
                port = described.get(value) or _plain_port(value)
                if port and any(use.owner.operation == end or _node_of(use.owner) != key for use in value.uses):
                    indices.append(key[1])
                    outputs.append((port, value))
        _return(function, [value for _, value in (*outputs, *states)])
        boundary.describe(function, arguments, [port for port, _ in (*outputs, *states)])
    return indices


def _node_of(op: ir.Operation) -> tuple[int, int] | None:
    return node_of(layer_of(op) or "")


def _plain_port(value: ir.Value) -> TensorInfo | None:
    if not isinstance(value.type, ir.RankedTensorType) or str(value.type.element_type) not in NUMPY_TYPES:
        return None
    return TensorInfo("tap", tuple(value.type.shape), NUMPY_TYPES[str(value.type.element_type)], None)
