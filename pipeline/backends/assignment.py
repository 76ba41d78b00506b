"""Giving each node to the first backend that supports it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from tosajit.dialects.errors import ExecutionError, NodeSupport
from tosajit.dialects.limits import budget
from tosajit.passes.tap_layers import entry_of

from ..compiler.excerpts import NodeKey
from ..compiler.support import TosaTarget, node_support
from ..compiler.taps import named_module
from ..recipe import Recipe
from ..sources import read_source
from ..tflite.editing import callees, descendants, reads, reshaped
from ..tflite.importer import import_model
from ..tflite.records import Node, Subgraph
from .child import Child, Excerpt
from .open_sizes import sized_by_data


class Assignment:
    """A node that calls subgraphs takes them along: a backend supports it only if it supports all their nodes.

    Nodes are known here by their positions.
    """

    def __init__(self, recipe: Recipe, backends: Sequence[str], child: Child, target: TosaTarget | None = None) -> None:
        self.backends = backends
        self._child = child
        self._refusals: dict[tuple[str, int], str | None] = {}
        signature = recipe.options.signature
        module = named_module(recipe.source, recipe.input_shapes, signature)
        self.entry = entry_of(module, signature)[0]
        self.graphs = list(child.graphs)
        """With the shapes that the inputs are given, and those that LiteRT derives from them."""
        self._reshape({self.graph.inputs[self.graph.position_of(k)]: s for k, s in recipe.input_shapes.items()})
        self._prepared = "litert" in backends and self._take_shapes_from_litert()
        if self._prepared:
            module = named_module(read_source(import_model(self.graphs)), None, signature)
        with budget(len(recipe.source.content)):
            verdicts = node_support(module, target, recipe.options)
        self._lowered = {(node.subgraph, node.index): node for node in verdicts}
        self._families = [_family(self.graphs, self.entry, node, self._lowered) for node in self.graph.nodes]

    @property
    def graph(self) -> Subgraph:
        return self.graphs[self.entry]

    def choice(self, index: int) -> str | None:
        return next((backend for backend in self.backends if self.refusal(backend, index) is None), None)

    def choices(self) -> list[str] | None:
        """The backend of each node of the graph, or None if some node has none."""
        chosen = [backend for index in range(len(self.graph.nodes)) if (backend := self.choice(index))]
        return chosen if len(chosen) == len(self.graph.nodes) else None

    def refuse(self, backend: str, indices: Iterable[int], reason: str) -> None:
        """Keep nodes from a backend, for a reason that no node shows alone."""
        for index in indices:
            self._refusals[backend, index] = self.refusal(backend, index) or reason

    def leave_to_litert(self, indices: Collection[int], reason: str) -> None:
        for backend in set(self.backends) - {"litert"}:
            self.refuse(backend, indices, reason)

    def verdicts(self) -> list[NodeSupport]:
        nodes = dict(self._lowered)
        for index, family in enumerate(self._families):
            chosen = self.choice(index)
            refusing = self.backends[: self.backends.index(chosen)] if chosen else self.backends
            reason = "; ".join(f"{backend}: {self.refusal(backend, index)}" for backend in refusing)
            for key in family:
                nodes[key] = replace(nodes[key], supported=bool(chosen), reason=reason or None, backend=chosen)
        return list(nodes.values())

    def favour_litert(self) -> None:
        """It takes the nodes behind a size that depends on data, where it can."""
        for index in sized_by_data(self.graph):
            if self.choice(index) == "litert":
                behind = [i for i in descendants(self.graph, [index]) - {index} if not self.refusal("litert", i)]
                self.leave_to_litert(behind, f"it follows {self.graph.nodes[index]}, whose size depends on data")

    def _reshape(self, shapes: dict[int, tuple[int, ...]]) -> None:
        self.graphs[self.entry] = reshaped(self.graph, shapes)

    def _take_shapes_from_litert(self) -> bool:
        """Whether LiteRT prepares the whole graph. If not, it is asked about each node alone."""
        graph = self.graph
        whole = Excerpt(self.entry, tuple(range(len(graph.nodes))), graph.inputs, graph.outputs)
        try:
            derived = self._child.litert_shapes(whole, [graph.tensors[i].shape for i in graph.inputs])
        except ExecutionError:
            return False
        self._reshape({i: derived[i] for node in graph.nodes for i in node.outputs if i in derived})
        return True

    def refusal(self, backend: str, index: int) -> str | None:
        if (backend, index) not in self._refusals:
            reason = self._litert_refusal(index) if backend == "litert" else self._lowering_refusal(backend, index)
            self._refusals[backend, index] = reason
        return self._refusals[backend, index]

    def _lowering_refusal(self, backend: str, index: int) -> str | None:
        for key in self._families[index]:
            node = self._lowered[key]
            inside = "" if key[0] == self.entry else f"{node.name}: "
            if not node.supported:
                return f"{inside}{node.reason}"
            if backend == "tosa-ref" and node.custom_ops:
                return f"{inside}it needs tosa.custom {', '.join(node.custom_ops)}"
        return None

    def _litert_refusal(self, index: int) -> str | None:
        graph = self.graph
        if self._prepared and graph.nodes[index].operator != "CUSTOM":  # it prepares late after a dynamic shape
            return None
        inputs = reads(graph, [index])
        try:
            excerpt = Excerpt(self.entry, (index,), inputs, graph.nodes[index].outputs)
            self._child.litert_shapes(excerpt, [graph.tensors[i].shape for i in inputs])
        except ExecutionError as error:
            return str(error).removeprefix("LiteRT failed: ").partition(" See instructions")[0]
        return None


def _family(graphs: Sequence[Subgraph], entry: int, node: Node, reached: dict[NodeKey, NodeSupport]) -> list[NodeKey]:
    key, called = (entry, node.index), callees(graphs, node)
    return [key, *(other for other in reached if other[0] in called)] if called else [key]
