"""What the report shows of the graph: each node's tensors and neighbours, and the drawing."""

from collections.abc import Iterable, Mapping
from typing import Any

from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.modules import body, operations

from ...tflite.records import Subgraph
from .layout import lay_out

Json = dict[str, Any]
Positions = Mapping[ir.Operation, int]
"""The page knows a node by its position in the list of nodes."""


def operands(op: ir.Operation, graph: Subgraph | None, positions: Positions) -> Json:
    """Its inputs with the nodes that write them, and its outputs with those that read them."""

    def described(value: ir.Value, side: str, i: int, neighbours: Iterable[ir.Operation]) -> Json:
        """Only the file has the names of inner tensors."""
        name = graph.tensors[getattr(graph.nodes[graph.positions[tfl.index_of(op)]], side)[i]].name if graph else ""
        nodes = {positions[other] for other in neighbours if other in positions}
        return _tensor(value, name) | {"nodes": sorted(nodes)}

    inputs = [
        described(x, "inputs", i, [] if isinstance(x, ir.BlockArgument) else [x.owner.operation])
        for i, x in enumerate(op.operands)
        if isinstance(x.type, ir.RankedTensorType)
    ]
    outputs = [described(y, "outputs", i, (use.owner.operation for use in y.uses)) for i, y in enumerate(op.results)]
    return {"inputs": inputs, "outputs": outputs}


def _tensor(value: ir.Value, name: str) -> Json:
    stated = tfl.TensorType.from_mlir(value.type)
    quantization = ""
    if q := stated.quantization:
        low, high = min(q.zero_points), max(q.zero_points)
        scales = f"{len(q.scales)} scales on axis {q.axis}, {min(q.scales):.3g} to {max(q.scales):.3g}"
        zero = f"zero point {low}" if low == high else f"zero points {low} to {high}"
        quantization = f"{scales if q.per_channel else f'scale {q.scale:.6g}'}, {zero}"
    return {
        "name": name,
        "dtype": stated.dtype,
        "shape": stated.shape,
        "quantization": quantization,
        "role": _role(value),
    }


def _role(value: ir.Value) -> str | None:
    if isinstance(value, ir.BlockArgument):
        return "the graph's input"
    if any(use.owner.name == "func.return" for use in value.uses):
        return "the graph's output"
    return {"tfl.const": "constant", "tfl.variable": "variable"}.get(value.owner.name)


def drawing(function: ir.Operation, positions: Positions) -> Json:
    """A box for each input, node and output."""
    arguments = list(body(function).arguments)
    returned = list(operations(body(function))[-1].operands)
    input_names, output_names = boundary.names(function)
    entries: list[tuple[Json, Any, Any]] = [
        *(({"port": _tensor(value, name)}, (), [value]) for name, value in zip(input_names, arguments, strict=True)),
        *(({"node": position}, op.operands, op.results) for op, position in positions.items()),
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
