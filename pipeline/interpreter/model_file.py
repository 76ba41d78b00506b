"""A TFLite file behind an `Interpreter`: read no further than it has to be, and compiled one subgraph at a time."""

from dataclasses import replace
from typing import Any

from tosajit.dialects.errors import ModelError

from .. import api, cache
from ..host import mlir_libraries
from ..host.locks import compiling
from ..runtime import CompiledModel
from ..sources import Source
from ..tflite.outline import Outline
from ..tflite.records import Subgraph

_COMPUTED_TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool", "complex64")


class ModelFile:
    def __init__(self, source: Source, keep_all: bool, options: dict[str, Any]) -> None:
        """With `keep_all`, what each node computes is a result too. `options` are those of `compile`."""
        if source.kind != "tflite":
            raise ModelError("expected a TFLite model, found IR, which has no tensor indices: use `tosajit.compile`")
        self._source, self._keep_all, self._options = source, keep_all, options
        self._graphs: list[Subgraph] | None = None
        self.outlines = self._outlines()

    @property
    def graphs(self) -> list[Subgraph]:
        if self._graphs is None:
            with compiling(), self._source.blamed():
                from ..tflite import reader

                self._graphs = reader.read(self._source).subgraphs
        return self._graphs

    @compiling()
    def _outlines(self) -> tuple[Outline, ...]:
        key = self._options.get("cache", True) and cache.key_of(self._source.digest)
        if key and (found := cache.fetch(key)):
            return found
        outlines = tuple(map(Outline.of, self.graphs))
        if key:
            cache.store({key: outlines})
        return outlines

    def results(self, subgraph: int) -> tuple[int, ...]:
        """The tensors that the compiled subgraph returns."""
        outputs = self.outlines[subgraph].outputs
        if not self._keep_all:
            return outputs
        graph = self.graphs[subgraph]
        computed = (i for node in graph.nodes for i in node.outputs if graph.tensors[i].dtype in _COMPUTED_TYPES)
        return outputs + tuple(i for i in computed if i not in outputs)

    def compile(self, subgraph: int, shapes: dict[int, tuple[int, ...]]) -> CompiledModel:
        """Any subgraph but the first is reached by its signature."""
        key = self.outlines[subgraph].signatures[0].key if subgraph else None
        if not self._keep_all:
            return api.compile(self._source, input_shapes=shapes, signature=key, **self._options)
        graphs = self.graphs.copy()
        graphs[subgraph] = replace(graphs[subgraph], outputs=self.results(subgraph))
        with mlir_libraries.in_use():
            from ..tflite.importer import import_model

            return api.compile(import_model(graphs, shapes, key), signature=key, **self._options)
