"""Cutting a subgraph into partitions, each for one backend."""

from collections.abc import Sequence
from dataclasses import dataclass

from tosajit.dialects.names import node_of

from ..recipe import Recipe
from ..tflite.editing import Shape, callees, part, reads
from ..tflite.records import Node, Subgraph

_VARIABLE_OPERATORS = ("READ_VARIABLE", "ASSIGN_VARIABLE")


@dataclass(frozen=True)
class Partition:
    backend: str
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    """Tensor indices, as are `outputs`."""
    outputs: tuple[int, ...]


def uses_variables(graphs: Sequence[Subgraph], node: Node) -> bool:
    """Whether it reads or assigns a resource variable at run time."""
    inner = [] if node.operator == "CALL_ONCE" else [n for i in callees(graphs, node) for n in graphs[i].nodes]
    return any(each.operator in _VARIABLE_OPERATORS for each in (node, *inner))


def stateful_nodes(graphs: Sequence[Subgraph], entry: int) -> list[int]:
    return [i for i, node in enumerate(graphs[entry].nodes) if uses_variables(graphs, node)]


def partition(
    graphs: Sequence[Subgraph], entry: int, backends: Sequence[str], outputs: Sequence[int]
) -> list[Partition]:
    """`backends` has one for each node. A partition takes every node of its backend whose operands are ready."""
    graph = graphs[entry]
    shared = shared_nodes(graphs, graph, backends, outputs)
    stateful = stateful_nodes(graphs, entry)
    needs = dependencies(graph, shared, stateful)
    waiting, done, groups = [i for i in range(len(graph.nodes)) if i not in shared], set[int](), []
    while waiting:
        backend, group = backends[waiting[0]], set[int]()
        for i in waiting:
            if backends[i] == backend and needs[i] - shared <= done:
                group |= {i} | needs[i] & shared
                done.add(i)
        waiting = [i for i in waiting if i not in done]
        groups.append((backend, tuple(sorted(group))))

    partitions, wanted = list[Partition](), set(outputs)
    for backend, members in reversed(groups):
        results = tuple(t for i in members if i not in shared for t in graph.nodes[i].outputs if t in wanted)
        if results or not set(members).isdisjoint(stateful):
            partitions.insert(0, Partition(backend, members, reads(graph, members), results))
            wanted.update(partitions[0].inputs)
    return partitions


def recipe_of(
    recipe: Recipe, graphs: Sequence[Subgraph], entry: int, piece: Partition, shapes: Sequence[Shape]
) -> Recipe:
    """For a partition with inputs of these shapes. Its layers are named as in the whole model."""
    from ..tflite.importer import import_model

    module = import_model(part(graphs, entry, piece.nodes, piece.inputs, piece.outputs), dict(enumerate(shapes)))
    nodes = {(0, graphs[entry].nodes[i].index) for i in piece.nodes}
    schedule = tuple((layer, tuning) for layer, tuning in recipe.options.schedule if node_of(layer) in nodes)
    return recipe.for_module(module, signature=None, schedule=schedule)


def shared_nodes(
    graphs: Sequence[Subgraph], graph: Subgraph, backends: Sequence[str], outputs: Sequence[int]
) -> set[int]:
    """The nodes whose results are known at compile time: weights, shapes, handles and first values.

    Passed between partitions these would no longer be constants, so each partition that needs one has a copy.
    """
    known, shared = {-1, *(i for i, tensor in enumerate(graph.tensors) if tensor.data is not None)}, set()
    for i, node in enumerate(graph.nodes):
        folds = node.operator in ("SHAPE", "RANK") or (known.issuperset(node.inputs) and not callees(graphs, node))
        folds &= backends[i] != "litert" and node.operator not in _VARIABLE_OPERATORS
        if (folds or node.operator in ("CALL_ONCE", "VAR_HANDLE", "HASHTABLE")) and set(outputs).isdisjoint(
            node.outputs
        ):
            shared.add(i)
            known.update(node.outputs)
    return shared


def dependencies(graph: Subgraph, shared: set[int], stateful: Sequence[int]) -> list[set[int]]:
    """The nodes that each must follow, looking through the shared ones. Those that use variables keep their order."""
    writers = {tensor: i for i, node in enumerate(graph.nodes) for tensor in node.outputs}
    initializers = {i for i in shared if graph.nodes[i].operator == "CALL_ONCE"}
    previous = dict(zip(stateful[1:], stateful, strict=False))
    needs: list[set[int]] = []
    for i, node in enumerate(graph.nodes):
        direct = {writers[tensor] for tensor in node.inputs if writers.get(tensor, i) < i}
        needs.append(direct.union(*(needs[j] for j in direct & shared), [previous[i]] if i in previous else []))
        if i in stateful or node.operator.startswith("HASHTABLE_"):
            needs[i] |= initializers
    return needs
