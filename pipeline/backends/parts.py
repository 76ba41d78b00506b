"""A partition as a function on arrays, on each backend."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.modules import entry_function
from tosajit.dialects.signature import TensorInfo

from ..formats.tosa_files import serialize
from ..runtime import CompiledModel
from ..tflite.records import Subgraph
from .child import Child, Excerpt
from .partitions import Partition, uses_variables

Shape = tuple[int, ...]
State = Mapping[str, np.ndarray]
"""The bytes of variables, by name."""

HELD_BY_LITERT = "<litert>"


class Part(Protocol):
    shapes: list[Shape]
    """Of its outputs."""
    first_values: State

    def __call__(self, inputs: Sequence[np.ndarray], state: State) -> Sequence[np.ndarray]:
        """Run, and update `state` in place."""


class JitPart:
    def __init__(self, model: CompiledModel) -> None:
        self._model, self.shapes = model, [info.shape for info in model.outputs]
        self._memory = {v.name: model._state[v.offset :][: v.size] for v in model._program.variables}
        self.first_values: State = {name: memory.copy() for name, memory in self._memory.items()}

    def __call__(self, inputs: Sequence[np.ndarray], state: State) -> Sequence[np.ndarray]:
        for name, memory in self._memory.items():
            memory[:] = state[name]
        outputs = self._model(*inputs)
        for name, memory in self._memory.items():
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
        self.first_values: State = {p.name: _bytes(p.initial) for p in self._arguments if isinstance(p, boundary.State)}

    def __call__(self, inputs: Sequence[np.ndarray], state: State) -> Sequence[np.ndarray]:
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
    """Its variables stay in LiteRT. The model's state holds one byte for them, which a reset makes 0 again."""

    def __init__(self, graphs: Sequence[Subgraph], entry: int, partition: Partition, child: Child) -> None:
        graph, nodes = graphs[entry], [graphs[entry].nodes[i] for i in partition.nodes]
        self._child, self._excerpt = child, Excerpt(entry, partition.nodes, partition.inputs, partition.outputs)
        self.shapes = [graph.tensors[i].shape for i in partition.outputs]
        self.first_values: State = {}
        if any(graph.tensors[i].is_variable for node in nodes for i in node.inputs if i >= 0):
            self.first_values = {f"{HELD_BY_LITERT}/{partition.nodes[-1]}": np.zeros(1, np.uint8)}
        elif any(uses_variables(graphs, node) for node in nodes):
            self.first_values = {f"{HELD_BY_LITERT}:{entry}": np.zeros(1, np.uint8)}

    def __call__(self, inputs: Sequence[np.ndarray], state: State) -> Sequence[np.ndarray]:
        started = [state[name] for name in self.first_values]
        outputs = self._child.run_litert(self._excerpt, inputs, resume=all(started))
        for flag in started:
            flag[:] = 1
        return outputs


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
