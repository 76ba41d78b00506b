"""New shapes for a subgraph's inputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..tflite.editing import Shape, descendants, folded, reshaped
from ..tflite.records import Node, Subgraph
from .structure import with_node, with_own_input


def resized(graph: Subgraph, shapes: Mapping[int, Shape]) -> Subgraph:
    """Converters write the batch size into RESHAPEs and recurrent state. When it changes, so do those."""
    batches = {(graph.tensors[i].shape[0], shape[0]) for i, shape in shapes.items() if shape and graph.tensors[i].shape}
    if len(changes := [(old, new) for old, new in batches if old != new]) == 1:
        old, new = changes[0]
        readers = [position for position, node in enumerate(graph.nodes) if not shapes.keys().isdisjoint(node.inputs)]
        for node in [graph.nodes[position] for position in sorted(descendants(graph, readers) - folded(graph))]:
            if node.operator == "RESHAPE":
                graph = _with_batch(graph, node, old, new)
            variables = {i: graph.tensors[i].shape for i in node.inputs if i != -1 and graph.tensors[i].is_variable}
            shapes = {i: (new, *shape[1:]) for i, shape in variables.items() if shape[:1] == (old,)} | dict(shapes)
    return reshaped(graph, shapes)


def _with_batch(graph: Subgraph, node: Node, old: int, new: int) -> Subgraph:
    """Only where both the input and the result start with the batch."""

    def batched(sizes: np.ndarray | None) -> np.ndarray | None:
        if sizes is None or sizes.ndim != 1 or sizes[:1].tolist() != [old]:
            return sizes
        return np.array([new if -1 in sizes else -1, *sizes[1:]], sizes.dtype)

    if not node.inputs or graph.tensors[node.inputs[0]].shape[:1] != (old,):
        return graph
    if node.options:
        node = replace(node, options={"new_shape": batched(node.options.get("new_shape"))})
        graph = with_node(graph, node)
    if node.inputs[1:2] in ((), (-1,)) or (sizes := graph.tensors[node.inputs[1]]).data is None:
        return graph
    return with_own_input(graph, node, 1, replace(sizes, data=batched(sizes.data)))
