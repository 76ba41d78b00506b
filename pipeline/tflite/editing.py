"""New subgraphs from old. `Graph`, the `Interpreter` and the backends all cut models with these functions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from .records import Model, Node, Subgraph, Tensor

Shape = tuple[int, ...]


def callees(graphs: Sequence[Subgraph], node: Node) -> set[int]:
    """The subgraphs that a node runs, directly or not."""
    found: set[int] = set()
    waiting = [node]
    while waiting:
        for index in _called(waiting.pop()):
            if index not in found and 0 <= index < len(graphs):
                found.add(index)
                waiting += graphs[index].nodes
    return found


def _called(node: Node) -> Iterator[int]:
    for name, value in node.options.items():
        if name.endswith("subgraph_index"):
            yield value
        elif name in ("branch_subgraph_indices", "called_computations") and value is not None:
            yield from value.tolist()


def has_resources(graph: Subgraph) -> bool:
    return any(graph.tensors[i].dtype == "resource" for i in graph.used)


def reachable(graphs: Sequence[Subgraph], entry: int) -> list[Subgraph]:
    """Those that `entry` does not need are emptied. Any subgraph may give a resource its first value."""
    needed = {entry}.union(*(callees(graphs, node) for node in graphs[entry].nodes))
    if len(needed) == len(graphs) or any(has_resources(graphs[index]) for index in needed):
        return list(graphs)
    return [graphs[i] if i in needed else Subgraph([], [], (), (), []) for i in range(max(needed) + 1)]


def reads(graph: Subgraph, nodes: Iterable[int]) -> tuple[int, ...]:
    """The tensors that the nodes at some positions need from the model's inputs and from other nodes."""
    inside = [graph.nodes[i] for i in nodes]
    outside = {*graph.inputs, *graph.writers} - {i for node in inside for i in node.outputs}
    return tuple(dict.fromkeys(i for node in inside for i in node.inputs if i in outside))


def folded(graph: Subgraph) -> set[int]:
    """The positions of the nodes whose results follow from constants and shapes alone."""
    known = {-1, *(i for i, tensor in enumerate(graph.tensors) if tensor.data is not None)}
    found = set()
    for position, node in enumerate(graph.nodes):
        is_fixed = node.operator != "READ_VARIABLE" and not node.operator.startswith(("RANDOM", "MULTINOMIAL"))
        if node.operator in ("SHAPE", "RANK") or (is_fixed and known.issuperset(node.inputs)):
            found.add(position)
            known.update(node.outputs)
    return found


def with_folded(graph: Subgraph, nodes: Iterable[int]) -> list[int]:
    """Some positions, and those of the nodes that compute their weights and shapes."""
    chosen, fixed = set(nodes), folded(graph)
    for position in reversed(range(len(graph.nodes))):
        if position in chosen:
            chosen |= {graph.writers.get(i, -1) for i in graph.nodes[position].inputs} & fixed
    return sorted(chosen)


def descendants(graph: Subgraph, nodes: Iterable[int]) -> set[int]:
    """Some positions, and those of all nodes that depend on them."""
    found = set(nodes)
    for position, node in enumerate(graph.nodes):
        if any(graph.writers.get(i) in found for i in node.inputs):
            found.add(position)
    return found


def part(
    graphs: Sequence[Subgraph], entry: int, nodes: Iterable[int], inputs: Sequence[int], outputs: Sequence[int]
) -> list[Subgraph]:
    """A model whose first subgraph has the nodes at some positions of `entry`. Nodes and tensors keep their indices."""
    whole = graphs[entry]
    first = Subgraph(whole.tensors, [whole.nodes[i] for i in nodes], tuple(inputs), tuple(outputs), [])
    return reachable([first, *(replace(graph, signatures=[]) for graph in graphs[1:])], 0)


def self_contained(graph: Subgraph, nodes: Iterable[int]) -> list[int]:
    """Some positions, and those of the nodes that give them their weights, their shapes and their first state."""
    chosen = with_folded(graph, nodes)
    tensors = [graph.tensors[i] for position in chosen for i in graph.nodes[position].inputs if i != -1]
    if any(tensor.dtype == "resource" for tensor in tensors):
        return sorted({*chosen, *(at for at, node in enumerate(graph.nodes) if node.operator == "CALL_ONCE")})
    return chosen


def compact(graphs: Sequence[Subgraph]) -> Model:
    """Without the tensors that nothing uses."""
    return Model([with_tensors(graph, sorted(graph.used)) for graph in graphs])


def reshaped(graph: Subgraph, shapes: Mapping[int, Shape]) -> Subgraph:
    tensors = [tensor.with_shape(shapes[i]) if i in shapes else tensor for i, tensor in enumerate(graph.tensors)]
    return replace(graph, tensors=tensors)


def with_tensors(graph: Subgraph, kept: Sequence[int]) -> Subgraph:
    """Only these tensors, in this order. They must include those that are used."""
    new = {-1: -1} | {old: index for index, old in enumerate(kept)}

    def moved(indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(new[i] for i in indices)

    def tensor(old: Tensor) -> Tensor:
        if not old.scale_tensors:
            return old
        return replace(
            old, extras=old.extras | {"blocks": old.extras["blocks"] | {"tensors": moved(old.scale_tensors)}}
        )

    nodes = [
        replace(node, inputs=moved(node.inputs), outputs=moved(node.outputs), intermediates=moved(node.intermediates))
        for node in graph.nodes
    ]
    tensors = [tensor(graph.tensors[i]) for i in kept]
    return replace(graph, tensors=tensors, nodes=nodes, inputs=moved(graph.inputs), outputs=moved(graph.outputs))
