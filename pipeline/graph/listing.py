"""A graph as a few lines of text."""

from ..tflite.records import Node, Subgraph
from .handles import type_text

_MOST_NODES = 100


def listing(graph: Subgraph) -> str:
    """Node 3's result is `%3`. The middle of a long graph is left out."""
    lines = [_line(graph, node) for node in graph.nodes]
    if len(lines) > _MOST_NODES:
        lines[_MOST_NODES // 2 : -_MOST_NODES // 2] = [f"... {len(lines) - _MOST_NODES} more nodes"]
    inputs = [f"{_source(graph, i)} = input {_port(graph, i)}" for i in graph.inputs]
    outputs = [f"output {_port(graph, i)} = {_source(graph, i)}" for i in graph.outputs]
    return "\n  ".join([f"Graph of {len(graph.nodes)} nodes", *inputs, *lines, *outputs])


def _port(graph: Subgraph, index: int) -> str:
    return f"{graph.tensors[index].name!r} {type_text(graph.tensors[index])}"


def _line(graph: Subgraph, node: Node) -> str:
    operands = ", ".join(_source(graph, i) for i in node.inputs)
    activation = node.options.get("fused_activation_function", "NONE")
    results = ", ".join(type_text(graph.tensors[i]) for i in node.outputs)
    call = f"{repr(node.code)[1:-1]}({operands}){'' if activation == 'NONE' else f' {activation}'}"
    return f"%{node.index} = {call}" + (f" -> {results}" if results else "")


def _source(graph: Subgraph, index: int) -> str:
    if index in graph.inputs:
        return f"%in{graph.inputs.index(index)}"
    if index in graph.writers:
        node = graph.nodes[graph.writers[index]]
        return f"%{node.index}" + (f".{node.outputs.index(index)}" if len(node.outputs) > 1 else "")
    return "None" if index == -1 else type_text(graph.tensors[index])
