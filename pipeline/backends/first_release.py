"""The partitions of release 0.1.0. Its pickles hold the variables unnamed, in an order that follows the partitions."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from tosajit.dialects.kernel import aligned

from ..model import Variables
from ..tflite.editing import callees
from ..tflite.records import Node, Subgraph
from .assignment import Assignment
from .parts import CHANCE, LitertPart, Part

_OPERATORS = """AudioSpectrogram BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN BITCAST BUCKETIZE
CONV_3D_TRANSPOSE DILATE FAKE_QUANT HASHTABLE_LOOKUP MATRIX_DIAG MATRIX_SET_DIAG Mfcc NON_MAX_SUPPRESSION_V4
NON_MAX_SUPPRESSION_V5 REDUCE_WINDOW SPARSE_TO_DENSE STABLEHLO_ADD STABLEHLO_AND STABLEHLO_CASE STABLEHLO_GATHER
STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_PAD STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER
STABLEHLO_SHIFT_LEFT UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD"""
_TYPES = {"bfloat16", "int2", "uint4", "uint16", "uint32"}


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
    offsets = accumulate(map(aligned, sizes.values()), initial=0)
    return {name: block[offset:][:size] for (name, size), offset in zip(sizes.items(), offsets, strict=False)}


def _is_later(graph: Subgraph, node: Node) -> bool:
    if any(graph.tensors[i].scale_tensors for i in node.inputs if i >= 0):
        return True
    results = [graph.tensors[i] for i in node.outputs]
    if node.operator == "QUANTIZE":
        return any(y.dtype in ("int4", "uint4") or (y.quantization and y.quantization.per_channel) for y in results)
    makes_float16 = any(y.dtype == "float16" for y in results) and node.operator not in ("DENSIFY", "GATHER", "RESHAPE")
    dtypes = {graph.tensors[i].dtype for i in (*node.inputs, *node.outputs) if i >= 0}
    return makes_float16 or node.code in _OPERATORS.split() or not dtypes.isdisjoint(_TYPES)
