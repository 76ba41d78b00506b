"""Giving each node to the first backend that supports it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tosajit.dialects.errors import ExecutionError, NodeSupport
from tosajit.dialects.limits import budget

from ..excerpts import NodeKey
from ..options import InputShapes
from ..sources import Source, read_source
from ..support import TosaTarget, node_support
from ..taps import entry_of, named_module
from ..tflite import reader
from ..tflite.importer import import_model
from ..tflite.records import Subgraph
from .child import Child, Excerpt
from .partitions import callees, reads


@dataclass(frozen=True)
class Assignment:
    graphs: list[Subgraph]
    """With the shapes that the inputs are given, and those that LiteRT derives from them."""
    entry: int
    nodes: list[NodeSupport]


def assign(
    source: Source,
    shapes: InputShapes,
    signature: str | None,
    backends: Sequence[str],
    child: Child,
    target: TosaTarget | None = None,
) -> Assignment:
    """A node that calls subgraphs takes them along: a backend supports it only if it supports all their nodes."""
    module = named_module(source, shapes, signature)
    graphs, entry = reader.read(source.content), entry_of(module, signature)[0]
    graph = graphs[entry]
    graph = graphs[entry] = _reshaped(graph, {graph.inputs[graph.position_of(k)]: tuple(s) for k, s in shapes.items()})
    prepared = False
    if "litert" in backends:
        with suppress(ExecutionError):  # then each node is asked about alone
            whole = Excerpt(entry, tuple(range(len(graph.nodes))), graph.inputs, graph.outputs)
            derived = child.litert_shapes(whole, [graph.tensors[i].shape for i in graph.inputs])
            computed = {i: derived[i] for node in graph.nodes for i in node.outputs if i in derived}
            graphs[entry], prepared = _reshaped(graph, computed), True
            module = named_module(read_source(import_model(graphs)), None, signature)
    with budget(len(source.content)):
        lowered = {(node.subgraph, node.index): node for node in node_support(module, target)}

    def refusal(backend: str, index: int) -> str | None:
        if backend == "litert":
            known = prepared and graph.nodes[index].operator != "CUSTOM"  # it prepares late after a dynamic shape
            return None if known else _litert_refusal(graphs[entry], entry, index, child)
        for key in family[index]:
            node, inside = lowered[key], "" if key[0] == entry else f"{lowered[key].name}: "
            if not node.supported:
                return f"{inside}{node.reason}"
            if backend == "tosa-ref" and node.custom_ops:
                return f"{inside}it needs tosa.custom {', '.join(node.custom_ops)}"
        return None

    family = [_family(graphs, (entry, index), lowered) for index in range(len(graph.nodes))]
    nodes = dict(lowered)
    for index, keys in enumerate(family):
        chosen, reasons = None, []
        for backend in backends:
            if (reason := refusal(backend, index)) is None:
                chosen = backend
                break
            reasons.append(f"{backend}: {reason}")
        for key in keys:
            nodes[key] = replace(
                lowered[key], supported=bool(chosen), reason="; ".join(reasons) or None, backend=chosen
            )
    return Assignment(graphs, entry, list(nodes.values()))


def _family(graphs: Sequence[Subgraph], key: NodeKey, reached: dict[NodeKey, NodeSupport]) -> list[NodeKey]:
    called = callees(graphs, graphs[key[0]].nodes[key[1]])
    return [key, *(other for other in reached if other[0] in called)] if called else [key]


def _reshaped(graph: Subgraph, shapes: dict[int, tuple[int, ...]]) -> Subgraph:
    return replace(graph, tensors=[replace(t, shape=shapes.get(i, t.shape)) for i, t in enumerate(graph.tensors)])


def _litert_refusal(graph: Subgraph, entry: int, index: int, child: Child) -> str | None:
    inputs = reads(graph, [index])
    try:
        excerpt = Excerpt(entry, (index,), inputs, graph.nodes[index].outputs)
        child.litert_shapes(excerpt, [graph.tensors[i].shape for i in inputs])
    except ExecutionError as error:
        return str(error).removeprefix("LiteRT failed: ").partition(" See instructions")[0]
    return None
