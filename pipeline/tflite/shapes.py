"""The shapes of nodes' results, as their lowerings compute them. Shapes have no other definition."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tosajit.dialects.attributes import borrowing, from_attribute
from tosajit.dialects.errors import UnsupportedError
from tosajit.dialects.limits import budget
from tosajit.dialects.modules import entry_function
from tosajit.passes.name_layers import name_layers
from tosajit.passes.tfl_to_tosa import try_lowering
from tosajit.passes.tfl_to_tosa.registry import LOWERINGS, MOVABLE

from ..options import checked_options
from .editing import Shape, callees, has_resources, part, reads, with_folded
from .importer import import_model
from .records import Node, Subgraph


class Inferred(NamedTuple):
    shapes: dict[int, Shape]
    """By tensor index."""
    refusals: dict[int, str]
    """By node index."""


def has_lowering(node: Node) -> bool:
    return (f"CUSTOM:{node.options['code']}" if node.operator == "CUSTOM" else node.operator) in LOWERINGS


def infer(graphs: Sequence[Subgraph], entry: int, nodes: Collection[int]) -> Inferred:
    """Lower the nodes at some positions, with the shapes that are stated for what they read from others."""
    graph = graphs[entry]
    if has_resources(graph):  # whose shapes follow from what is assigned, wherever that is
        nodes = range(len(graph.nodes))
    positions = with_folded(graph, nodes)
    results = [i for at in nodes for i in graph.nodes[at].outputs if graph.tensors[i].dtype in MOVABLE]
    piece = part(graphs, entry, positions, reads(graph, positions), results)
    with borrowing(), budget(sum(map(_stored_bytes, graphs))):
        module = import_model(piece)
        name_layers(module)
        try:
            lowered, verdicts = try_lowering(module, checked_options())
        except UnsupportedError as error:
            return Inferred({}, {graph.nodes[at].index: str(error) for at in nodes})
    types = from_attribute(entry_function(lowered).attributes["function_type"]).results

    refused = {(each.subgraph, each.index): str(each.reason) for each in verdicts if not each.supported}
    refusals = {index: reason for (subgraph, index), reason in refused.items() if not subgraph}
    for node in piece[0].nodes:
        called = callees(graphs, node)
        if inner := [f"in subgraph {key[0]}, {reason}" for key, reason in refused.items() if key[0] in called]:
            refusals[node.index] = inner[0]
    guessed = {each.index for each in verdicts if each.reason and not each.subgraph} | refusals.keys()
    shapes = {
        i: tuple(held.shape[:-1] if graph.tensors[i].dtype == "complex64" else held.shape)
        for i, held in zip(results, types, strict=False)  # the state follows
        if graph.nodes[graph.writers[i]].index not in guessed
    }
    return Inferred(shapes, refusals)


def _stored_bytes(graph: Subgraph) -> int:
    """About what it takes in a file."""
    return sum(64 + (0 if tensor.data is None else tensor.data.nbytes) for tensor in graph.tensors)
