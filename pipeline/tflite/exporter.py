"""A module at stage `tfl` or `named` to TFLite records: the inverse of the importer.

Any `tfl.stored` may be missing or stale, since passes need not know of it. The ops and their types decide.
"""

import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.attributes import array_of, attributes_of, from_attribute
from tosajit.dialects.errors import Error, InputError, ModelError
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, operations, stage_of
from tosajit.dialects.names import layer_name, layer_type
from tosajit.dialects.signature import Quantization

from ..sources import Source
from .editing import reshaped, with_tensors
from .options import fields_of
from .records import Model, Node, Subgraph, Tensor
from .shapes import infer
from .sparsity import UNKNOWN_LAYOUT
from .writer import as_source

Stored = dict[str, Any]

_MOST_MISSING_SUBGRAPHS = 10_000


def export(module: ir.Module) -> Source:
    """The TFLite file for a verified module."""
    if (stage := stage_of(module)) not in ("tfl", "named"):
        found = f"stage {stage}, in which TFLite's operators are already taken apart"
        raise InputError(f"a TFLite model is made from IR at stage tfl or named, found {found}")
    try:
        with module.context:
            return as_source(_model(module))
    except Error:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, struct.error) as error:
        raise ModelError(f"expected types and `{tfl.STORED}` that TFLite can hold, found otherwise: {error}") from None


def _model(module: ir.Module) -> Model:
    functions = tfl.subgraphs(module)
    if max(functions) >= len(functions) + _MOST_MISSING_SUBGRAPHS:
        raise ModelError(f"expected subgraphs that are numbered in order, found @g{max(functions)}")
    graphs = [Subgraph([], [], (), (), [])] * (max(functions) + 1)
    resized = []
    for index, function in functions.items():
        exporter = _Exporter(function)
        graphs[index] = exporter.subgraph()
        if exporter.has_unknown_sizes:
            resized.append(index)
    for index in resized:
        graphs[index] = reshaped(graphs[index], infer(graphs, index, range(len(graphs[index].nodes))).shapes)
    file = _stored(functions[0]).get("file", {})
    metadata = tuple((name, data.tobytes()) for name, data in file.get("metadata", ()))
    return Model(graphs, metadata, file["archive"].tobytes() if "archive" in file else b"", file.get("extras", {}))


def _stored(op: ir.Operation) -> Stored:
    return from_attribute(op.attributes[tfl.STORED]) if tfl.STORED in op.attributes else {}


