"""Each node's result beside LiteRT's."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.custom_ops import CustomOp
from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.names import layer_name, layer_type
from tosajit.passes.lookup import split_at_tosa
from tosajit.passes.tap_layers import entry_of, tap_nodes
from tosajit.passes.tfl_to_tosa.registry import ARRAYS

from ..backends.child import Child, Excerpt
from ..compiler import driver
from ..compiler.loading import as_tflite, load_module
from ..host.extras import require_extra
from ..host.files import AnyPath
from ..options import Watch
from ..request import Request
from ..tflite import reader
from ..tflite.editing import callees, reads
from ..tflite.records import Subgraph
from .case import Case
from .tables import Table, Tabular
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


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    against: str
    nodes: tuple[Difference, ...]
    """From a compilation that stores every node's result, and so fuses no two nodes."""
    outputs: tuple[Difference, ...]
    """From the ordinary compilation, with its fusions."""
    _case: Case | None = field(default=None, compare=False)

    @property
    def first(self) -> Difference | None:
        """The first node that differs. Later ones read its result, so they may differ through no fault of theirs."""
        return next((node for node in self.nodes if node.differing), None)

    @property
    def matches(self) -> bool:
        return not any(difference.differing for difference in self.nodes + self.outputs)

    def save_first(self, path: AnyPath) -> tuple[Path, Path]:
        """Write the first differing node as a model, and beside it its inputs as an `.npz`. Returns the two paths."""
        if self._case is None:
            reason = "reads a tensor that is no array of numbers" if self.first else "differs"
            raise InputError(f"expected a node to save, found {'one' if self.first else 'none'} that {reason}")
        return self._case.save(path)

    def to_dict(self) -> dict[str, Any]:
        """What `tosajit compare --json` prints. JSON has no infinity, so that is None."""

        def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: None if value == np.inf else value for name, value in fields}

        stated = asdict(replace(self, _case=None), dict_factory=finite)
        del stated["_case"]
        return stated | {"first": self.first and self.first.index, "matches": self.matches}

    def _table(self) -> Table:
        rows: list[Sequence[object]] = [(node.index, node.operator, node.name, *_figures(node)) for node in self.nodes]
        rows += [("", "output", output.name, *_figures(output)) for output in self.outputs]
        return Table([">Node", "Operator", "Layer", ">Values", ">Differ", ">By at most"], rows, [self._verdict()])

    def _verdict(self) -> str:
        peer = "XNNPACK" if self.against == "xnnpack" else "LiteRT's reference kernels"
        if first := self.first:
            amount = f"{first.differing:,} of {first.values:,} values, by at most {first.largest:.3g}"
            return f"The first node that differs from {peer} is {first.index} {first.operator} ({first.name}): {amount}"
        if self.matches:
            return f"No node differs from {peer}"
        return f"No node differs from {peer} when each stores its result, but an output of the fused model does"


def _figures(difference: Difference) -> tuple[str, ...]:
    if not difference.values and not difference.differing:
        return "-", "-", "-"
    return f"{difference.values:,}", f"{difference.differing:,}", f"{difference.largest:.3g}"


class _Distance(NamedTuple):
    values: int
    differing: int
    largest: float


_DIFFERING = attrgetter("differing", "largest")


def compare(request: Request, inputs: Sequence[ArrayLike] | None, against: str, tolerance: float) -> Comparison:
    if against not in ("reference", "xnnpack"):
        raise InputError(f"against: expected 'reference' or 'xnnpack', found {against!r}")
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise InputError(f"tolerance: expected a number of 0 or more, found {tolerance!r}")
    require_extra("litert", "compare")
    source = as_tflite(request.recipe.source)
    recipe = replace(request.recipe, source=source)
    request = replace(request, recipe=recipe)
    signature = recipe.options.signature
    module = load_module(source, recipe.input_shapes, signature)
    subgraph = entry_of(module, signature)[0]
    graphs = reader.read(source).subgraphs
    graph = graphs[subgraph]
    edits, rest = split_at_tosa(recipe.options.passes)
    driver.run_passes(module, replace(recipe.options, passes=edits))
    model = replace(request, recipe=recipe.for_module(module, passes=rest)).compiled()
    arrays = sample_inputs(model.inputs) if inputs is None else model._checked(inputs, {})

    # XNNPACK takes a layer only if its weights are constant, which they no longer are once they are an output.
    hidden = _computed_constants(graph) if against == "xnnpack" else set()
    tensors = [t for node in graph.nodes for t in node.outputs if graph.tensors[t].dtype in ARRAYS and t not in hidden]
    with Child(graphs) as litert:
        lacking = _lacking(litert, graphs, subgraph, recipe.options.custom_ops)
        given = _results_of(lacking, graph, request, arrays)
        kept = tuple(index for index in range(len(graph.nodes)) if index not in lacking)

        def theirs(tensors: Iterable[int]) -> dict[int, np.ndarray]:
            wanted = tuple(dict.fromkeys(t for t in tensors if t not in given))
            excerpt = Excerpt(subgraph, kept, (*graph.inputs, *given), wanted, against == "xnnpack")
            results = litert.run_litert(excerpt, [*arrays, *given.values()]) if wanted else []
            return dict(zip(wanted, results, strict=True))

        ends = given | theirs(graph.outputs)
        inner = theirs(tensors)

    tapped = tap_nodes(module, subgraph, signature)
    ours = defaultdict(list)
    if tapped:
        storing = Request(recipe.for_module(module, passes=rest), request.threads, Watch()).compiled()
        for index, result in zip(tapped, storing(*arrays), strict=True):
            ours[index].append(result)

    nodes = []
    for node in graph.nodes:
        index, operator = node.index, node.code
        own = [inner[t] for t in node.outputs if t in inner]
        if edits:
            absorbed = [inner[t] for t in _absorbed(graph, index, ours) if t in inner]
            distances = _closest(ours.get(index, []), own + absorbed, tolerance)[: len(own)]
        else:
            distances = [_distance(*pair, tolerance) for pair in zip(ours.get(index, []), own, strict=False)]
        name = layer_name(layer_type(operator), index, subgraph)
        nodes.append(Difference(index, operator, name, *_total(distances)))
    outputs = [
        Difference(i, None, graph.tensors[tensor].name, *_distance(result, ends[tensor], tolerance))
        for i, (tensor, result) in enumerate(zip(graph.outputs, model(*arrays), strict=True))
    ]
    first = next((position for position, node in enumerate(nodes) if node.differing), None)
    values = dict(zip(graph.inputs, arrays, strict=True)) | given | inner
    case = None if first is None else Case.of(graphs, subgraph, first, values)
    return Comparison(against, tuple(nodes), tuple(outputs), case)


