"""The end of an edit: what follows from it is changed too, and the lowerings say whether each node still works."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import Quantization

from ..tflite.editing import Shape, descendants, folded, reshaped
from ..tflite.records import Node, Subgraph, Tensor
from ..tflite.shapes import has_lowering, infer
from ..tflite.versions import version_for
from .operators import BIASED, mismatch, require_runnable, required_quantization
from .structure import describe, live, needed, with_nodes, with_own_input, with_tensor
from .values import QUANTIZED, require_fitting_quantization


def settled(before: Subgraph, graphs: Sequence[Subgraph], entry: int, refused: Mapping[int, str]) -> Subgraph:
    """`refused` has the operator of each node that did not compile before any edit, and so need not now."""
    graph = _without_newly_dead(before, graphs[entry])
    _require_sources(graph)
    for index in graph.used:
        if _changed(before, graph, index) and "int" in graph.tensors[index].dtype:
            require_fitting_quantization(graph.tensors[index], describe(graph, index))
    for position in range(len(graph.nodes)):
        if _is_touched(before, graph, graph.nodes[position]):
            require_runnable(graph.nodes[position], graph.tensors)
            graph = _with_scales_followed(before, graph, graph.nodes[position])

    touched = {position for position, node in enumerate(graph.nodes) if _is_touched(before, graph, node)}
    if not touched:
        return graph
    graph = reshaped(graph, _new_shapes([*graphs[:entry], graph, *graphs[entry + 1 :]], entry, touched, refused))
    nodes = [
        replace(node, version=max(node.version, version_for(node, graph))) if position in touched else node
        for position, node in enumerate(graph.nodes)
    ]
    return replace(graph, nodes=nodes)


def _new_shapes(
    graphs: Sequence[Subgraph], entry: int, touched: set[int], refused: Mapping[int, str]
) -> dict[int, Shape]:
    """Most edits change no shape and no folded value. Then the nodes after them need no second look."""
    graph = graphs[entry]

    def failed(refusals: Mapping[int, str]) -> Node | None:
        nodes = (node for node in graph.nodes if node.index in refusals and has_lowering(node))
        return next((node for node in nodes if refused.get(node.index) != node.code), None)

    if folded(graph).isdisjoint(touched):
        shapes, refusals = infer(graphs, entry, touched)
        if not failed(refusals) and all(shape == graph.tensors[i].shape for i, shape in shapes.items()):
            return {}
    shapes, refusals = infer(graphs, entry, descendants(graph, touched))
    if node := failed(refusals):
        raise InputError(f"{node} would not work on {_operands(graph, node, shapes)}: {refusals[node.index]}")
    for index, shape in shapes.items():
        if 0 in shape and 0 not in graph.tensors[index].shape:  # which most of LiteRT's kernels refuse
            node = graph.nodes[graph.writers[index]]
            raise InputError(f"{node} would give the empty shape {list(shape)} on {_operands(graph, node, shapes)}")
    return shapes


def _operands(graph: Subgraph, node: Node, shapes: Mapping[int, Shape]) -> str:
    tensors = ((graph.tensors[i].dtype, shapes.get(i, graph.tensors[i].shape)) for i in node.inputs if i != -1)
    return ", ".join(f"{dtype}{list(shape)}" for dtype, shape in tensors) or "no inputs"


def _without_newly_dead(before: Subgraph, graph: Subgraph) -> Subgraph:
    """A node that led to no output before stays: it may be waiting to be connected."""
    was_live = {before.nodes[position].index for position in live(before)}
    waiting = [position for position, node in enumerate(graph.nodes) if node.index not in was_live]
    return with_nodes(graph, live(graph) | needed(graph, waiting))


def _require_sources(graph: Subgraph) -> None:
    if not graph.outputs:
        raise InputError("expected the graph to have an output, found none left")
    for reader, indices in [*((str(node), node.inputs) for node in graph.nodes), ("an output", graph.outputs)]:
        for i in indices:
            if not (i == -1 or i in graph.writers or i in graph.inputs or graph.tensors[i].is_source):
                raise InputError(f"{reader} needs the tensor {graph.tensors[i].name!r}, which would be no input")


def _changed(before: Subgraph, graph: Subgraph, index: int) -> bool:
    if index >= len(before.tensors) or (index in graph.inputs and index not in before.inputs):
        return True
    old, new = before.tensors[index], graph.tensors[index]
    return old is not new and (old.data is not new.data or old.shape != new.shape or _type(old) != _type(new))


def _type(tensor: Tensor) -> tuple[str, Quantization | None]:
    return tensor.dtype, tensor.quantization


def _old(before: Subgraph, node: Node) -> Node | None:
    return before.nodes[before.positions[node.index]] if node.index in before.positions else None


def _is_touched(before: Subgraph, graph: Subgraph, node: Node) -> bool:
    return node is not _old(before, node) or any(
        _changed(before, graph, i) for i in node.inputs + node.outputs if i >= 0
    )


def _with_scales_followed(before: Subgraph, graph: Subgraph, node: Node) -> Subgraph:
    """Where TFLite derives one quantization from others and those have changed, so does it."""

    def types(of: Subgraph, each: Node) -> list[object]:
        return [each.operator, *(_type(of.tensors[i]) for i in each.inputs + each.outputs if i != -1)]

    if (old := _old(before, node)) and types(before, old) == types(graph, node):
        return graph
    for index in node.outputs:
        result = graph.tensors[index]
        required = required_quantization(node, result, graph.tensors)
        if required and required != result.quantization:
            if (
                old
                and old.operator == node.operator
                and index in old.outputs
                and _type(before.tensors[index]) != _type(result)
            ):
                raise InputError(mismatch(node, required))
            graph = with_tensor(graph, index, replace(result, quantization=required))
    return _with_bias_followed(graph, node) if node.operator in BIASED else graph


def _with_bias_followed(graph: Subgraph, node: Node) -> Subgraph:
    """Kernels take a bias to have the scale of the input times that of the weights. It keeps its real values."""
    indices = [node.inputs[at] if at < len(node.inputs) else -1 for at in BIASED[node.operator]]
    if -1 in indices:
        return graph
    x, weights, bias = (graph.tensors[i] for i in indices)
    if not (x.dtype in QUANTIZED and x.quantization and weights.quantization and bias.dtype in ("int32", "int64")):
        return graph
    scales = np.float32(x.quantization.scale) * np.array(weights.quantization.scales, np.float32)
    stated = np.array(bias.quantization.scales) if bias.quantization else scales
    if bias.data is None or bias.data.ndim != 1 or not {scales.size, stated.size} <= {1, bias.data.size}:
        return graph
    ratios = np.divide(stated, scales, out=np.ones(max(scales.size, stated.size)), where=scales > 0)
    if bias.quantization and np.allclose(ratios, 1, rtol=1e-6, atol=0):
        return graph
    values = np.round(bias.data * ratios)
    if np.abs(values).max(initial=0) >= np.iinfo(bias.dtype).max:
        raise InputError(
            f"{node}: at the scale of its input times that of its weights, its bias would not fit {bias.dtype}"
        )
    q = Quantization(tuple(scales.tolist()), (0,) * scales.size)
    return with_own_input(
        graph, node, BIASED[node.operator][2], replace(bias, data=values.astype(bias.dtype), quantization=q)
    )
