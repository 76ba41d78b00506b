"""Each node's result beside LiteRT's or tflite-micro's."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tosajit.dialects.custom_ops import CustomOp
from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.names import layer_name, layer_type
from tosajit.passes.lookup import split_at_tosa
from tosajit.passes.tap_layers import entry_of, tap_nodes
from tosajit.passes.tfl_to_tosa.registry import ARRAYS

from ..backends.child import Child, Excerpt
from ..backends.micro import MicroChild
from ..compiler import driver
from ..compiler.loading import as_tflite, load_module
from ..host.extras import require_extra
from ..model import CompiledModel
from ..options import Watch
from ..recipe import Recipe
from ..request import Request
from ..tflite import reader
from ..tflite.editing import callees, reads
from ..tflite.records import Node, Subgraph
from .case import Case
from .differences import Comparison, Difference
from .samples import Samples, stored


class _Distance(NamedTuple):
    values: int
    differing: int
    largest: float


_Tensors = dict[int, np.ndarray]
_DIFFERING = attrgetter("differing", "largest")


def compare(request: Request, samples: Samples, against: str, tolerance: float) -> Comparison:
    if not (isinstance(tolerance, int | float) and tolerance >= 0):
        raise InputError(f"tolerance: expected a number of 0 or more, found {tolerance!r}")
    require_extra("micro" if against == "micro" else "litert", "compare")
    source = as_tflite(request.recipe.source)
    options = replace(request.recipe.options, rounding="micro") if against == "micro" else request.recipe.options
    request = replace(request, recipe=replace(request.recipe, source=source, options=options))
    with MicroChild(reader.read(source).subgraphs) as peer:
        comparer = _Comparer(request, peer, against, tolerance)
        each = samples.each(source, comparer.model)
        return reduce(_merged, (comparer.compare(stored(sample, comparer.model)) for sample in each))


class _Comparer:
    """Both sides, ready to run. Each sample starts from the variables' first values."""

    def __init__(self, request: Request, peer: MicroChild, against: str, tolerance: float) -> None:
        self.peer, self.against, self.tolerance = peer, against, tolerance
        recipe = request.recipe
        signature = recipe.options.signature
        module = load_module(recipe.source, recipe.input_shapes, signature)
        self.subgraph = entry_of(module, signature)[0]
        self.graph = graph = peer.graphs[self.subgraph]
        self.edits, rest = split_at_tosa(recipe.options.passes)
        driver.run_passes(module, replace(recipe.options, passes=self.edits))
        self.model = replace(request, recipe=recipe.for_module(module, passes=rest)).compiled()

        def unwatched(recipe: Recipe) -> CompiledModel:
            return Request(recipe, request.threads, Watch()).compiled()

        custom = _custom_nodes(peer.graphs, graph, recipe.options.custom_ops)
        self.lacking = [at for at in custom if against == "micro" or not _litert_runs(peer, self.subgraph, at)]
        self.stand_in = unwatched(recipe.tapped([graph.nodes[i].index for i in self.lacking])) if self.lacking else None
        """It gives our results of the nodes that the peer lacks, so that the peer can go on from them."""
        self.tapped = tap_nodes(module, self.subgraph, signature)
        self.storing = unwatched(recipe.for_module(module, passes=rest)) if self.tapped else None

        # XNNPACK takes a layer only if its weights are constant, which they no longer are once they are an output.
        hidden = _computed_constants(graph) if against == "xnnpack" else set()
        results = (tensor for node in graph.nodes for tensor in node.outputs)
        self.inner = [tensor for tensor in results if graph.tensors[tensor].dtype in ARRAYS and tensor not in hidden]

    def compare(self, arrays: Sequence[np.ndarray]) -> Comparison:
        graph = self.graph
        lacked = (tensor for position in self.lacking for tensor in graph.nodes[position].outputs)
        given = dict(zip(lacked, _run(self.stand_in, arrays), strict=True))
        ends = given | self._theirs(graph.outputs, arrays, given)
        inner = self._theirs(self.inner, arrays, given)
        ours = defaultdict(list)
        for index, result in zip(self.tapped, _run(self.storing, arrays), strict=True):
            ours[index].append(result)

        nodes = tuple(self._difference(node, ours, inner) for node in graph.nodes)
        outputs = tuple(
            Difference(i, None, graph.tensors[tensor].name, *_distance(result, ends[tensor], self.tolerance))
            for i, (tensor, result) in enumerate(zip(graph.outputs, _run(self.model, arrays), strict=True))
        )
        first = next((position for position, node in enumerate(nodes) if node.differing), None)
        values = dict(zip(graph.inputs, arrays, strict=True)) | given | inner
        case = None if first is None else Case.of(self.peer.graphs, self.subgraph, first, values)
        return Comparison(self.against, nodes, outputs, case)

    def _theirs(self, tensors: Iterable[int], arrays: Sequence[np.ndarray], given: _Tensors) -> _Tensors:
        wanted = tuple(dict.fromkeys(tensor for tensor in tensors if tensor not in given))
        kept = tuple(position for position in range(len(self.graph.nodes)) if position not in self.lacking)
        excerpt = Excerpt(self.subgraph, kept, (*self.graph.inputs, *given), wanted, self.against == "xnnpack")
        run = self.peer.run_micro if self.against == "micro" else self.peer.run_litert
        results = run(excerpt, [*arrays, *given.values()]) if wanted else []
        return dict(zip(wanted, results, strict=True))

    def _difference(self, node: Node, ours: Mapping[int, Sequence[np.ndarray]], theirs: _Tensors) -> Difference:
        results = ours.get(node.index, [])
        own = [theirs[tensor] for tensor in node.outputs if tensor in theirs]
        if self.edits:
            absorbed = [theirs[tensor] for tensor in _absorbed(self.graph, node.index, ours) if tensor in theirs]
            distances = _closest(results, own + absorbed, self.tolerance)[: len(own)]
        else:
            distances = [_distance(*pair, self.tolerance) for pair in zip(results, own, strict=False)]
        name = layer_name(layer_type(node.code), node.index, self.subgraph)
        return Difference(node.index, node.code, name, *_total(distances))


