"""A quantized model and its float original, which our code runs side by side: whole, and with their layers apart.

A layer's own error must not hold that of rounding its input, or a bad scale would be blamed on the layers that read the
tensor as much as on the one that writes it. So the float layer reads the same rounded values as the quantized one.
"""

from collections import ChainMap
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosajit.dialects.errors import InputError

from ..options import InputShapes
from .matching import CONVERSIONS, Side, match, pair_ports
from .probes import Feeds, Subject
from .reals import to_real, to_stored
from .samples import Sample


class Seen(NamedTuple):
    """The real values of one matched tensor, for one sample."""

    tensor: int
    exact: np.ndarray
    """In the float model."""
    so_far: np.ndarray
    """In the quantized model."""
    alone: np.ndarray
    """From its quantized layer, given the float model's values."""
    exact_alone: np.ndarray
    """From its float layer, given the same."""


class Pair:
    def __init__(self, ours: Subject, theirs: Subject, input_shapes: InputShapes) -> None:
        self.ours, self.theirs = ours, theirs
        shapes = {ours.graph.position_of(key): shape for key, shape in input_shapes.items()}
        paired = _paired_inputs(ours, theirs, resized=shapes)
        self._ours_whole = ours.whole(input_shapes)
        self._theirs_whole = theirs.whole({paired[position]: shape for position, shape in shapes.items()})
        self.model = self._ours_whole.model
        """It has the quantized model's inputs."""

        self.matches = match(*(Side(s.graph, {i: info.shape for i, info in s.infos.items()}) for s in (ours, theirs)))
        results = [tensor for tensor in self.matches if tensor in ours.graph.writers]
        if not results:
            raise InputError("against: expected the model that this one was quantized from, found no tensor in common")
        wanted = dict.fromkeys(self.matches[i] for i in results if self.matches[i] in theirs.graph.writers)
        self._ours_apart = ours.apart(self._our_feeds(), results)
        self._theirs_apart = theirs.apart(self._their_feeds(), list(wanted))

    def _our_feeds(self) -> Feeds:
        nodes = self.ours.graph.nodes
        return {(at, i): i for at, node in enumerate(nodes) for i in node.inputs if i in self.matches}

    def _their_feeds(self) -> Feeds:
        """Conversions give several of our tensors one match. A float node gets the one that its counterpart reads."""
        nodes = [node for node in self.ours.graph.nodes if node.operator not in CONVERSIONS]
        usual = self._by_match([*(i for node in nodes for i in node.inputs), *self.matches])
        read = {self.matches[i]: node.inputs for node in nodes for i in node.outputs if i in self.matches}
        feeds: dict[tuple[int, int], int] = {}
        for at, node in enumerate(self.theirs.graph.nodes):
            keys = ChainMap(self._by_match([i for result in node.outputs for i in read.get(result, ())]), usual)
            feeds |= {(at, i): keys[i] for i in node.inputs if i in keys}
        return feeds

    def _by_match(self, tensors: Sequence[int]) -> dict[int, int]:
        """The first of our tensors for each of theirs."""
        return {self.matches[i]: i for i in reversed(tensors) if i in self.matches}

    def run(self, sample: Sample) -> Iterator[Seen]:
        graph, infos = self.ours.graph, self.ours.infos
        given = {
            i: x if x.dtype.kind == "f" else to_real(x, infos[i]) for i, x in zip(graph.inputs, sample, strict=True)
        }
        exact = {self.matches[i]: values for i, values in given.items()}
        exact |= self._theirs_whole(exact)
        rounded = {i: to_real(to_stored(exact[other], infos[i]), infos[i]) for i, other in self.matches.items()}
        so_far = rounded | self._ours_whole(given)
        alone = rounded | self._ours_apart(rounded)
        exact_alone = exact | self._theirs_apart(rounded)
        for tensor, other in self.matches.items():
            wanted = exact_alone[other]
            if tensor in graph.writers and (node := graph.nodes[graph.writers[tensor]]).operator in CONVERSIONS:
                wanted = rounded.get(node.inputs[0], exact[other])  # a conversion should change nothing
            yield Seen(tensor, exact[other], so_far[tensor], alone[tensor], wanted)


def _paired_inputs(ours: Subject, theirs: Subject, resized: Container[int]) -> dict[int, int]:
    """The position of their input for each of ours."""
    if len(ours.graph.inputs) != len(theirs.graph.inputs):
        counts = f"{len(ours.graph.inputs)}, as the quantized one has, found {len(theirs.graph.inputs)}"
        raise InputError(f"against: expected a model whose number of inputs is {counts}")
    paired = pair_ports(ours.graph, theirs.graph, "inputs")
    for position, other in paired.items():
        x, y = ours.graph.tensors[ours.graph.inputs[position]], theirs.graph.tensors[theirs.graph.inputs[other]]
        if position not in resized and x.shape != y.shape:
            found = f"found '{y.name}' of {list(y.shape)}"
            raise InputError(f"against: expected an input of the shape {list(x.shape)}, like '{x.name}', {found}")
    return paired
