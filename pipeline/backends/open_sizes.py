"""Which results have sizes that depend on data. Code for what follows them would be compiled again for each size."""

from ..tflite.editing import folded
from ..tflite.records import Subgraph

_ALWAYS = ("UNIQUE", "WHERE", "SKIP_GRAM", "SEGMENT_SUM")
_BY_OPERANDS = {
    "BROADCAST_TO": (1,), "FILL": (0,), "MIRROR_PAD": (1,), "MULTINOMIAL": (1,), "ONE_HOT": (1,), "PAD": (1,),
    "PADV2": (1,), "RANDOM_STANDARD_NORMAL": (0,), "RANDOM_UNIFORM": (0,), "RANGE": (0, 1, 2), "RESHAPE": (1,),
    "RESIZE_BILINEAR": (1,), "RESIZE_NEAREST_NEIGHBOR": (1,), "SCATTER_ND": (2,), "SLICE": (2,),
    "SPARSE_TO_DENSE": (1,), "SPLIT_V": (1,), "STRIDED_SLICE": (1, 2, 3), "TILE": (1,), "TOPK_V2": (1,),
}  # fmt: skip
_BY_FILE = ("IF", "WHILE", "READ_VARIABLE")
"""Only the converter knows, and marks such a size as -1."""


def sized_by_data(graph: Subgraph) -> list[int]:
    """The positions of those nodes. To miss one costs time, but changes no result."""
    fixed = {i for position in folded(graph) for i in graph.nodes[position].outputs}
    varying = {*graph.inputs, *graph.writers} - fixed
    return [
        position
        for position, node in enumerate(graph.nodes)
        if node.operator in _ALWAYS
        or any(i in varying for at, i in enumerate(node.inputs) if at in _BY_OPERANDS.get(node.operator, ()))
        or (node.operator in _BY_FILE and any(-1 in graph.tensors[i].shape_signature for i in node.outputs))
    ]
