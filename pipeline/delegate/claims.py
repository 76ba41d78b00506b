"""The nodes that the delegate takes. With a warm cache, knowing them needs no MLIR."""

from collections.abc import Sequence
from dataclasses import replace

from tosajit.dialects.errors import NodeSupport
from tosajit.dialects.names import layer_name, layer_type

from .. import cache
from ..backends.partitions import Partition, dependencies, recipe_of, shared_nodes, stateful_nodes
from ..host import mlir_libraries
from ..recipe import Recipe
from ..tflite import reader
from ..tflite.editing import Shape, reads
from ..tflite.records import Subgraph


class Claim:
    """On one subgraph. `reasons` has for each node why it cannot be ours, or nothing."""

    def __init__(self, recipe: Recipe, graphs: Sequence[Subgraph], entry: int, reasons: Sequence[str]) -> None:
        self._recipe = recipe
        self._graphs = graphs
        self.entry = entry
        self.graph = graph = graphs[entry]
        self._shared = shared_nodes(graphs, graph, ["litert" if why else "jit" for why in reasons], graph.outputs)
        self._stateful = stateful_nodes(graphs, entry)
        self._needs = dependencies(graph, self._shared, self._stateful)
        self._left = {i: why for i, why in enumerate(reasons) if why}
        if self._left:
            self._leave_constants()
        self.nodes = tuple(i for i in range(len(graph.nodes)) if i not in self._left)

    def _leave_constants(self) -> None:
        """Our partitions keep copies of these nodes, and know a shape only if LiteRT has the tensor."""
        for i, node in enumerate(self.graph.nodes):
            if node.operator in ("SHAPE", "RANK") and node.inputs[0] in self.graph.writers:
                self._left.setdefault(i, "LiteRT keeps the shapes that partitions may share")
        for i in set().union(*(self._needs[j] for j in self._left)) & self._shared:
            self._left.setdefault(i, "LiteRT's nodes need it too")

    @property
    def verdicts(self) -> list[NodeSupport]:
        return [
            NodeSupport(
                i,
                node.code,
                layer_name(layer_type(node.code), i, self.entry),
                supported=True,
                reason=self._left.get(i),
                subgraph=self.entry,
                backend="litert" if i in self._left else "jit",
            )
            for i, node in enumerate(self.graph.nodes)
        ]

    def piece(self, nodes: Sequence[int], outputs: Sequence[int]) -> Partition | None:
        """What to compile for a partition that LiteRT has made. None if it only gives constants to others of ours."""
        graph = self.graph
        if len(nodes) == len(graph.nodes) and sorted(graph.outputs) == sorted(outputs):
            return Partition("jit", tuple(range(len(nodes))), graph.inputs, graph.outputs)
        own = set(nodes) - self._shared
        results = tuple(i for i in outputs if graph.writers[i] in own)
        touched = [graph.tensors[i] for at in own for i in graph.nodes[at].inputs + graph.nodes[at].outputs if i >= 0]
        if not results and own.isdisjoint(self._stateful) and not any(tensor.is_variable for tensor in touched):
            return None
        members = tuple(sorted(own.union(*(self._needs[i] & self._shared for i in own))))
        return Partition("jit", members, reads(graph, members), results)

    def is_whole(self, piece: Partition) -> bool:
        graph = self.graph
        return (len(piece.nodes), piece.inputs, piece.outputs) == (len(graph.nodes), graph.inputs, graph.outputs)

    def recipe(self, piece: Partition, shapes: Sequence[Shape]) -> Recipe:
        """For the whole subgraph it is that of `compile`, so the two share the cache."""
        if self.is_whole(piece):
            stored = [self.graph.tensors[i].shape for i in piece.inputs]
            return replace(self._recipe, input_shapes={i: new for i, new in enumerate(shapes) if new != stored[i]})
        with mlir_libraries.in_use():
            return recipe_of(self._recipe, self._graphs, self.entry, piece, shapes)


def claims_on(recipe: Recipe) -> list[Claim]:
    """The first subgraph and those of signatures. The others go with the nodes that call them."""
    with recipe.source.blamed():
        graphs = reader.read(recipe.source, lossless=False).subgraphs
    recipes = {
        entry: replace(recipe, options=replace(recipe.options, signature=graph.signatures[0].key if entry else None))
        for entry, graph in enumerate(graphs)
        if graph.signatures or not entry
    }
    key = recipe.cached and cache.key_of("delegate", recipe.source.digest, recipe.options)
    if not (key and (reasons := cache.fetch(key))):
        with mlir_libraries.in_use():
            from .choosing import choose

            reasons = choose(recipes, graphs)
        if key:
            cache.store({key: reasons})
    return [Claim(recipes[entry], graphs, entry, each) for entry, each in zip(recipes, reasons, strict=True)]
