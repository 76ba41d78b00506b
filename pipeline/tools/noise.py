"""Measuring what quantization adds to each layer. Our code runs both models, whole and with their layers apart.

A layer's own error must not hold that of rounding its input, or a bad scale would be blamed on the layers that read the
tensor as much as on the one that writes it. So the float layer reads the same rounded values as the quantized one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.names import layer_name, layer_type
from tosajit.dialects.signature import TensorInfo
from tosajit.passes.lookup import is_ours, split_at_tosa

from ..compiler import driver
from ..compiler.loading import as_tflite, load_module
from ..request import Request
from ..sources import Model, read_source
from ..tflite.records import Node
from .accuracy import EXACT, Accuracy, LayerAccuracy
from .matching import CONVERSIONS, Side, match, pair_ports
from .probes import Feeds, Subject, Values
from .reals import is_quantized, out_of_range, to_real, to_stored
from .samples import Sample, Samples


@dataclass
class _Sums:
    """For one tensor, over all samples."""

    signal: float = 0
    noise: float = 0
    own_noise: float = 0
    values: int = 0
    """Counted only if it is quantized."""
    clipped: int = 0
    rows: int = 0
    """Counted only if it is an output of scores."""
    agreeing: int = 0


def measure(request: Request, original: Model, samples: Samples) -> Accuracy:
    float_source = as_tflite(read_source(original))
    ours = Subject(_edited(request))
    theirs = Subject(replace(request, recipe=request.recipe.for_module(float_source)))
    meter = _Meter(ours, theirs, request)
    count = 0
    for sample in samples.each(ours.source, meter.ours_whole.model):
        meter.add(sample)
        count += 1
    against = Path(float_source.path).name if float_source.path else "the float model"
    inputs, outputs = meter.ports("inputs"), meter.ports("outputs")
    return Accuracy(against, count, samples.inputs is None, inputs, meter.nodes(), outputs, meter.float_only())


def _edited(request: Request) -> Request:
    """The quantized model as a TFLite file, after the user's passes. Ours change no value."""
    recipe = request.recipe
    source = as_tflite(recipe.source)
    if not all(map(is_ours, edits := split_at_tosa(recipe.options.passes)[0])):
        module = load_module(source)
        driver.run_passes(module, replace(recipe.options, passes=edits))
        source = as_tflite(read_source(module))
    return replace(request, recipe=replace(recipe, source=source))


