"""A model that is being edited. It changes only in transactions, each of which leaves it whole or as it was."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from tosajit.dialects.errors import InputError

from ..host import mlir_libraries
from ..sources import Source
from ..tflite import reader
from ..tflite.editing import part, reshaped, with_tensors
from ..tflite.records import Model, Subgraph
from ..tflite.shapes import infer
from ..tflite.writer import as_source
from .mirror import Mirror
from .settling import settled
from .structure import with_ports

# These list tensors or nodes by their positions, or say when each is live.
_BY_POSITION = ("OfflineMemoryAllocation", "model_control_dependencies")
_OF_PORTS = "TFLITE_METADATA"


@dataclass(frozen=True)
class _Version:
    model: Model
    entry: int
    idle: frozenset[int]
    """The tensors that the file has though nothing uses them."""


class Draft:
    """The index of a tensor or a node is never used again, so a stale handle cannot mean another."""

    def __init__(self, source: Source, signature: str | None, mirror: Mirror | None) -> None:
        with source.blamed():
            model = reader.read(source)
        entry = mirror.selected if mirror and signature is None else model.entry(signature)
        graph = model.subgraphs[entry]
        self.mirror = mirror
        self.next_index = max(graph.positions, default=-1) + 1
        self._first = self._now = _Version(model, entry, frozenset(range(len(graph.tensors))) - graph.used)
        self._written: Source | None = source
        self._is_edited = False
        self._depth = 0
        if any(not graph.tensors[index].shape for index in graph.writers):  # the file may have left it out
            self.graph = reshaped(graph, self._survey[0])

    @property
    def model(self) -> Model:
        return self._now.model

    @property
    def entry(self) -> int:
        return self._now.entry

    @property
    def graph(self) -> Subgraph:
        return self.model.subgraphs[self.entry]

    @graph.setter
    def graph(self, graph: Subgraph) -> None:
        subgraphs = [graph if index == self.entry else each for index, each in enumerate(self.model.subgraphs)]
        self._now = replace(self._now, model=replace(self.model, subgraphs=subgraphs))

    def set_ports(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """Metadata knows the first subgraph's ports by position, so it holds only while they keep their places."""
        old = self.graph
        self.graph = new = with_ports(old, inputs, outputs)
        kept = new.inputs[: len(old.inputs)] == old.inputs and new.outputs[: len(old.outputs)] == old.outputs
        if self.entry == 0 and not kept:
            self._drop_metadata(_OF_PORTS)

    def _drop_metadata(self, *names: str) -> None:
        metadata = tuple(entry for entry in self.model.metadata if entry[0] not in names)
        self._now = replace(self._now, model=replace(self.model, metadata=metadata))

    def isolate(self) -> None:
        """Make the graph a model of its own, without other signatures or what described the whole model's ports."""
        graph = self.graph
        _, *others = part(self.model.subgraphs, self.entry, range(len(graph.nodes)), graph.inputs, graph.outputs)
        self._now = _Version(replace(self.model, subgraphs=[graph, *others], archive=b""), 0, frozenset())
        self._drop_metadata(_OF_PORTS)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Only the outermost is checked."""
        saved = self._now
        self._depth += 1
        try:
            if self._depth == 1 and not self._is_edited:
                self.graph = reshaped(self.graph, self._survey[0])
            before = self.graph
            yield
            if self._depth == 1:
                self._commit(before)
        except BaseException:
            tensors = self.graph.tensors
            self._now = saved
            if added := tensors[len(self.graph.tensors) :]:
                self.graph = replace(self.graph, tensors=self.graph.tensors + added)
            raise
        finally:
            self._depth -= 1

    @cached_property
    def _survey(self) -> tuple[dict[int, tuple[int, ...]], dict[int, str]]:
        """The true shapes, which a file need not state, and the operator of each node that does not compile."""
        graphs, entry = self._first.model.subgraphs, self._first.entry
        with mlir_libraries.in_use():
            shapes, refusals = infer(graphs, entry, range(len(graphs[entry].nodes)))
        return shapes, {node.index: node.code for node in graphs[entry].nodes if node.index in refusals}

    @mlir_libraries.in_use()
    def _commit(self, before: Subgraph) -> None:
        self.graph = settled(before, self.model.subgraphs, self.entry, self._survey[1])
        if _plan(self.graph) != _plan(before):
            self._drop_metadata(*_BY_POSITION)
        if self.mirror:
            self.mirror.show(self._compacted(), self.entry)
        self._is_edited = True
        self._written = None

    def _compacted(self) -> Model:
        subgraphs = self.model.subgraphs.copy()
        subgraphs[self.entry] = with_tensors(self.graph, sorted(self.graph.used | self._now.idle))
        return replace(self.model, subgraphs=subgraphs)

    def source(self) -> Source:
        if self._depth:
            raise InputError("a graph is not whole until its transaction ends: use it after the `with` block")
        self._written = self._written or as_source(self._compacted())
        return self._written


def _plan(graph: Subgraph) -> object:
    """All that a plan of its memory depends on."""
    sizes = {i: (graph.tensors[i].shape, graph.tensors[i].dtype) for i in graph.used}
    return sizes, graph.inputs, graph.outputs, [(node.inputs, node.outputs) for node in graph.nodes]
