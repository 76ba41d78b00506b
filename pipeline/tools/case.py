"""One node as a model of its own, with the values that it read: a case for a bug report."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosajit.dialects.errors import InputError

from ..host.files import AnyPath, write_file
from ..tflite.editing import compact, part, reads, reshaped, self_contained
from ..tflite.records import Subgraph
from ..tflite.writer import write


@dataclass(frozen=True)
class Case:
    content: bytes
    inputs: tuple[np.ndarray, ...]

    @staticmethod
    def of(graphs: Sequence[Subgraph], entry: int, position: int, values: Mapping[int, np.ndarray]) -> "Case | None":
        """`values` is by tensor index. None if it lacks one that the node reads."""
        graph = graphs[entry]
        nodes = self_contained(graph, [position])
        inputs = reads(graph, nodes)
        if not values.keys() >= set(inputs):
            return None
        first, *others = part(graphs, entry, nodes, inputs, graph.nodes[position].outputs)
        first = reshaped(first, {index: array.shape for index, array in values.items()})
        return Case(write(compact([first, *others])), tuple(values[index].copy() for index in inputs))

    def save(self, path: AnyPath) -> tuple[Path, Path]:
        model = Path(path)
        if model.suffix.lower() != ".tflite":
            raise InputError(f"expected a name that ends in .tflite, found '{model}'")
        np.savez(stream := io.BytesIO(), *self.inputs)
        write_file(model, self.content)
        write_file(model.with_suffix(".npz"), stream.getvalue())
        return model, model.with_suffix(".npz")
