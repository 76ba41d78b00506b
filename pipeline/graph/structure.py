"""Changes to which node reads what. Each function gives a new subgraph."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from tosajit.dialects.errors import InputError

from ..tflite.editing import folded, has_resources
from ..tflite.records import Node, Subgraph, Tensor


def with_tensor(graph: Subgraph, index: int, tensor: Tensor) -> Subgraph:
    """An index one past the last adds it."""
    return replace(graph, tensors=[*graph.tensors[:index], tensor, *graph.tensors[index + 1 :]])


def with_node(graph: Subgraph, node: Node) -> Subgraph:
    """In place of the node with its index, or else at the end."""
    position = graph.positions.get(node.index, len(graph.nodes))
    return ordered(replace(graph, nodes=[*graph.nodes[:position], node, *graph.nodes[position + 1 :]]))


def with_nodes(graph: Subgraph, positions: Collection[int]) -> Subgraph:
    return replace(graph, nodes=[node for position, node in enumerate(graph.nodes) if position in positions])


def _sources(graph: Subgraph, node: Node) -> Iterator[int]:
    """The positions of the nodes that it must follow. A variable may be read before it is written."""
    return (graph.writers[i] for i in node.inputs if i in graph.writers and not graph.tensors[i].is_variable)


def ordered(graph: Subgraph) -> Subgraph:
    """A node that comes too late moves to just before its first reader."""
    done: dict[int, Node] = {}
    for start in range(len(graph.nodes)):
        path = {start: None}
        while path:
            node = graph.nodes[position := next(reversed(path))]
            source = next((each for each in _sources(graph, node) if each not in done), None)
            if source in path:
                raise InputError(f"{node} would depend on its own result")
            if source is None:
                done[position] = node
                del path[position]
            else:
                path[source] = None
    return replace(graph, nodes=list(done.values()))


def redirected(graph: Subgraph, old: int, new: int) -> Subgraph:
    """What read `old` reads `new`, except for the nodes that lead to `new`."""

    def moved(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(new if i == old else i for i in indices)

    spared = needed(graph, [graph.writers[new]] if new in graph.writers else [])
    nodes = [
        replace(node, inputs=moved(node.inputs)) if old in node.inputs and position not in spared else node
        for position, node in enumerate(graph.nodes)
    ]
    return ordered(replace(graph, nodes=nodes, outputs=moved(graph.outputs)))


def needed(graph: Subgraph, roots: Iterable[int]) -> set[int]:
    """Some positions, and those of the nodes that they depend on."""
    found = set(roots)
    for position in reversed(range(len(graph.nodes))):
        if position in found:
            found.update(_sources(graph, graph.nodes[position]))
    return found


def producers(graph: Subgraph) -> list[int]:
    """The positions of the nodes that write the outputs."""
    return [graph.writers[i] for i in graph.outputs if i in graph.writers]


def live(graph: Subgraph) -> set[int]:
    """The positions of the nodes that lead to an output or to a variable."""
    effects = [
        position
        for position, node in enumerate(graph.nodes)
        if not node.outputs
        or any(graph.tensors[i].is_variable for i in node.outputs)
        or (node.operator in ("WHILE", "IF") and has_resources(graph))
    ]
    return needed(graph, producers(graph) + effects)


def state_of(graph: Subgraph, tensors: Iterable[int]) -> set[Hashable]:
    """The variables among some tensors. Several handles may name one resource."""
    found: set[Hashable] = set()
    for i in tensors:
        if i != -1 and graph.tensors[i].is_variable:
            found.add(i)
        elif i in graph.writers and graph.tensors[i].dtype == "resource":
            found.add(str(graph.nodes[graph.writers[i]].options))
    return found


def bypassed(graph: Subgraph, index: int) -> Subgraph:
    """Without the node of this index. Its first input that is no constant stands in for its result."""
    node = graph.nodes[position := graph.positions[index]]
    if node.operator == "CALL_ONCE" and has_resources(graph):
        raise InputError(f"{node} gives the variables their first values, so the nodes that use them need it")
    fixed = folded(graph)
    present = [i for i in node.inputs if i != -1]
    sources = [i for i in present if not graph.tensors[i].is_source and graph.writers.get(i) not in fixed] or present
    graph = with_nodes(graph, set(range(len(graph.nodes))) - {position})
    read = {*graph.outputs, *(i for each in graph.nodes for i in each.inputs)}
    if read.isdisjoint(node.outputs):
        return graph
    if len(node.outputs) > 1 or not sources:
        raise InputError(f"{node} has no input to stand in for each result: `replace` its results, or `cut` the graph")
    source, (result,) = sources[0], node.outputs
    if node.operator in ("QUANTIZE", "DEQUANTIZE", "CAST") and source in graph.inputs and source not in read:
        return replace(graph, inputs=tuple(result if i == source else i for i in graph.inputs))
    return redirected(graph, result, source)


def renamed(graph: Subgraph, index: int, name: str) -> Subgraph:
    def entries(pairs: tuple[tuple[str, int], ...], ports: tuple[int, ...]) -> tuple[tuple[str, int], ...]:
        if any(old == name and ports[position] != index for old, position in pairs):
            raise InputError(f"the name {name!r} is taken, in the signature")
        return tuple({name if ports[position] == index else old: position for old, position in pairs}.items())

    graph = with_tensor(graph, index, replace(graph.tensors[index], name=checked_name(graph, name)))
    signatures = [
        replace(s, inputs=entries(s.inputs, graph.inputs), outputs=entries(s.outputs, graph.outputs))
        for s in graph.signatures
    ]
    return replace(graph, signatures=signatures)


def with_ports(graph: Subgraph, inputs: Sequence[int], outputs: Sequence[int]) -> Subgraph:
    """Signatures keep their names for the tensors that stay, and know a new one by its own name."""

    def entries(
        pairs: Iterable[tuple[str, int]], old: Sequence[int], new: Sequence[int]
    ) -> tuple[tuple[str, int], ...]:
        found = {name: new.index(old[position]) for name, position in pairs if old[position] in new}
        for position, index in enumerate(new):
            if index not in old:
                found[unique(graph.tensors[index].name, found)] = position
        return tuple(found.items())

    if twice := [index for index in inputs if inputs.count(index) > 1]:
        raise InputError(f"the {describe(graph, twice[0])} would be an input twice")
    signatures = [
        replace(s, inputs=entries(s.inputs, graph.inputs, inputs), outputs=entries(s.outputs, graph.outputs, outputs))
        for s in graph.signatures
    ]
    for index in inputs:
        if index not in graph.inputs:
            graph = _detached(graph, index)
    return replace(graph, inputs=tuple(inputs), outputs=tuple(outputs), signatures=signatures)


def _detached(graph: Subgraph, index: int) -> Subgraph:
    """The tensor no longer has a value or a producer, which writes another instead."""
    tensor = graph.tensors[index]
    if index not in graph.writers:
        return with_tensor(graph, index, replace(tensor, data=None, sparsity={}))
    node, spare = graph.nodes[graph.writers[index]], len(graph.tensors)
    graph = with_tensor(graph, spare, replace(tensor, name=fresh_name(graph, tensor.name)))
    return with_node(graph, replace(node, outputs=tuple(spare if i == index else i for i in node.outputs)))


def unique(name: str, taken: Collection[str]) -> str:
    return next(each for i in range(len(taken) + 1) if (each := f"{name}.{i}" if i else name) not in taken)


def fresh_name(graph: Subgraph, name: str) -> str:
    return unique(name, {graph.tensors[i].name for i in graph.used})


def checked_name(graph: Subgraph, name: object) -> str:
    if not isinstance(name, str) or not name.isprintable() or not name:
        raise InputError(f"expected a name as printable text, found {name!r}")
    if taken := [i for i in graph.used if graph.tensors[i].name == name]:
        raise InputError(f"the name is taken by the {describe(graph, taken[0])}")
    return name


def describe(graph: Subgraph, index: int) -> str:
    """A tensor, with a node by which to find it."""
    node = next((node for node in graph.nodes if index in node.outputs + node.inputs), None)
    return f"tensor {graph.tensors[index].name!r:.200}" + (f" of {node}" if node else "")


def with_own_input(graph: Subgraph, node: Node, position: int, tensor: Tensor) -> Subgraph:
    """Change a constant for this node alone."""
    index = node.inputs[position]
    if sum(each.inputs.count(index) for each in graph.nodes) == 1 and index not in graph.outputs:
        return with_tensor(graph, index, tensor)
    inputs = (*node.inputs[:position], len(graph.tensors), *node.inputs[position + 1 :])
    graph = with_tensor(graph, len(graph.tensors), replace(tensor, name=fresh_name(graph, tensor.name)))
    return with_node(graph, replace(node, inputs=inputs))
