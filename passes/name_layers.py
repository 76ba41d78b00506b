"""The pass `name-layers`."""

from collections import Counter
from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.attributes import from_attribute, to_attribute
from tosajit.dialects.locations import named
from tosajit.dialects.modules import body, create, operations, set_stage
from tosajit.dialects.names import constant_type, layer_name, layer_type

from .base import Compilation, Pass

# In these the activation is inside the cell, not applied to the result.
_RECURRENT = ("LSTM", "RNN", "SVDF")


@dataclass(frozen=True)
class NameLayers(Pass):
    """Name every layer and constant after its node's index, and make each fused activation a layer of its own."""

    takes = ("tfl",)
    required = True

    def run(self, compilation: Compilation) -> None:
        name_layers(compilation.module)


def name_layers(module: ir.Module) -> None:
    with module.context, ir.Location.unknown():
        for subgraph, function in tfl.subgraphs(module).items():
            for node in tfl.nodes(function):
                _split_activation(node)
            _name(function, subgraph)
        set_stage(module, "named")


def _split_activation(node: ir.Operation) -> None:
    key = "fused_activation_function"
    if key not in node.attributes or len(node.results) != 1 or tfl.operator_of(node).endswith(_RECURRENT):
        return
    function = from_attribute(node.attributes[key])
    del node.attributes[key]
    if function != "NONE":
        with ir.InsertionPoint.after(node):
            activation = create("tfl.activation", [node.result], [node.result.type], function=function)
        activation.attributes["node"] = to_attribute(tfl.index_of(node))
        node.result.replace_all_uses_except(activation.result, activation)


def _name(function: ir.Operation, subgraph: int) -> None:
    taken: Counter[tuple[str, int]] = Counter()
    unnamed = {op.result: op for op in operations(body(function)) if op.name in ("tfl.const", "tfl.variable")}

    def name(op: ir.Operation, layer: str, index: int) -> None:
        op.location = named(layer_name(layer, index, subgraph, taken[layer, index]))
        taken[layer, index] += 1

    nodes = tfl.nodes(function)
    for node in nodes:
        operator = tfl.operator_of(node)
        index = tfl.index_of(node)
        name(node, layer_type(operator), index)
        for position, operand in enumerate(node.operands):
            if (source := unnamed.pop(operand, None)) is not None:
                name(source, constant_type(operator, position) if source.name == "tfl.const" else "Variable", index)
    after_last = 1 + max(map(tfl.index_of, nodes), default=-1)
    for source in unnamed.values():  # which no node reads
        name(source, "Constant" if source.name == "tfl.const" else "Variable", after_last)
