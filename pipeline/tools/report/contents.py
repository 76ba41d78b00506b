"""The report's data, as plain values for JSON."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.attributes import attributes_of
from tosajit.dialects.errors import NodeSupport
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import walk
from tosajit.dialects.names import node_of
from tosajit.passes.remove_dead_nodes import remove_dead_nodes
from tosajit.passes.tfl_to_tosa import try_lowering

from ...compiler import driver
from ...compiler.excerpts import NodeKey, excerpts
from ...compiler.loading import load_module
from ...compiler.taps import named_module
from ...recipe import Recipe
from ...runtime import NativeModel
from ...tflite import reader
from ..accuracy import EXACT, Accuracy
from ..profiling import KernelTime, Profile, measure
from .structure import Json, drawing, operands

_ADDRESSING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def gather(recipe: Recipe, threads: int, seconds: float, accuracy: Accuracy | None) -> tuple[Json, list[str]]:
    """The data, and the pieces of IR to which it refers by position. Nodes that share a kernel share its piece."""
    source, shapes, options = recipe.source, recipe.input_shapes, recipe.options
    support = {(verdict.subgraph, verdict.index): verdict for verdict in driver.check(source, shapes, options)}
    compiles = all(verdict.supported for verdict in support.values())
    stages = driver.each_stage(source, shapes, options) if compiles else _stages_of_refused(recipe)
    found = {stage: excerpts(stage, code) for stage, code in stages}
    timed = replace(recipe, options=replace(options, profiled=True))
    profile = measure(NativeModel(timed.program(), threads, timed), None, seconds) if compiles else None

    named = named_module(source, shapes, options.signature)
    layers = _layers_by_node(named, profile)
    unused = {(verdict.subgraph, verdict.index) for verdict in remove_dead_nodes(named)}
    kernels = _kernels_by_node(profile, support)
    figures = {node_of(node.name): asdict(node) for node in accuracy.nodes} if accuracy else {}
    graphs = reader.read(source, lossless=False).subgraphs if source.kind == "tflite" else None
    module = load_module(source, shapes, options.signature)
    pieces = dict[str, int]()
    nodes: list[Json] = []
    drawings = []
    for subgraph, function in tfl.subgraphs(module).items():
        ops = [op for op in tfl.nodes(function) if (subgraph, tfl.index_of(op)) in support]
        positions = {op: len(nodes) + i for i, op in enumerate(ops)}
        graph = graphs[subgraph] if graphs else None
        if ops or not subgraph:
            drawings.append(drawing(function, positions) | {"subgraph": subgraph})
        for op in ops:
            key = subgraph, tfl.index_of(op)
            code = {stage: [pieces.setdefault(p, len(pieces)) for p in found[stage].get(key, ())] for stage in found}
            node = _node(op, support[key], kernels[key]) | operands(op, graph, positions)
            node |= {"layers": layers[key], "unused": key in unused, "accuracy": figures.get(key), "code": code}
            nodes.append(node)
    data = {
        "title": Path(source.path).name if source.path else "Model",
        "cpu": options.target.cpu,
        "threads": threads,
        "us": profile and profile.total_us,
        "kernels": profile and len(profile.kernels),
        "accuracy": accuracy and _summary(accuracy),
        "stages": list(found),
        "nodes": nodes,
        "drawings": drawings,
    }
    return data, list(pieces)


def _stages_of_refused(recipe: Recipe) -> Iterator[tuple[str, ir.Module]]:
    """As far as a model gets that does not compile."""
    options = recipe.options
    yield "tfl", load_module(recipe.source, recipe.input_shapes, options.signature, lossless=False)
    named = named_module(recipe.source, recipe.input_shapes, options.signature)
    yield "named", named
    yield "tosa", try_lowering(named, options)[0]


def _layers_by_node(named: ir.Module, profile: Profile | None) -> dict[NodeKey | None, list[str]]:
    """Kernels may also bear layers that a lowering has added."""
    names = [layer_of(op) or "" for op in walk(named.operation)]
    names += [layer for kernel in profile.kernels for layer in kernel.layers] if profile else []
    found = defaultdict(list)
    for name in dict.fromkeys(names):
        found[node_of(name)].append(name)
    return found


def _summary(accuracy: Accuracy) -> Json:
    stated = {"against": accuracy.against, "samples": accuracy.samples, "seeded": accuracy.seeded}
    return stated | {"agreement": accuracy.agreement, "unmatched": len(accuracy.unmatched), "exact": EXACT}


def _kernels_by_node(profile: Profile | None, support: dict[NodeKey, NodeSupport]) -> dict[NodeKey, list[Json]]:
    """A fused kernel's time goes to its node with multiply-adds if it has one, else evenly to those that compute."""
    found = defaultdict(list)
    for kernel in profile.kernels if profile else ():
        keys = list(dict.fromkeys(key for key in map(node_of, kernel.layers) if key is not None and key in support))
        computing = [key for key in keys if support[key].operator not in _ADDRESSING] or keys
        owners = [key for key in keys if key == node_of(kernel.owner or "")] or computing
        for key in keys:
            found[key].append(_kernel(kernel, (key in owners) / len(owners)) | {"owner": support[owners[0]].name})
    return found


def _kernel(kernel: KernelTime, part: float) -> Json:
    figures = {"us": kernel.us, "macs": kernel.macs, "gops": kernel.gops, "share": kernel.share}
    return {"name": kernel.kernel, "layers": kernel.layers, "part": part, **figures}


def _node(op: ir.Operation, verdict: NodeSupport, kernels: list[Json]) -> Json:
    options = {
        name: str(value) for name, value in attributes_of(op).items() if isinstance(value, int | float | str | tuple)
    }
    del options["node"]
    return {
        "index": verdict.index,
        "subgraph": verdict.subgraph,
        "operator": verdict.operator,
        "name": verdict.name,
        "supported": verdict.supported,
        "reason": verdict.reason,
        "custom": verdict.custom_ops,
        "options": options,
        "kernels": sorted(kernels, key=lambda k: (k["macs"] * k["part"], k["us"] * k["part"], k["us"]), reverse=True),
        "us": sum(kernel["us"] * kernel["part"] for kernel in kernels),
        "macs": round(sum(kernel["macs"] * kernel["part"] for kernel in kernels)),
    }
