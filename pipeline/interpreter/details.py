"""A model's tensors and nodes in the dictionaries that LiteRT's `Interpreter` returns."""

from copy import deepcopy
from typing import Any

import numpy as np

from ..tflite.records import Node, Subgraph, Tensor

Details = dict[str, Any]

_STAND_INS = {
    "int2": "int8", "int4": "int8", "uint4": "uint8", "bfloat16": "uint16", "string": "bytes",
    "resource": "object", "variant": "object",
}  # fmt: skip


def scalar_type(tensor: Tensor) -> type[np.generic]:
    name = "uint8" if tensor.dtype.startswith("type") else _STAND_INS.get(tensor.dtype, tensor.dtype)
    return np.dtype(name).type


def tensor_details(tensor: Tensor, index: int, shape: tuple[int, ...]) -> Details:
    q = tensor.quantization
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(tensor.shape_signature or shape, np.int32),
        "dtype": scalar_type(tensor),
        "quantization": (q.scale, q.zero_point) if q and not q.per_channel else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(q.scales if q else (), np.float32),
            "zero_points": np.array(q.zero_points if q else (), np.int64).astype(np.int32),
            "quantized_dimension": q.axis if q else 0,
            "block_size": 0,
        },
        "sparsity_parameters": deepcopy(tensor.sparsity),
    }


def node_details(graph: Subgraph, node: Node, index: int) -> Details:
    return {
        "index": index,
        "op_name": node.options["code"] if node.operator == "CUSTOM" else node.operator,
        "inputs": np.array(node.inputs, np.int32),
        "outputs": np.array(node.outputs, np.int32),
        "operand_types": [scalar_type(graph.tensors[i]) for i in node.inputs if i != -1],
        "result_types": [scalar_type(graph.tensors[i]) for i in node.outputs],
    }
