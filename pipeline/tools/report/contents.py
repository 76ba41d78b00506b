"""The report's data, as plain values for JSON."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.attributes import attributes_of
from tosajit.dialects.errors import NodeSupport
from tosajit.dialects.modules import body, operations
from tosajit.dialects.names import node_of
from tosajit.passes.tfl_to_tosa import try_lowering

from ...compiler import driver
from ...compiler.excerpts import NodeKey, excerpts
from ...compiler.loading import load_module
from ...compiler.taps import named_module
from ...recipe import Recipe
from ...runtime import NativeModel
from ...tflite import reader
from ...tflite.records import Subgraph
from ..profiling import KernelTime, Profile, measure
from .layout import lay_out

Json = dict[str, Any]

_ADDRESSING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def gather(recipe: Recipe, threads: int, seconds: float) -> tuple[Json, list[str]]:
    """The data, and the pieces of IR to which it refers by position. Nodes that share a kernel share its piece."""
    source = recipe.source
    shapes = recipe.input_shapes
    options = recipe.options
    named = named_module(source, shapes, options.signature)
    module = load_module(source, shapes, options.signature)
    verdicts = driver.check(source, shapes, options)
    lowered = try_lowering(named, options.custom_ops)[0]
    found = {"tfl": excerpts("tfl", module), "named": excerpts("named", named), "tosa": excerpts("tosa", lowered)}

    profile = None
    if all(verdict.supported for verdict in verdicts):
        found |= {stage: excerpts(stage, code) for stage, code in driver.each_stage(source, shapes, options)}
        timed = replace(recipe, options=replace(options, profiled=True))
        profile = measure(NativeModel(timed.program(), threads, timed), None, seconds)

    support = {(verdict.subgraph, verdict.index): verdict for verdict in verdicts}
    graphs = reader.read(source, lossless=False).subgraphs if source.kind == "tflite" else None
    pieces = dict[str, int]()
    kernels = _kernels_by_node(profile, support)
    nodes: list[Json] = []
    drawings = []
    for subgraph, function in tfl.subgraphs(module).items():
        ops = [op for op in tfl.nodes(function) if (subgraph, tfl.index_of(op)) in support]
        if ops or not subgraph:
            drawings.append(_drawing(function, ops, len(nodes)) | {"subgraph": subgraph})
        for op in ops:
            key = subgraph, tfl.index_of(op)
            code = {stage: [pieces.setdefault(p, len(pieces)) for p in found[stage].get(key, ())] for stage in found}
            nodes.append(_node(op, support[key], graphs[subgraph] if graphs else None, kernels[key]) | {"code": code})
    data = {
        "title": Path(source.path).name if source.path else "Model",
        "cpu": options.target.cpu,
        "threads": threads,
        "us": profile and profile.total_us,
        "kernels": profile and len(profile.kernels),
        "stages": list(found),
        "nodes": nodes,
        "drawings": drawings,
    }
    return data, list(pieces)


def _kernels_by_node(profile: Profile | None, support: dict[NodeKey, NodeSupport]) -> dict[NodeKey, list[Json]]:
    """A fused kernel's time goes to its node with multiply-adds if it has one, else evenly to those that compute."""
    found = defaultdict(list)
    for kernel in profile.kernels if profile else ():
        keys = list(dict.fromkeys(key for key in map(node_of, kernel.layers) if key is not None and key in support))
        computing = [key for key in keys if support[key].operator not in _ADDRESSING] or keys
        owners = [key for key in keys if key == node_of(kernel.owner or "")] or computing
        for key in keys:
            found[key].append(_kernel(kernel, (key in owners) / len(owners)))
    return found


def _kernel(kernel: KernelTime, part: float) -> Json:
    figures = {"us": kernel.us, "macs": kernel.macs, "gops": kernel.gops, "share": kernel.share}
    return {"name": kernel.kernel, "layers": kernel.layers, "part": part, **figures}


def _node(op: ir.Operation, verdict: NodeSupport, graph: Subgraph | None, kernels: list[Json]) -> Json:
    def tensors(values: Any, side: str) -> list[Json]:
        """Only the file has the names of inner tensors."""
        stored = getattr(graph.nodes[graph.positions[verdict.index]], side) if graph else ()
        return [
            _tensor(value, graph.tensors[stored[i]].name if graph else "")
            for i, value in enumerate(values)
            if isinstance(value.type, ir.RankedTensorType)
        ]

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
        "inputs": tensors(op.operands, "inputs"),
        "outputs": tensors(op.results, "outputs"),
        "kernels": kernels,
        "us": sum(kernel["us"] * kernel["part"] for kernel in kernels),
        "macs": round(sum(kernel["macs"] * kernel["part"] for kernel in kernels)),
    }


def _tensor(value: ir.Value, name: str) -> Json:
    stated = tfl.TensorType.from_mlir(value.type)
    quantization = ""
    if q := stated.quantization:
        low, high = min(q.zero_points), max(q.zero_points)
        scales = f"{len(q.scales)} scales on axis {q.axis}, {min(q.scales):.3g} to {max(q.scales):.3g}"
        zero = f"zero point {low}" if low == high else f"zero points {low} to {high}"
        quantization = f"{scales if q.per_channel else f'scale {q.scale:.6g}'}, {zero}"
    kind = "" if isinstance(value, ir.BlockArgument) else value.owner.name
    role = {"tfl.const": "constant", "tfl.variable": "variable"}.get(kind)
    return {"name": name, "dtype": stated.dtype, "shape": stated.shape, "quantization": quantization, "role": role}


def _drawing(function: ir.Operation, ops: list[ir.Operation], first: int) -> Json:
    """A box for each input, node and output. A node's box refers to it by its position in the list of nodes."""
    arguments = list(body(function).arguments)
    returned = list(operations(body(function))[-1].operands)
    input_names, output_names = boundary.names(function)
    entries: list[tuple[Json, Any, Any]] = [
        *(({"port": _tensor(value, name)}, (), [value]) for name, value in zip(input_names, arguments, strict=True)),
        *(({"node": first + i}, op.operands, op.results) for i, op in enumerate(ops)),
        *(({"port": _tensor(value, name)}, [value], ()) for name, value in zip(output_names, returned, strict=True)),
    ]
    writers = {value: box for box, (_, _, results) in enumerate(entries) for value in results}
    parents = [list(dict.fromkeys(writers[v] for v in operands if v in writers)) for _, operands, _ in entries]
    layout = lay_out(parents, len(arguments))
    wires: list[list[int]] = [[] for _ in entries]
    for (box, _), x in layout.wires.items():
        wires[box].append(round(x))
    boxes = [
        box | {"x": round(layout.centres[i]), "row": layout.rows[i], "parents": parents[i], "wire": wires[i]}
        for i, (box, _, _) in enumerate(entries)
    ]
    return {"boxes": boxes}