def _run(model: CompiledModel | None, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    if model is None:
        return ()
    model.reset()
    return model(*arrays)


def _merged(earlier: Comparison, later: Comparison) -> Comparison:
    """The case to save is that of the first sample in which the first node differs."""

    def added(a: Difference, b: Difference) -> Difference:
        return replace(a, **_total([a, b])._asdict())

    nodes, outputs = tuple(map(added, earlier.nodes, later.nodes)), tuple(map(added, earlier.outputs, later.outputs))
    merged = Comparison(earlier.against, nodes, outputs)
    is_known = earlier.first and merged.first and earlier.first.index == merged.first.index
    return replace(merged, _case=earlier._case if is_known else later._case)


def _custom_nodes(graphs: Sequence[Subgraph], graph: Subgraph, custom_ops: Sequence[CustomOp]) -> Iterator[int]:
    """The positions of the nodes that may need one of the user's operators."""
    defined = {custom.operator for custom in custom_ops}
    for position, node in enumerate(graph.nodes):
        called = {inner.operator for callee in callees(graphs, node) for inner in graphs[callee].nodes}
        if node.code in defined or (defined and "CUSTOM" in called):
            yield position


def _litert_runs(litert: Child, subgraph: int, position: int) -> bool:
    graph = litert.graphs[subgraph]
    inputs = reads(graph, [position])
    excerpt = Excerpt(subgraph, (position,), inputs, graph.nodes[position].outputs)
    try:
        litert.litert_shapes(excerpt, [graph.tensors[i].shape for i in inputs])
    except ExecutionError:
        return False
    return True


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


def _total(distances: Sequence[_Distance | Difference]) -> _Distance:
    values = sum(distance.values for distance in distances)
    differing = sum(distance.differing for distance in distances)
    return _Distance(values, differing, max((distance.largest for distance in distances), default=0.0))
