"""Checking that a subgraph's nodes write each tensor once, and before any node reads it."""

from tosajit.dialects.errors import ModelError

from .records import Subgraph


def check_dataflow(graph: Subgraph) -> None:
    inputs, writers = set(graph.inputs), dict[int, int]()

    def node(position: int) -> str:
        return f"node {position} ({graph.nodes[position].operator})"

    def tensor(index: int) -> str:
        return f"tensor {index} ({graph.tensors[index].name[:200]!r})"

    for position, each in enumerate(graph.nodes):
        for index in each.outputs:
            if index in writers and not graph.tensors[index].is_variable:
                raise ModelError(f"{tensor(index)} is written twice: by {node(writers[index])} and by {node(position)}")
            if index in inputs or graph.tensors[index].data is not None:
                kind = "an input" if index in inputs else "a constant"
                raise ModelError(f"{node(position)} writes {tensor(index)}, which is {kind}")
            writers[index] = position

    for position, reads in enumerate([*(each.inputs for each in graph.nodes), graph.outputs]):
        for index in reads:
            if index == -1 or index in inputs or writers.get(index, position) < position:
                continue
            if graph.tensors[index].is_source and writers.get(index) != position:
                continue
            if index not in writers:
                reader = f"{node(position)} reads" if position < len(graph.nodes) else "an output is"
                raise ModelError(f"{reader} {tensor(index)}, which no node writes")
            cause = "a cycle" if _depends(graph, writers, writers[index], position) else "the nodes are out of order"
            raise ModelError(f"{cause}: {node(position)} reads {tensor(index)} before {node(writers[index])} writes it")


def _depends(graph: Subgraph, writers: dict[int, int], node: int, on: int) -> bool:
    reached, pending = {node}, [node]
    while pending:
        earlier = {writers[index] for index in graph.nodes[pending.pop()].inputs if index in writers} - reached
        reached |= earlier
        pending += earlier
    return on in reached
