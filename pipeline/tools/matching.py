"""Which tensors of a quantized model and of its float original stand for the same values.

Nodes' indices differ between the two, but a converter keeps tensors' names, with two exceptions. It makes a name unique
with a number, which depends on what else bears that name: ResNet-18's first convolution writes `...add/y1` in int8,
while in float16 `...add/y1` is its bias and `...add/y2` its result. And a QUANTIZE or DEQUANTIZE may take a name over.
"""

import string
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..tflite.editing import Shape
from ..tflite.records import Subgraph

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


@dataclass(frozen=True)
class Side:
    """One of the two models. Tensors are known by their indices."""

    graph: Subgraph
    shapes: Mapping[int, Shape]
    """Of the inputs, and of the tensors that are computed from them."""

    @cached_property
    def origins(self) -> dict[int, int]:
        """For each tensor the one that it is a conversion of, or itself."""
        found = {tensor: tensor for tensor in self.shapes}
        for node in self.graph.nodes:
            if node.operator in CONVERSIONS and node.inputs[0] in found:
                found[node.outputs[0]] = found[node.inputs[0]]
        return found

    @cached_property
    def names(self) -> dict[int, set[str]]:
        """For each origin that a node writes, in their order: its name, and those of its conversions."""
        found: dict[int, set[str]] = defaultdict(set)
        for tensor, origin in self.origins.items():
            if origin in self.graph.writers:
                found[origin] |= {self.graph.tensors[tensor].name} - {""}
        return found

    def kind(self, tensor: int) -> tuple[str, int]:
        """The operator that writes it, and which of its results it is."""
        node = self.graph.nodes[self.graph.writers[tensor]]
        return node.code, node.outputs.index(tensor)

    def sources(self, tensor: int) -> set[int]:
        """The origins that its node reads."""
        return {self.origins[i] for i in self.graph.nodes[self.graph.writers[tensor]].inputs if i in self.origins}


def pair_ports(ours: Subgraph, theirs: Subgraph, side: str) -> dict[int, int]:
    """Positions of `inputs` or `outputs`: by name in the signature, else by tensor name, else in order."""

    def namings(graph: Subgraph) -> Sequence[Mapping[str, int]]:
        stated = {name: position for signature in graph.signatures for name, position in getattr(signature, side)}
        return stated, {graph.tensors[i].name: position for position, i in enumerate(getattr(graph, side))}

    pairs: dict[int, int] = {}
    for own, other in zip(namings(ours), namings(theirs), strict=True):
        for name, position in own.items():
            if name and name in other and position not in pairs and other[name] not in pairs.values():
                pairs[position] = other[name]
    left = [position for position in range(len(getattr(ours, side))) if position not in pairs]
    right = [position for position in range(len(getattr(theirs, side))) if position not in pairs.values()]
    return pairs | dict(zip(left, right, strict=True)) if len(left) == len(right) else pairs


def match(ours: Side, theirs: Side) -> dict[int, int]:
    """For each of our tensors that has one, their tensor of the same values."""
    found = _ports(ours, theirs, "inputs")
    by_stem = defaultdict(list)
    for tensor, names in theirs.names.items():
        for stem in set(map(_stem, names)):
            by_stem[stem, theirs.shapes[tensor]].append(tensor)
    taken = set(found.values())
    for tensor, names in ours.names.items():
        candidates = {other for name in names for other in by_stem[_stem(name), ours.shapes[tensor]]}
        if (best := _best(tensor, sorted(candidates - taken), ours, theirs, found)) is not None:
            found[tensor] = best
            taken.add(best)
    found = _ports(ours, theirs, "outputs") | found
    return {tensor: found[ours.origins[tensor]] for tensor in ours.shapes if ours.origins[tensor] in found}


def _ports(ours: Side, theirs: Side, side: str) -> dict[int, int]:
    positions = pair_ports(ours.graph, theirs.graph, side)
    pairs = ((getattr(ours.graph, side)[i], getattr(theirs.graph, side)[j]) for i, j in positions.items())
    return {ours.origins[a]: theirs.origins[b] for a, b in pairs if ours.shapes.get(a, -1) == theirs.shapes.get(b)}


def _stem(name: str) -> str:
    return name.rstrip(string.digits)


def _best(tensor: int, candidates: Sequence[int], ours: Side, theirs: Side, found: Mapping[int, int]) -> int | None:
    """A name with another number counts if the same operator writes it from the same tensors, or if it has no rival."""
    kind, sources = ours.kind(tensor), ours.sources(tensor)

    def rivals(other: int) -> list[int]:
        """Our open tensors that have its very name, and the same operator."""
        namesakes = (own for own, names in ours.names.items() if names & theirs.names[other])
        return [own for own in namesakes if own not in found and ours.kind(own) == kind]

    def ranked() -> Iterator[int]:
        named = [other for other in candidates if ours.names[tensor] & theirs.names[other]]
        akin = [other for other in candidates if theirs.kind(other) == kind]
        alike = [other for other in akin if theirs.sources(other) == set(map(found.get, sources))]
        yield from (other for other in named if other in alike)
        # A rival may read the same too, as an attention layer's keys do beside its queries.
        yield from (other for other in alike if sources not in map(ours.sources, rivals(other)))
        yield from named
        if len(akin) == 1 and not rivals(akin[0]):
            yield akin[0]

    return next(ranked(), None)
