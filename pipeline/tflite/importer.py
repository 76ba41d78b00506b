"""Checked TFLite records to a module of the `tfl` dialect."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import InputError
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.modules import body, create, create_function, new_context, set_stage

from ..options import InputShapes
from .blocks import quantization_attributes
from .records import Model, Node, Subgraph, Tensor


def import_model(
    model: Model | Sequence[Subgraph], input_shapes: InputShapes | None = None, signature: str | None = None
) -> ir.Module:
    """`input_shapes` resizes the inputs of subgraph 0, or of the subgraph that `signature` names.

    A `Model` is imported without loss. Bare subgraphs give only what compiling needs.
    """
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        import_into(module, model, input_shapes, signature)
        return module


def import_into(
    module: ir.Module,
    model: Model | Sequence[Subgraph],
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> None:
    """Add the functions to a module, whose context is entered."""
    whole = model if isinstance(model, Model) else Model(list(model))
    resized = whole.entry(signature)
    set_stage(module, "tfl")
    with ir.InsertionPoint(module.body):
        for index, graph in enumerate(whole.subgraphs):
            shapes = resolve_shapes(graph, input_shapes or {}) if index == resized else {}
            _Importer(graph, index, shapes, whole if whole is model else None).function()


def resolve_shapes(graph: Subgraph, input_shapes: InputShapes) -> dict[int, tuple[int, ...]]:
    """The shapes that differ from the stored ones, by tensor index."""
    shapes = {}
    for key, given in input_shapes.items():
        index, shape = graph.inputs[graph.position_of(key)], tuple(given)
        if min(shape, default=0) < 0:
            raise InputError(f"input_shapes[{key!r}]: expected sizes of 0 or more, found {list(shape)}")
        limits.check("rank", len(shape), f"the rank of input {key!r}")
        limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape), f"the size of input {key!r}")
        if shape != graph.tensors[index].shape:
            shapes[index] = shape
    return shapes


class _Importer:
    def __init__(self, graph: Subgraph, index: int, shapes: dict[int, tuple[int, ...]], model: Model | None) -> None:
        """With the `model`, ops say how they were stored."""
        self.graph, self.index, self.shapes = graph, index, shapes
        self.model = model
        self.values: dict[int, ir.Value] = {}
        self.inputs = set(graph.inputs)

    def type(self, index: int) -> ir.Type:
        """With resized inputs the stated sizes of computed tensors are stale, so they become unknown."""
        tensor = self.graph.tensors[index]
        shape = self.shapes.get(index, tensor.shape)
        spend("generated_bytes", 16 * len(tensor.quantization.scales if tensor.quantization else ()), "more scales")
        if self.shapes and not (index in self.inputs or tensor.is_source):
            shape = (-1,) * len(shape)
        return tfl.TensorType(shape, tensor.dtype, tensor.quantization if "int" in tensor.dtype else None).to_mlir()

    def function(self) -> None:
        graph = self.graph
        function = create_function(
            tfl.function_name(self.index),
            [self.type(i) for i in graph.inputs],
            [self.type(i) for i in graph.outputs],
            sym_visibility="private" if self.index and not graph.signatures else None,
        )
        boundary.set_names(function, *([graph.tensors[i].name for i in side] for side in (graph.inputs, graph.outputs)))
        boundary.set_signatures(function, graph.signatures)
        with ir.InsertionPoint(body(function)):
            self.define(graph.inputs, body(function).arguments)
            for node in graph.nodes:
                operands = [self.value(i) for i in node.inputs]
                attributes = {"intermediates": [self.type(i) for i in node.intermediates] or None, **node.options}
                if node.operator == "FULLY_CONNECTED" and any(graph.tensors[i].sparsity for i in node.inputs[1:2]):
                    attributes["sparse_weights"] = True
                attributes |= quantization_attributes(graph, node)
                results = [self.type(i) for i in node.outputs]
                op = create(f"tfl.{node.operator.lower()}", operands, results, node=node.index, **attributes)
                self.record(op, node.outputs + node.intermediates, node)
                self.define(node.outputs, op.results)
            create("func.return", [self.value(i) for i in graph.outputs])
        if self.model:
            function.attributes[tfl.STORED] = to_attribute(self.rest(self.model))

    def record(self, op: ir.Operation, tensors: Sequence[int], node: Node | None = None) -> None:
        if self.model:
            own = {"operator": node.operator, "version": node.version, "extras": node.extras or None} if node else {}
            op.attributes[tfl.STORED] = to_attribute(own | {"tensors": list(map(self.described, tensors))})

    def described(self, index: int) -> dict[str, Any]:
        """What a tensor's type does not say."""
        tensor = self.graph.tensors[index]
        ignored = tensor.quantization if "int" not in tensor.dtype else None
        return {
            "index": index,
            "name": tensor.name,
            "shape": tensor.shape if self.shapes or tensor.shape_signature else None,
            "shape_signature": tensor.shape_signature or None,
            "scales": ignored and list(ignored.scales),
            "zero_points": ignored and ignored.zero_points,
            "sparsity": tensor.sparsity or None,
            "extras": tensor.extras or None,
        }

    def rest(self, model: Model) -> dict[str, Any]:
        """What no op of the function holds. The first also gets what belongs to the file."""

        def whole(index: int) -> dict[str, Any]:
            tensor = self.graph.tensors[index]
            value = None if tensor.data is None else _storable(tensor)
            return self.described(index) | {"value": value, "is_variable": tensor.is_variable or None}

        held = {*self.values, *(i for node in self.graph.nodes for i in node.intermediates)}
        unused = [whole(i) | {"type": self.type(i)} for i in range(len(self.graph.tensors)) if i not in held]
        file = {
            "metadata": [[name, np.frombuffer(data, np.int8)] for name, data in model.metadata] or None,
            "archive": np.frombuffer(model.archive, np.int8) if model.archive else None,
            "extras": model.extras or None,
        }
        return {
            "inputs": list(map(whole, self.graph.inputs)),
            "unused": unused or None,
            "extras": self.graph.extras or None,
            "file": None if self.index else file,
        }

    def define(self, indices: Sequence[int], values: Iterable[ir.Value]) -> None:
        """A variable tensor keeps what a node or the caller writes to it."""
        for index, value in zip(indices, values, strict=True):
            if self.graph.tensors[index].is_variable:
                value = create("tfl.variable", [value], [value.type], tensor=index).result
            self.values[index] = value

    def value(self, index: int) -> ir.Value:
        """The value of a tensor. Constants and variables appear just before their first use."""
        if index not in self.values:
            if index == -1:
                op = create("tfl.none", (), [ir.NoneType.get()])
            elif (tensor := self.graph.tensors[index]).is_variable:
                op = create("tfl.variable", (), [self.type(index)], tensor=index)
            else:
                op = create("tfl.const", (), [self.type(index)], value=_storable(tensor))
            if index != -1:
                self.record(op, [index])
            self.values[index] = op.result
        return self.values[index]


def _storable(tensor: Tensor) -> np.ndarray:
    if tensor.data is None:
        return np.empty(tensor.shape + (2,) * (tensor.dtype == "complex64"), np.int8)
    if tensor.data.dtype.kind == "c":
        return np.stack([tensor.data.real, tensor.data.imag], axis=-1)
    return tensor.data
