"""What a node's operands have in place of plain scales, as attributes of its op."""

from typing import Any

import numpy as np

from tosajit.dialects import tfl

from . import newer
from .records import Node, Subgraph, Tensor

_TAKING_BLOCKS = ("FULLY_CONNECTED", "EMBEDDING_LOOKUP")


def quantization_attributes(graph: Subgraph, node: Node) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for position, index in enumerate((*node.inputs, *node.outputs)):
        if index == -1 or "details" not in (tensor := graph.tensors[index]).extras:
            continue
        are_weights = position == 1 and node.operator in _TAKING_BLOCKS
        if kind := _unknown_kind(graph, tensor, are_weights):
            return {tfl.UNKNOWN_QUANTIZATION: kind}
        scales = np.asarray(graph.tensors[tensor.scale_tensors[0]].data)
        found[tfl.BLOCK_SCALES] = scales.reshape(tensor.shape[0], -1)
    return found


def _unknown_kind(graph: Subgraph, tensor: Tensor, are_weights: bool) -> str | None:
    """None for a matrix whose rows are cut into blocks, each with a scale and no zero point."""
    if not tensor.scale_tensors:
        number = tensor.extras["details"]
        return "custom quantization" if number == newer.CUSTOM else f"quantization with details of type {number}"
    if not are_weights:
        return f"block-wise quantization outside the weights of {' and '.join(_TAKING_BLOCKS)}"
    scales, zero_points = (None if i == -1 else graph.tensors[i] for i in tensor.scale_tensors)
    if zero_points:
        return "block-wise quantization with zero points"
    if not scales or scales.data is None or scales.dtype not in ("float16", "float32"):
        return "block-wise quantization without constant scales of type float16 or float32"
    size, shape = tensor.extras["blocks"]["size"], tuple(tensor.extras["blocks"]["shape"])
    along_rows = len(tensor.shape) == 2 and shape in ((), (1, size)) and size > 0 and not tensor.shape[1] % size
    if not along_rows or scales.data.size * size != tensor.shape[0] * tensor.shape[1]:
        blocks = f"blocks of {list(shape) or size} with {scales.data.size} scales"
        return f"block-wise quantization of {list(tensor.shape)} in {blocks}"
    return None
