"""A part of a subgraph, with nothing else in it."""

from collections.abc import Collection, Sequence

from ..tflite.editing import reads, self_contained
from ..tflite.records import Subgraph
from .structure import needed, producers, state_of, with_nodes, with_ports


def cut_nodes(graph: Subgraph, positions: Collection[int]) -> Subgraph:
    """Its outputs are the results that the nodes gave to others, or to nobody."""
    kept = self_contained(graph, positions)
    inside = {i for at in kept for i in graph.nodes[at].inputs}
    outside = {i for at, node in enumerate(graph.nodes) if at not in kept for i in node.inputs}.union(graph.outputs)
    results = [i for at in sorted(positions) for i in graph.nodes[at].outputs if graph.tensors[i].dtype != "resource"]
    outputs = [i for i in results if i in outside or i not in inside]
    return with_ports(with_nodes(graph, kept), reads(graph, kept), outputs)


def cut_between(graph: Subgraph, inputs: Sequence[int], outputs: Sequence[int]) -> Subgraph:
    """It also takes those of the graph's inputs that it still needs, and updates the variables that it reads."""
    graph = with_ports(graph, list(dict.fromkeys([*inputs, *graph.inputs])), outputs)
    kept = needed(graph, producers(graph))
    while updates := _updates(graph, kept) - kept:
        kept = needed(graph, kept | updates)
    graph = with_nodes(graph, set(self_contained(graph, kept)))
    read = {*inputs, *outputs, *(i for node in graph.nodes for i in node.inputs)}
    return with_ports(graph, [i for i in graph.inputs if i in read], outputs)


def _updates(graph: Subgraph, readers: Collection[int]) -> set[int]:
    state = {key for at in readers for key in state_of(graph, graph.nodes[at].inputs)}
    return {at for at, node in enumerate(graph.nodes) if state & state_of(graph, node.outputs or node.inputs)}
