"""A TFLite file behind an `Interpreter`: read no further than it has to be, and compiled one subgraph at a time."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from .. import api, cache
from ..host import mlir_libraries
from ..host.locks import compiling
from ..model import CompiledModel
from ..sources import Source
from ..tflite.outline import Outline
from ..tflite.records import Model, Subgraph

_COMPUTED_TYPES = (
    "float16", "float32", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool", "complex64",
)  # fmt: skip


class ModelFile:
    def __init__(self, source: Source, keep_all: bool, options: dict[str, Any]) -> None:
        """With `keep_all`, what each node computes is a result too. `options` are those of `compile`."""
        if source.kind != "tflite":
            with mlir_libraries.in_use():
                from ..compiler.loading import as_tflite

                source = as_tflite(source)
        self._source = source.with_known(memo={})
        self._keep_all = keep_all
        self._options = options
        self.outlines = self._outlines()

    @cached_property
    def graphs(self) -> list[Subgraph]:
        return self._read(lossless=False).subgraphs

    def _read(self, *, lossless: bool) -> Model:
        with compiling(), self._source.blamed():
            from ..tflite import reader

            return reader.read(self._source, lossless=lossless)

    @compiling()
    def _outlines(self) -> tuple[Outline, ...]:
        key = self._options.get("cache", True) and cache.key_of(self._source.digest)
        if key and (found := cache.fetch(key)):
            return found
        outlines = tuple(map(Outline.of, self.graphs))
        if key:
            cache.store({key: outlines})
        return outlines

    def computed(self, subgraph: int) -> list[int]:
        """The inner tensors that compiled code can return."""
        graph = self.graphs[subgraph]
        return [i for i in graph.writers if graph.tensors[i].dtype in _COMPUTED_TYPES and i not in graph.outputs]

    def results(self, subgraph: int) -> tuple[int, ...]:
        """The tensors that the compiled subgraph returns, unless more are asked for."""
        return self.outlines[subgraph].outputs + tuple(self.computed(subgraph) if self._keep_all else ())

    def compile(self, subgraph: int, shapes: dict[int, tuple[int, ...]], results: tuple[int, ...]) -> CompiledModel:
        """Any subgraph but the first is reached by its signature."""
        outline = self.outlines[subgraph]
        source = self._source if results == outline.outputs else self._returning(subgraph, results)
        key = outline.signatures[0].key if subgraph else None
        return api.compile(source, input_shapes=shapes, signature=key, **self._options)

    @compiling()
    def _returning(self, subgraph: int, results: tuple[int, ...]) -> Source:
        from ..tflite.writer import as_source

        graphs = self._read(lossless=True).subgraphs.copy()
        graphs[subgraph] = replace(graphs[subgraph], outputs=results)
        return as_source(Model(graphs))
