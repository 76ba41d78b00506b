"""A partition as a function on arrays, on each backend."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.modules import entry_function
from tosajit.dialects.signature import TensorInfo

from ..formats.tosa_files import serialize
from ..model import CompiledModel, Variables
from ..tflite.editing import callees
from ..tflite.records import Subgraph
from . import HELD_BY_LITERT
from .child import Child, Excerpt
from .partitions import Partition, uses_variables

Shape = tuple[int, ...]

CHANCE = f"{HELD_BY_LITERT}#"


class Part(Protocol):
    shapes: list[Shape]
    """Of its outputs."""
    first_values: Variables

    def __call__(self, inputs: Sequence[np.ndarray], state: Variables) -> Sequence[np.ndarray]:
        """Run, and update `state` in place."""


class JitPart:
    def __init__(self, model: CompiledModel) -> None:
        self._model = model
        self.shapes = [info.shape for info in model.outputs]
        self.first_values = model._first_values

    def __call__(self, inputs: Sequence[np.ndarray], state: Variables) -> Sequence[np.ndarray]:
        for name, memory in self._model._variables.items():
            memory[:] = state[name]
        outputs = self._model(*inputs)
        for name, memory in self._model._variables.items():
            state[name][:] = memory
        return outputs


class TosaReferencePart:
    def __init__(self, module: ir.Module, child: Child) -> None:
        """`module` is at stage `tosa`."""
        self._child, self._flatbuffer = child, serialize(module)
        with module.context:
            self._arguments, self._results = boundary.ports(function := entry_function(module))
            self.signatures = tuple(boundary.signatures(function))
        self.inputs, self.outputs = (
            tuple(port for port in side if isinstance(port, TensorInfo)) for side in (self._arguments, self._results)
        )
        self.shapes = [info.shape for info in self.outputs]
        self.first_values: Variables = {
            p.name: _bytes(p.initial) for p in self._arguments if isinstance(p, boundary.State)
        }

    def __call__(self, inputs: Sequence[np.ndarray], state: Variables) -> Sequence[np.ndarray]:
        given = iter(inputs)
        arguments = [
            _signless(next(given))
            if isinstance(port, TensorInfo)
            else state[port.name].view(port.initial.dtype).reshape(port.initial.shape)
            for port in self._arguments
        ]
        outputs = []
        for port, values in zip(self._results, self._child.run_tosa(self._flatbuffer, arguments), strict=True):
            if isinstance(port, TensorInfo):
                outputs.append(_as_port(values, port))
            else:
                state[port.name][:] = _bytes(values.astype(port.initial.dtype))
        return outputs


class LitertPart:
    """Its state stays in LiteRT. For each piece of that, the model's state has a variable with the token of the
    process that holds it, which a reset makes 0 again."""

    def __init__(self, graphs: Sequence[Subgraph], entry: int, partition: Partition, child: Child) -> None:
        self._child = child
        self._excerpt = Excerpt(entry, partition.nodes, partition.inputs, partition.outputs)
        self.shapes = [graphs[entry].tensors[i].shape for i in partition.outputs]
        self.first_values: Variables = {name: np.zeros(8, np.uint8) for name in _held(graphs, entry, partition.nodes)}

    def __call__(self, inputs: Sequence[np.ndarray], state: Variables) -> Sequence[np.ndarray]:
        tokens = [state[name].view(np.int64) for name in self.first_values]
        if token := int(max(tokens, default=[0])[0]):
            holder = Child.holding(token)
            outputs = holder.continue_litert(self._excerpt, inputs, reset_tensors=not all(tokens))
            self._child = holder  # which may be that of a model for other shapes
        else:
            outputs = self._child.run_litert(self._excerpt, inputs, resume=not tokens)
        for each in tokens:
            each[:] = self._child.token
        return outputs


def _held(graphs: Sequence[Subgraph], entry: int, positions: Sequence[int]) -> list[str]:
    """Names for the state of some nodes: variable tensors, resource variables, and seeded random numbers."""
    nodes = [graphs[entry].nodes[i] for i in positions]
    placed = [(graphs[entry], node) for node in nodes]
    placed += [(graphs[i], inner) for node in nodes for i in callees(graphs, node) for inner in graphs[i].nodes]
    names = []
    if any(graph.tensors[i].is_variable for graph, node in placed for i in node.inputs if i >= 0):
        names.append(f"{HELD_BY_LITERT}/{positions[-1]}")
    if any(uses_variables(graphs, node) for node in nodes):
        handles = [node.options for _, node in placed if node.operator == "VAR_HANDLE"]
        names += [f"{HELD_BY_LITERT}{each.get('container') or ''}:{each.get('shared_name') or ''}" for each in handles]
    if any(node.options.get("seed") or node.options.get("seed2") for _, node in placed):
        names.append(f"{CHANCE}{positions[-1]}")
    return names


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array.tobytes(), np.uint8)


def _as_port(values: np.ndarray, port: TensorInfo) -> np.ndarray:
    if port.dtype.kind == "c":
        return np.ascontiguousarray(values).view(port.dtype).reshape(port.shape)
    return values.astype(port.dtype).reshape(port.shape)  # between signed and unsigned it wraps


def _signless(array: np.ndarray) -> np.ndarray:
    """As TOSA holds it."""
    if array.dtype.kind == "c":
        return array[..., None].view(np.float32)
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array