class _Exporter:
    def __init__(self, function: ir.Operation) -> None:
        self.function = function
        self.tensors: list[Tensor] = []
        self.origins: dict[int, int] = {}
        """The place in `tensors` of each index in the imported file."""
        self.values: dict[ir.Value, int] = {}
        self.variables: dict[int, int] = {}
        self.nodes: list[Node] = []
        self.writers: dict[int, int] = {}
        self.block_scales: dict[int, np.ndarray] = {}
        """By the place of their weights."""
        self.has_unknown_sizes = False

    def subgraph(self) -> Subgraph:
        stored, block = _stored(self.function), body(self.function)
        *ops, end = operations(block)
        inputs = self.add_all([argument.type for argument in block.arguments], stored.get("inputs", []), "input")
        self.values |= zip(block.arguments, inputs, strict=True)
        for op in ops:
            if op.name in tfl.SOURCES:
                self.values[op.result] = self.source(op)
            elif not (op.name == "tfl.activation" and self.fuse(op)):
                self.node(op)
        outputs = tuple(self.values[value] for value in end.operands)
        for described in stored.get("unused", ()):
            self.add(described["type"], described, "")

        input_names, output_names = boundary.names(self.function)
        for index, name in reversed(list(zip(inputs + outputs, input_names + output_names, strict=True))):
            self.tensors[index] = replace(self.tensors[index], name=name)
        for tensor in self.tensors:
            if tensor.scale_tensors:
                places = tuple(i if i == -1 else self.origins[i] for i in tensor.scale_tensors)
                tensor.extras["blocks"]["tensors"] = places
        for index, scales in self.block_scales.items():
            old = self.tensors[place := self.tensors[index].scale_tensors[0]]
            self.tensors[place] = replace(old, data=scales.astype(old.dtype).reshape(old.shape))
        signatures = boundary.signatures(self.function)
        graph = Subgraph(self.tensors, _numbered(self.nodes), inputs, outputs, signatures, stored.get("extras", {}))
        order = [self.origins[index] for index in sorted(self.origins)]
        return with_tensors(graph, list(dict.fromkeys([*order, *sorted(graph.used)])))

    def source(self, op: ir.Operation) -> int:
        if op.name == "tfl.none":
            return -1
        described = (_stored(op).get("tensors") or [{}])[0]
        name = layer_of(op) or f"tensor_{len(self.tensors)}"
        if op.name == "tfl.const":
            return self.add(op.result.type, described | {"value": array_of(op.attributes["value"])}, name)
        key = from_attribute(op.attributes["tensor"])
        if len(op.operands):  # what writes the variable stands for it
            written = self.values[op.operands[0]]
            index = self.variables.setdefault(key, written)
            if index != written:  # it was read or written before
                writer = self.nodes[self.writers[written]]
                outputs = tuple(index if i == written else i for i in writer.outputs)
                self.nodes[self.writers[written]] = replace(writer, outputs=outputs)
        elif key not in self.variables:
            self.variables[key] = self.add(op.result.type, described, name)
        index = self.variables[key]
        self.tensors[index] = replace(self.tensors[index], is_variable=True)
        return index

    def fuse(self, activation: ir.Operation) -> bool:
        """Put an activation back into its node, unless something else reads what the node gives it."""
        (operand,) = activation.operands
        position = self.writers.get(self.values[operand])
        if position is None or len(list(operand.uses)) > 1 or operand.type != activation.result.type:
            return False
        node, key = self.nodes[position], "fused_activation_function"
        if node.index != tfl.index_of(activation) or key not in fields_of(node) or key in node.options:
            return False
        self.nodes[position] = replace(node, options=node.options | {key: tfl.operator_of(activation)})
        self.values[activation.result] = self.values[operand]
        return True

    def node(self, op: ir.Operation) -> None:
        options = {name: value for name, value in attributes_of(op).items() if "." not in name}
        index, operator = options.pop("node"), op.name.removeprefix("tfl.").upper()
        if operator == "ACTIVATION" and (operator := options.pop("function")) not in tfl.OPERATORS:
            raise ModelError(f"node {index}: TFLite has the activation {operator} only as a part of another node")
        stored = _stored(op)
        inputs = tuple(self.values[value] for value in op.operands)
        if tfl.BLOCK_SCALES in op.attributes:
            self.block_scales[inputs[1]] = array_of(op.attributes[tfl.BLOCK_SCALES])
        types = [*(result.type for result in op.results), *options.pop("intermediates", ())]
        made = self.add_all(types, stored.get("tensors", []), layer_name(layer_type(tfl.operator_of(op)), index))
        outputs, intermediates = made[: len(op.results)], made[len(op.results) :]
        sparse = inputs[1:2] if options.pop("sparse_weights", False) else inputs if operator == "DENSIFY" else ()
        for i in sparse:
            self.tensors[i] = replace(self.tensors[i], sparsity=self.tensors[i].sparsity or UNKNOWN_LAYOUT)
        own = stored if stored.get("operator") == operator else {}  # a pass may copy another node's attributes
        self.values |= zip(op.results, outputs, strict=True)
        self.writers |= dict.fromkeys(outputs, len(self.nodes))
        version, extras = own.get("version", 0), own.get("extras", {})
        self.nodes.append(Node(operator, inputs, outputs, intermediates, options, index, version, extras))

    def add_all(self, types: Sequence[ir.Type], described: list[Stored], name: str) -> tuple[int, ...]:
        return tuple(
            self.add(kind, described[i] if i < len(described) else {}, f"{name}.{i}" if i else name)
            for i, kind in enumerate(types)
        )

    def add(self, kind: ir.Type, described: Stored, name: str) -> int:
        stated = tfl.TensorType.from_mlir(kind)
        shape = stated.shape
        if -1 in shape:
            self.has_unknown_sizes = True
            shape = tuple(described.get("shape", (1,) * len(shape)))
        q = stated.quantization
        if "scales" in described and "int" not in stated.dtype:
            q = Quantization(tuple(described["scales"]), tuple(described["zero_points"]))
        tensor = Tensor(
            name=described.get("name", name),
            shape=shape,
            shape_signature=tuple(described.get("shape_signature", ())),
            dtype=stated.dtype,
            quantization=q,
            data=_values(described.get("value"), stated.dtype),
            is_variable=described.get("is_variable", False),
            sparsity=described.get("sparsity", {}),
            extras=described.get("extras", {}),
        )
        if "index" in described:
            self.origins.setdefault(described["index"], len(self.tensors))
        self.tensors.append(tensor.with_shape(shape) if shape != described.get("shape") else tensor)
        return len(self.tensors) - 1


def _values(held: np.ndarray | None, dtype: str) -> np.ndarray | None:
    """IR holds numbers signless, and complex ones as pairs."""
    if held is None or not held.size:
        return None
    if dtype not in np.sctypeDict:
        return held
    if dtype.startswith("complex"):
        return np.ascontiguousarray(held).view(dtype)[..., 0]
    return held.astype(dtype, copy=False)


def _numbered(nodes: list[Node]) -> list[Node]:
    """Where ops share an index, the first keeps it."""
    taken, last = set(), max((node.index for node in nodes), default=0)
    for position, node in enumerate(nodes):
        if node.index in taken:
            nodes[position] = replace(node, index=(last := last + 1))
        taken.add(node.index)
    return nodes