def _lacking(litert: Child, graphs: Sequence[Subgraph], subgraph: int, custom_ops: Sequence[CustomOp]) -> list[int]:
    """The positions of the nodes that need one of the user's operators, and that LiteRT cannot run."""
    graph = graphs[subgraph]
    defined = {custom.operator for custom in custom_ops}
    found = []
    for index, node in enumerate(graph.nodes):
        called = {inner.operator for callee in callees(graphs, node) for inner in graphs[callee].nodes}
        if node.code in defined or (defined and "CUSTOM" in called):
            inputs = reads(graph, [index])
            excerpt = Excerpt(subgraph, (index,), inputs, node.outputs)
            try:
                litert.litert_shapes(excerpt, [graph.tensors[i].shape for i in inputs])
            except ExecutionError:
                found.append(index)
    return found


def _results_of(
    nodes: Sequence[int], graph: Subgraph, request: Request, inputs: Sequence[np.ndarray]
) -> dict[int, np.ndarray]:
    """Ours, by tensor, so that LiteRT can go on from them."""
    if not nodes:
        return {}
    tapped = Request(request.recipe.tapped([graph.nodes[i].index for i in nodes]), request.threads, Watch()).compiled()
    return dict(zip((tensor for index in nodes for tensor in graph.nodes[index].outputs), tapped(*inputs), strict=True))


def _absorbed(graph: Subgraph, index: int, remaining: Container[int]) -> list[int]:
    """The results of the removed nodes that followed a node. A pass may have given it their work."""
    position = graph.positions[index]
    reached = set(graph.nodes[position].outputs)
    found: list[int] = []
    for node in graph.nodes[position + 1 :]:
        if node.index not in remaining and not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
            found += node.outputs
    return found


def _closest(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], tolerance: float) -> list[_Distance]:
    """How far each of our values is from the tensor that it is most like, least first.

    After a user's passes only the node is known, not which tensor a value stands for. One that fits none is left out.
    """
    found = []
    for values in ours:
        fitting = [(held, tensor) for tensor in theirs if (held := _held_as(values, tensor)) is not None]
        if fitting:
            found.append(min((_distance(held, tensor, tolerance) for held, tensor in fitting), key=_DIFFERING))
    return sorted(found, key=_DIFFERING)


def _held_as(values: np.ndarray, tensor: np.ndarray) -> np.ndarray | None:
    """The values in a tensor's shape and type. TOSA holds uint8 as int8 less 128, and may hold int64 as int32."""
    if values.size != tensor.size:
        return None
    values = values.reshape(tensor.shape)
    match values.dtype.name, tensor.dtype.name:
        case "int8", "uint8":
            return values.view(np.uint8) ^ 128
        case ("int32", "int64") | ("int16", "uint16") | ("int32", "uint32") | ("float32", "float16"):
            return values.astype(tensor.dtype)
    return values if values.dtype == tensor.dtype else None


def _computed_constants(graph: Subgraph) -> set[int]:
    constants = {i for i, tensor in enumerate(graph.tensors) if tensor.data is not None}
    for node in graph.nodes:
        if constants.issuperset(node.inputs):
            constants.update(node.outputs)
    return constants


def _distance(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> _Distance:
    if ours.shape != theirs.shape:
        return _Distance(theirs.size, max(theirs.size, 1), np.inf)
    unequal = (ours != theirs) & ((ours == ours) | (theirs == theirs))  # NaN equals NaN
    gaps = np.abs(ours[unequal].astype(np.result_type(ours, np.float64)) - theirs[unequal])
    gaps[np.isnan(gaps)] = np.inf
    allowed = tolerance * np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-6) if theirs.dtype.kind in "fc" else -1
    return _Distance(theirs.size, int((gaps > allowed).sum()), float(gaps.max(initial=0)))


def _total(distances: Sequence[_Distance]) -> _Distance:
    values = sum(distance.values for distance in distances)
    differing = sum(distance.differing for distance in distances)
    return _Distance(values, differing, max((distance.largest for distance in distances), default=0.0))