class _Meter:
    def __init__(self, ours: Subject, theirs: Subject, request: Request) -> None:
        self.ours, self.theirs = ours, theirs
        self.paired = pair_ports(ours.graph, theirs.graph, "inputs")
        if not len(self.paired) == len(ours.graph.inputs) == len(theirs.graph.inputs):
            counts = f"{len(ours.graph.inputs)}, as the quantized one has, found {len(theirs.graph.inputs)}"
            raise InputError(f"against: expected a model whose number of inputs is {counts}")
        shapes = {ours.graph.position_of(key): shape for key, shape in request.recipe.input_shapes.items()}
        self._require_same_inputs(shapes)
        self.ours_whole = ours.whole(dict(shapes.items()))
        self.theirs_whole = theirs.whole({self.paired[position]: shape for position, shape in shapes.items()})

        self.matches = match(*(Side(s.graph, {i: info.shape for i, info in s.infos.items()}) for s in (ours, theirs)))
        results = [tensor for tensor in self.matches if tensor in ours.graph.writers]
        if not results:
            raise InputError("against: expected the model that this one was quantized from, found no tensor in common")
        self.ours_apart = ours.apart(self._our_feeds(), results)
        wanted = dict.fromkeys(self.matches[t] for t in results if self.matches[t] in theirs.graph.writers)
        self.theirs_apart = theirs.apart(self._their_feeds(), list(wanted))
        self.sums: dict[int, _Sums] = defaultdict(_Sums)

    def _require_same_inputs(self, resized: Mapping[int, object]) -> None:
        for position, other in self.paired.items():
            x = self.ours.graph.tensors[self.ours.graph.inputs[position]]
            y = self.theirs.graph.tensors[self.theirs.graph.inputs[other]]
            if position not in resized and x.shape != y.shape:
                found = f"found '{y.name}' of {list(y.shape)}"
                raise InputError(f"against: expected an input of the shape {list(x.shape)}, like '{x.name}', {found}")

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
            keys = usual | self._by_match([i for result in node.outputs for i in read.get(result, ())])
            feeds |= {(at, i): keys[i] for i in node.inputs if i in keys}
        return feeds

    def _by_match(self, tensors: Sequence[int]) -> dict[int, int]:
        """The first of our tensors for each of theirs."""
        return {self.matches[i]: i for i in reversed(tensors) if i in self.matches}

    def add(self, sample: Sample) -> None:
        given = {
            tensor: to_real(array, self.ours.infos[tensor]) if array.dtype.kind != "f" else array
            for tensor, array in zip(self.ours.graph.inputs, sample, strict=True)
        }
        exact = {self.matches[tensor]: values for tensor, values in given.items()}
        exact |= self.theirs_whole(exact)
        rounded = {tensor: _rounded(exact[other], self.ours.infos[tensor]) for tensor, other in self.matches.items()}
        so_far = rounded | self.ours_whole(given)
        alone = rounded | self.ours_apart(rounded)
        exact_alone = self.theirs_apart(rounded)
        for tensor, other in self.matches.items():
            sums, info, signal = self.sums[tensor], self.ours.infos[tensor], exact[other]
            sums.signal += _power(signal, np.zeros_like(signal), signal)
            sums.noise += _power(so_far[tensor], signal, signal)
            sums.own_noise += _power(alone[tensor], self._wanted(tensor, rounded, exact, exact_alone), signal)
            if is_quantized(info):
                sums.values += signal.size
                sums.clipped += np.count_nonzero(out_of_range(signal, info))
            if tensor in self.ours.graph.outputs and _holds_scores(info):
                same = so_far[tensor].argmax(-1) == signal.argmax(-1)
                sums.rows += same.size
                sums.agreeing += np.count_nonzero(same)

    def _wanted(self, tensor: int, rounded: Values, exact: Values, exact_alone: Values) -> np.ndarray:
        """What a layer with no error of its own would give."""
        graph, other = self.ours.graph, self.matches[tensor]
        if tensor in graph.writers and (node := graph.nodes[graph.writers[tensor]]).operator in CONVERSIONS:
            return rounded.get(node.inputs[0], exact[other])
        return exact_alone.get(other, exact[other])

    def nodes(self) -> tuple[LayerAccuracy, ...]:
        found = []
        for at, node in enumerate(self.ours.graph.nodes):
            matched = [tensor for tensor in node.outputs if tensor in self.matches]
            tensor = next((self.ours.graph.tensors[i].name for i in (*matched, *node.outputs)), "")
            layer = LayerAccuracy(node.index, node.code, _layer(self.ours, node), tensor)
            if matched:
                layer = _with_figures(layer, self._their_name(matched[0]), [self.sums[i] for i in matched])
            found.append(replace(layer, constant=_is_constant(self.ours, at)))
        return tuple(found)

    def ports(self, side: str) -> tuple[LayerAccuracy, ...]:
        found = []
        for position, tensor in enumerate(getattr(self.ours.graph, side)):
            name = self.ours.graph.tensors[tensor].name
            port = LayerAccuracy(position, None, name, name)
            if tensor in self.matches:
                sums = self.sums[tensor]
                port = _with_figures(port, self.theirs.graph.tensors[self.matches[tensor]].name, [sums])
                if side == "outputs":
                    port = replace(port, own_snr_db=None, agreement=sums.agreeing / sums.rows if sums.rows else None)
            found.append(port)
        return tuple(found)

    def float_only(self) -> tuple[str, ...]:
        matched = set(self.matches.values())
        return tuple(
            _layer(self.theirs, node)
            for at, node in enumerate(self.theirs.graph.nodes)
            if matched.isdisjoint(node.outputs)
            and node.operator not in CONVERSIONS
            and not _is_constant(self.theirs, at)
        )

    def _their_name(self, tensor: int) -> str:
        graph, other = self.theirs.graph, self.matches[tensor]
        return (
            _layer(self.theirs, graph.nodes[graph.writers[other]])
            if other in graph.writers
            else graph.tensors[other].name
        )


def _layer(subject: Subject, node: Node) -> str:
    return layer_name(layer_type(node.code), node.index, subject.subgraph)


def _is_constant(subject: Subject, position: int) -> bool:
    """A node without a result counts too: there is nothing to match."""
    return position in subject.constant or not subject.graph.nodes[position].outputs


def _rounded(real: np.ndarray, info: TensorInfo) -> np.ndarray:
    return to_real(to_stored(real, info), info)


def _holds_scores(info: TensorInfo) -> bool:
    """One row of them for each sample."""
    return info.dtype.kind in "iuf" and math.prod(info.shape[1:-1]) == 1 and info.shape[-1:] > (1,)


def _power(a: np.ndarray, b: np.ndarray, signal: np.ndarray) -> float:
    """The sum of squares of a - b, where the float model's values are finite: a mask's minus infinity is no signal."""
    kept = np.isfinite(signal)
    with np.errstate(invalid="ignore"):
        gaps = np.abs(np.subtract(a[kept], b[kept], dtype=np.result_type(a, b, np.float64)))
    total = float(np.square(gaps).sum())
    return math.inf if math.isnan(total) else total


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return EXACT
    return max(-EXACT, min(EXACT, 10 * math.log10(signal / noise))) if signal / noise else -EXACT


def _with_figures(layer: LayerAccuracy, other: str, results: Iterable[_Sums]) -> LayerAccuracy:
    """Of a node's several results, the worst counts."""
    results = list(results)
    return replace(
        layer,
        match=other,
        snr_db=min(_decibels(sums.signal, sums.noise) for sums in results),
        own_snr_db=min(_decibels(sums.signal, sums.own_noise) for sums in results),
        clipped=max((sums.clipped / sums.values for sums in results if sums.values), default=None),
    )
