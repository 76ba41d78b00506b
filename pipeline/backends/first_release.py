"""The partitions of release 0.1.0. Its pickles hold the variables unnamed, in an order that follows the partitions."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tosajit.dialects.errors import ExecutionError
from tosajit.dialects.signature import Quantization

from ..model import Variables
from ..tflite.editing import callees, folded
from ..tflite.records import Node, Subgraph, Tensor
from .assignment import Assignment
from .parts import CHANCE, LitertPart, Part

_OPERATORS = """AudioSpectrogram BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN BITCAST BUCKETIZE
CONV_3D_TRANSPOSE DILATE FAKE_QUANT HASHTABLE_LOOKUP MATRIX_DIAG MATRIX_SET_DIAG Mfcc NON_MAX_SUPPRESSION_V4
NON_MAX_SUPPRESSION_V5 REDUCE_WINDOW SPARSE_TO_DENSE STABLEHLO_ADD STABLEHLO_AND STABLEHLO_CASE STABLEHLO_GATHER
STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER
STABLEHLO_SHIFT_LEFT UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD"""
_TYPES = {"bfloat16", "int2", "uint4", "uint16", "uint32"}
_ON_COMPLEX = {"COMPLEX_ABS", "IMAG", "REAL", "RESHAPE", "RFFT2D"}
_TO_FLOAT16 = {"DENSIFY", "GATHER", "RESHAPE"}


class FirstReleaseAssignment(Assignment):
    def favour_litert(self) -> None:
        """It takes what that release could not compile, and no more."""
        graphs = self.graphs
        later = [
            position
            for position, node in enumerate(self.graph.nodes)
            if _is_later(self.graph, node)
            or any(_is_later(graphs[i], inner) for i in callees(graphs, node) for inner in graphs[i].nodes)
        ]
        self.leave_to_litert(later, "release 0.1.0 did not compile it")


def named_state(block: np.ndarray, parts: Sequence[Part]) -> Variables:
    """The last partition's variables come first. One byte stood for all that LiteRT held of a partition."""
    sizes: dict[str, int] = {}
    for part in parts:
        own = {name: first.size for name, first in part.first_values.items() if not name.startswith(CHANCE)}
        sizes = (dict.fromkeys(list(own)[:1], 1) if isinstance(part, LitertPart) else own) | sizes
    *offsets, total = accumulate((size + -size % 64 for size in sizes.values()), initial=0)
    if total != block.size:
        raise ExecutionError(f"expected {total} bytes of state in the pickle, found {block.size}")
    return {name: block[offset:][:size] for (name, size), offset in zip(sizes.items(), offsets, strict=True)}


def _is_later(graph: Subgraph, node: Node) -> bool:
    return node.code in _OPERATORS.split() or _has_later_type(graph, node) or _has_later_operands(graph, node)


def _has_later_type(graph: Subgraph, node: Node) -> bool:
    tensors = {i: graph.tensors[i] for i in (*node.inputs, *node.outputs) if i >= 0}
    if any(tensor.scale_tensors or tensor.dtype in _TYPES for tensor in tensors.values()):
        return True
    if pairs := {i for i, tensor in tensors.items() if tensor.dtype == "complex64"}:
        return node.operator not in _ON_COMPLEX or not pairs.isdisjoint(graph.inputs)
    return any(tensors[i].dtype == "float16" for i in node.outputs) and node.operator not in _TO_FLOAT16


def _has_later_operands(graph: Subgraph, node: Node) -> bool:
    operands = [graph.tensors[i] for i in node.inputs if i >= 0]
    results = [graph.tensors[i] for i in node.outputs]
    match node.operator, operands, results:
        case "QUANTIZE", [x], [Tensor(quantization=Quantization() as codes) as y]:
            extreme = x.dtype == "float32" and x.data is None and not 1e-38 < codes.scale < 1e33
            return y.dtype == "int4" or codes.per_channel or extreme
        case "BATCH_MATMUL", [a, b], _:
            per_channel = a.dtype != "float32" and b.quantization is not None and b.quantization.per_channel
            return per_channel or a.shape[-2 if node.options.get("adj_x") else -1] == 0
        case "RESIZE_BILINEAR" | "RESIZE_NEAREST_NEIGHBOR", [x, _], _:
            return 0 in x.shape
        case "MEAN" | "REDUCE_MAX" | "REDUCE_MIN", [x, _], [y]:
            return 0 in x.shape and 0 not in y.shape
        case "STRIDED_SLICE", [_, begin, *_], _ if begin.data is None:
            no_range = node.options.get("begin_mask", 0) | node.options.get("shrink_axis_mask", 0)
            has_range = any(not no_range >> axis & 1 for axis in range(begin.shape[0]))
            return has_range and graph.writers.get(node.inputs[1]) not in folded(graph)
    is_recurrent = node.operator.endswith(("LSTM", "RNN", "SVDF"))
    return is_recurrent and any(graph.tensors[i].is_variable for i in node.inputs if i in graph.inputs)
