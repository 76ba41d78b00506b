"""Measuring the noise that quantization adds to each layer's result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tosajit.dialects.names import layer_name, layer_type
from tosajit.dialects.signature import TensorInfo
from tosajit.passes.lookup import is_ours, split_at_tosa

from ..compiler import driver
from ..compiler.loading import as_tflite, load_module
from ..request import Request
from ..sources import Model, read_source
from ..tflite.records import Node
from .accuracy import EXACT, Accuracy, LayerAccuracy
from .matching import CONVERSIONS
from .pair import Pair, Seen
from .probes import Subject
from .reals import is_quantized, out_of_range
from .samples import Samples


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

    def add(self, seen: Seen, info: TensorInfo, is_output: bool) -> None:
        kept = np.isfinite(seen.exact)  # a mask's minus infinity is no signal
        self.signal += _power(seen.exact[kept], 0)
        self.noise += _power(seen.so_far[kept], seen.exact[kept])
        self.own_noise += _power(seen.alone[kept], seen.exact_alone[kept])
        if is_quantized(info):
            self.values += seen.exact.size
            self.clipped += int(out_of_range(seen.exact, info).sum())
        if is_output and _holds_scores(info):
            same = seen.so_far.argmax(-1) == seen.exact.argmax(-1)
            self.rows += same.size
            self.agreeing += int(same.sum())


def measure(request: Request, original: Model, samples: Samples) -> Accuracy:
    float_source = as_tflite(read_source(original))
    ours = Subject(_edited(request))
    theirs = Subject(replace(request, recipe=request.recipe.for_module(float_source)))
    pair = Pair(ours, theirs, request.recipe.input_shapes)
    sums = {tensor: _Sums() for tensor in pair.matches}
    count = 0
    for sample in samples.each(ours.source, pair.model):
        count += 1
        for seen in pair.run(sample):
            sums[seen.tensor].add(seen, ours.infos[seen.tensor], seen.tensor in ours.graph.outputs)
    return Accuracy(
        against=Path(float_source.path).name if float_source.path else "the float model",
        samples=count,
        seeded=samples.inputs is None,
        inputs=tuple(_ports(pair, sums, "inputs")),
        nodes=tuple(_nodes(pair, sums)),
        outputs=tuple(_ports(pair, sums, "outputs")),
        float_only=tuple(_float_only(pair)),
    )


def _edited(request: Request) -> Request:
    """The quantized model as a TFLite file, after the user's passes. Ours change no value."""
    recipe = request.recipe
    source = as_tflite(recipe.source)
    if not all(map(is_ours, edits := split_at_tosa(recipe.options.passes)[0])):
        module = load_module(source)
        driver.run_passes(module, replace(recipe.options, passes=edits))
        source = as_tflite(read_source(module))
    return replace(request, recipe=replace(recipe, source=source))


def _nodes(pair: Pair, sums: Mapping[int, _Sums]) -> Iterator[LayerAccuracy]:
    graph = pair.ours.graph
    for position, node in enumerate(graph.nodes):
        matched = [tensor for tensor in node.outputs if tensor in sums]
        tensor = next((graph.tensors[i].name for i in (*matched, *node.outputs)), "")
        constant = _is_constant(pair.ours, position)
        layer = LayerAccuracy(node.index, node.code, _layer(pair.ours, node), tensor, constant=constant)
        if matched:
            layer = _with_figures(layer, _writer(pair.theirs, pair.matches[matched[0]]), [sums[i] for i in matched])
        yield layer


def _ports(pair: Pair, sums: Mapping[int, _Sums], side: str) -> Iterator[LayerAccuracy]:
    """An output's own error is that of its node."""
    for position, tensor in enumerate(getattr(pair.ours.graph, side)):
        name = pair.ours.graph.tensors[tensor].name
        port = LayerAccuracy(position, None, name, name)
        if found := sums.get(tensor):
            port = _with_figures(port, pair.theirs.graph.tensors[pair.matches[tensor]].name, [found])
            if side == "outputs":
                port = replace(port, own_snr_db=None, agreement=found.agreeing / found.rows if found.rows else None)
        yield port


def _float_only(pair: Pair) -> Iterator[str]:
    matched = set(pair.matches.values())
    for position, node in enumerate(pair.theirs.graph.nodes):
        is_layer = node.operator not in CONVERSIONS and not _is_constant(pair.theirs, position)
        if is_layer and matched.isdisjoint(node.outputs):
            yield _layer(pair.theirs, node)


def _writer(subject: Subject, tensor: int) -> str:
    """The layer's name, or an input's own."""
    graph = subject.graph
    if tensor not in graph.writers:
        return graph.tensors[tensor].name
    return _layer(subject, graph.nodes[graph.writers[tensor]])


def _layer(subject: Subject, node: Node) -> str:
    return layer_name(layer_type(node.code), node.index, subject.subgraph)


def _is_constant(subject: Subject, position: int) -> bool:
    """A node without a result counts too: there is nothing to match."""
    return position in subject.constant or not subject.graph.nodes[position].outputs


def _holds_scores(info: TensorInfo) -> bool:
    """One row of them for each sample."""
    return info.dtype.kind in "iuf" and math.prod(info.shape[1:-1]) == 1 and info.shape[-1:] > (1,)


def _power(a: np.ndarray, b: np.ndarray | int) -> float:
    """The sum of squares of a - b."""
    with np.errstate(invalid="ignore"):
        total = float(np.square(np.abs(a.astype(np.result_type(a, np.float64)) - b)).sum())
    return math.inf if math.isnan(total) else total


def _decibels(signal: float, noise: float) -> float:
    if not noise:
        return EXACT
    return max(-EXACT, min(EXACT, 10 * math.log10(signal / noise))) if signal / noise else -EXACT


def _with_figures(layer: LayerAccuracy, other: str, results: Sequence[_Sums]) -> LayerAccuracy:
    """Of a node's several results, the worst counts."""
    return replace(
        layer,
        match=other,
        snr_db=min(_decibels(sums.signal, sums.noise) for sums in results),
        own_snr_db=min(_decibels(sums.signal, sums.own_noise) for sums in results),
        clipped=max((sums.clipped / sums.values for sums in results if sums.values), default=None),
    )
