"""Each node's result beside LiteRT's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from tosajit.dialects import tfl
from tosajit.dialects.errors import InputError
from tosajit.dialects.names import layer_name, layer_type
from tosajit.passes.tfl_to_tosa.registry import ANY

from . import api
from .backends.child import Child, Excerpt
from .extras import require_extra
from .sources import Source
from .taps import entry_of, set_outputs
from .tflite import reader
from .tflite.records import Subgraph
from .timing import sample_inputs


@dataclass(frozen=True)
class Difference:
    """How far one node's results, or one output of the model, are from LiteRT's."""

    index: int
    operator: str | None
    name: str
    values: int
    differing: int
    largest: float
    """In stored units: steps of the scale, for a quantized tensor. Infinite for another shape, or NaN on one side."""


@dataclass(frozen=True)
class Comparison:
    against: str
    nodes: tuple[Difference, ...]
    """From a compilation that stores every node's result, and so fuses no two nodes."""
    outputs: tuple[Difference, ...]
    """From the ordinary compilation, with its fusions."""

    @property
    def first(self) -> Difference | None:
        """The first node that differs. Later ones read its result, so they may differ through no fault of theirs."""
        return next((node for node in self.nodes if node.differing), None)

    @property
    def matches(self) -> bool:
        return not any(difference.differing for difference in self.nodes + self.outputs)

    def to_dict(self) -> dict[str, Any]:
        """What `tosajit compare --json` prints. JSON has no infinity, so that is None."""

        def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: None if value == np.inf else value for name, value in fields}

        return asdict(self, dict_factory=finite) | {"first": self.first and self.first.index, "matches": self.matches}


def compare(
    source: Source,
    inputs: Sequence[ArrayLike] | None,
    against: str,
    passes: Iterable[str | Callable[[ir.Module], object]],
    tolerance: float,
    input_shapes: dict[str | int, tuple[int, ...]],
    **options: Any,
) -> Comparison:
    if against not in ("reference", "xnnpack"):
        raise InputError(f"against: expected 'reference' or 'xnnpack', found {against!r}")
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise InputError(f"tolerance: expected a number of 0 or more, found {tolerance!r}")
    if source.kind != "tflite":
        raise InputError("expected a TFLite model, found IR, which LiteRT cannot run")
    require_extra("litert", "compare")
    signature = options["signature"]
    passes = [passes] if isinstance(passes, str) or callable(passes) else list(passes)
    module = api.load(source, input_shapes=input_shapes, signature=signature)
    subgraph, function = entry_of(module, signature)
    graph, ops = reader.read(source.content)[subgraph], tfl.nodes(function)

    # XNNPACK takes a layer only if its weights are constant, which they no longer are once they are an output.
    hidden = _computed_constants(graph) if against == "xnnpack" else set()
    taps = {
        tensor: value
        for node, op in zip(graph.nodes, ops, strict=True)
        for tensor, value in zip(node.outputs, op.results, strict=True)
        if graph.tensors[tensor].dtype in ANY and tensor not in hidden
    }
    labels = [(i, name, layer_name(layer_type(name), i, subgraph)) for i, name in enumerate(map(tfl.operator_of, ops))]
    set_outputs(function, [(str(tensor), value) for tensor, value in taps.items()])

    whole = api.load(source, input_shapes=input_shapes, signature=signature)
    model, probe = (api.compile(api.run_passes(m, passes), **options) for m in (whole, module))
    arrays = sample_inputs(model.inputs) if inputs is None else model._checked(inputs, {})
    with Child(source.content) as litert:

        def theirs(tensors: Iterable[int]) -> dict[int, np.ndarray]:
            wanted = tuple(dict.fromkeys(tensors))
            excerpt = Excerpt(subgraph, tuple(range(len(graph.nodes))), graph.inputs, wanted, against == "xnnpack")
            return dict(zip(wanted, litert.run_litert(excerpt, arrays), strict=True))

        ends, inner = theirs(graph.outputs), theirs(taps) if taps else {}
    ours = dict(zip(taps, probe(*arrays), strict=True))
    nodes = [
        Difference(*label, *_distance([(ours[t], inner[t]) for t in node.outputs if t in taps], tolerance))
        for label, node in zip(labels, graph.nodes, strict=True)
    ]
    outputs = [
        Difference(i, None, graph.tensors[tensor].name, *_distance([(result, ends[tensor])], tolerance))
        for i, (tensor, result) in enumerate(zip(graph.outputs, model(*arrays), strict=True))
    ]
    return Comparison(against, tuple(nodes), tuple(outputs))


def _computed_constants(graph: Subgraph) -> set[int]:
    constants = {i for i, tensor in enumerate(graph.tensors) if tensor.data is not None}
    for node in graph.nodes:
        if constants.issuperset(node.inputs):
            constants.update(node.outputs)
    return constants


def _distance(pairs: Sequence[tuple[np.ndarray, np.ndarray]], tolerance: float) -> tuple[int, int, float]:
    """How many values there are, how many differ, and by how much at most."""
    values, differing, largest = 0, 0, 0.0
    for ours, theirs in pairs:
        values += theirs.size
        if ours.shape != theirs.shape:
            differing, largest = differing + max(theirs.size, 1), np.inf
            continue
        unequal = (ours != theirs) & ((ours == ours) | (theirs == theirs))  # NaN equals NaN
        gaps = np.abs(ours[unequal].astype(np.float64) - theirs[unequal])
        gaps[np.isnan(gaps)] = np.inf
        if theirs.dtype.kind == "f":
            differing += int((gaps > tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-6)).sum())
        else:
            differing += gaps.size
        largest = max(largest, float(gaps.max(initial=0)))
    return values, differing, largest
