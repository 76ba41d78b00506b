"""Running tflite-micro's kernels, for `compare`."""

import math
from collections.abc import Sequence

import numpy as np

from ..tflite.editing import compact, part, reshaped
from ..tflite.records import Subgraph
from ..tflite.shapes import infer
from ..tflite.writer import write
from .child import Child, Excerpt

# Generous bounds on what tflite-micro takes from its arena. Pages that it does not touch cost nothing.
_BYTES_A_VALUE = 16  # the widest value, and a 64-bit sum for it
_BYTES_A_TENSOR = 2048  # its record, and its share of the nodes' tables
_SPARE_BYTES = 1 << 20


class MicroChild(Child):
    def run_micro(self, excerpt: Excerpt, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """One call of a new interpreter."""
        graphs = self._with_shapes(excerpt, inputs)
        content = write(compact(graphs))
        return self._ask("tflite-micro", "run_micro", content, _arena_bytes(graphs), list(inputs), len(excerpt.outputs))

    def _with_shapes(self, excerpt: Excerpt, inputs: Sequence[np.ndarray]) -> list[Subgraph]:
        """tflite-micro computes no shapes, and those in the file may be stale or for other inputs."""
        first, *others = part(self.graphs, excerpt.subgraph, excerpt.nodes, excerpt.inputs, excerpt.outputs)
        first = reshaped(first, {tensor: array.shape for tensor, array in zip(excerpt.inputs, inputs, strict=True)})
        inferred = infer([first, *others], 0, range(len(first.nodes)))
        return [reshaped(first, inferred.shapes), *others]


def _arena_bytes(graphs: Sequence[Subgraph]) -> int:
    tensors = [graph.tensors[index] for graph in graphs for index in graph.used]
    values = sum(math.prod(tensor.shape) for tensor in tensors)
    return values * _BYTES_A_VALUE + len(tensors) * _BYTES_A_TENSOR + _SPARE_BYTES
