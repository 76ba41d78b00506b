"""Models that are compiled so that their inner tensors can be read, and set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.signature import TensorInfo
from tosajit.passes.tfl_to_tosa.registry import ARRAYS

from ..model import CompiledModel
from ..options import InputShapes, Watch
from ..request import Request
from ..tflite import reader
from ..tflite.editing import compact, folded, part, reshaped
from ..tflite.records import Subgraph
from ..tflite.writer import as_source
from .reals import to_real, to_stored

Values = dict[int, np.ndarray]
"""Real numbers, by the index of a tensor."""

Feeds = Mapping[tuple[int, int], int]
"""For a node's position and a tensor that it reads, the key of the values that it gets in place of that tensor."""


@dataclass(frozen=True)
class Probe:
    """Each call starts from the variables' first values."""

    model: CompiledModel
    inputs: Sequence[int]
    outputs: Sequence[int]

    def __call__(self, values: Values) -> Values:
        self.model.reset()
        arrays = (to_stored(values[key], info) for key, info in zip(self.inputs, self.model.inputs, strict=True))
        return dict(zip(self.outputs, map(to_real, self.model(*arrays), self.model.outputs), strict=True))


class Subject:
    """A TFLite model to look into."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.source = request.recipe.source
        with self.source.blamed():
            file = reader.read(self.source)
        self._graphs = file.subgraphs
        self.subgraph = file.entry(request.recipe.options.signature)
        self.graph = file.subgraphs[self.subgraph]
        self.constant = folded(self.graph)
        """The positions of the nodes that compute only weights and shapes."""
        self.infos: dict[int, TensorInfo] = {}
        """Of the inputs and of all that `whole` stores, once that is compiled."""

    def whole(self, shapes: InputShapes) -> Probe:
        """It gives every tensor that is computed from the inputs."""
        graph = self.graph
        results = (i for at, node in enumerate(graph.nodes) if at not in self.constant for i in node.outputs)
        outputs = [i for i in results if graph.tensors[i].dtype in ARRAYS and not graph.tensors[i].is_variable]
        model = self._compiled(replace(graph, outputs=tuple(outputs)), shapes)
        self.infos = dict(zip((*graph.inputs, *outputs), model.inputs + model.outputs, strict=True))
        return Probe(model, graph.inputs, outputs)

    def apart(self, feeds: Feeds, outputs: Sequence[int]) -> Probe:
        """Its nodes read inputs of their own, and not each other's results. That must cover the model's inputs."""
        graph = reshaped(self.graph, {tensor: info.shape for tensor, info in self.infos.items()})
        fed = dict.fromkeys((tensor, key) for (_, tensor), key in feeds.items())
        added = {pair: len(graph.tensors) + i for i, pair in enumerate(fed)}
        nodes = [
            replace(node, inputs=tuple(added[i, feeds[at, i]] if (at, i) in feeds else i for i in node.inputs))
            for at, node in enumerate(graph.nodes)
        ]
        tensors = [*graph.tensors, *(graph.tensors[tensor] for tensor, _ in fed)]
        model = self._compiled(Subgraph(tensors, nodes, tuple(added.values()), tuple(outputs), []), {})
        return Probe(model, [key for _, key in fed], outputs)

    def _compiled(self, graph: Subgraph, shapes: InputShapes) -> CompiledModel:
        graphs = [graph if i == self.subgraph else other for i, other in enumerate(self._graphs)]
        first, *others = part(graphs, self.subgraph, range(len(graph.nodes)), graph.inputs, graph.outputs)
        signatures = [replace(signature, outputs=()) for signature in graph.signatures]
        source = as_source(compact([replace(first, signatures=signatures), *others]))
        recipe = self._request.recipe.for_module(source, signature=None, passes=(), schedule=())
        return Request(replace(recipe, input_shapes=dict(shapes)), self._request.threads, Watch()).compiled()
