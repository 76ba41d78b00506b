"""One subgraph's tensors as LiteRT's `Interpreter` shows them: by index, with shapes that can change."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.signature import TensorInfo

from .details import Details, scalar_type, tensor_details
from .native import aligned_bytes
from .runtime import CompiledModel, Frame, checked_input
from .tflite.records import Subgraph

Shape = tuple[int, ...]
Compiler = Callable[[dict[int, Shape]], CompiledModel]
"""From the shapes of the inputs that were resized, by position."""

_REMEMBERED_SHAPES = 16


class Tensors:
    def __init__(self, graph: Subgraph, name: str, results: tuple[int, ...], compiler: Compiler) -> None:
        """`name` is that of the subgraph's function, and `results` are the tensors that the compiled model returns."""
        self.graph, self._name, self._results = graph, name, results
        self._compile = lru_cache(_REMEMBERED_SHAPES)(lambda resized: compiler(dict(resized)))
        self._shapes = [tensor.shape for tensor in graph.tensors]
        self._arrays: dict[int, np.ndarray] = {}
        self.frame: Frame | None = None
        """None until allocated, and again after a resize."""
        self.resources: dict[str, np.ndarray] = {}
        """The bytes of the resource variables, which other subgraphs may share."""
        self._variables: list[tuple[np.ndarray, np.ndarray]] = []

    def details(self, index: int) -> Details:
        return tensor_details(self.graph.tensors[index], index, self._shapes[index])

    def resize(self, index: int, shape: Shape, strict: bool = False) -> None:
        if index not in self.graph.inputs:
            raise ExecutionError(f"expected one of the input tensors {list(self.graph.inputs)}, found {index}")
        tensor = self.graph.tensors[index]
        stated = tensor.shape_signature or tensor.shape
        if min(shape, default=0) < 0:
            raise ExecutionError(f"input '{tensor.name}': expected sizes of 0 or more, found {list(shape)}")
        if strict and (len(shape) != len(stated) or any(a not in (-1, b) for a, b in zip(stated, shape, strict=True))):
            raise ExecutionError(
                f"input '{tensor.name}': expected a shape that fits {list(stated)}, found {list(shape)}"
            )
        if shape != self._shapes[index]:
            self._shapes[index], self.frame = shape, None
            self._arrays.pop(index, None)

    def allocate(self) -> Frame:
        """Compile for the inputs' present shapes, unless that is done."""
        if self.frame:
            return self.frame
        graph, inputs = self.graph, [(i, self._shapes[i]) for i in self.graph.inputs]
        model = self._compile(tuple((at, s) for at, (i, s) in enumerate(inputs) if s != graph.tensors[i].shape))
        outputs = [_zeros(info) for info in model.outputs]
        kept = {i: self._arrays[i] for i in graph.inputs if i in self._arrays}
        self._arrays = dict(zip(self._results, outputs, strict=True))
        self._arrays |= dict(zip(graph.inputs, map(_zeros, model.inputs), strict=True)) | kept
        for index, array in self._arrays.items():
            self._shapes[index] = array.shape
        self._find_state(model)
        self.frame = Frame(model)
        self.frame.bind([self._arrays[i] for i in graph.inputs], outputs)
        return self.frame

    def _find_state(self, model: CompiledModel) -> None:
        """A resource variable is named `container:name`, and a variable tensor `function/index`."""
        self.resources, self._variables = {}, []
        for variable in model._program.variables:
            now, first = (state[variable.offset :][: variable.size] for state in (model._state, model._program.state))
            function, _, index = variable.name.partition("/")
            if ":" in variable.name:
                self.resources[variable.name] = now
                continue
            self._variables.append((now, first))
            if function == self._name and (tensor := self.graph.tensors[int(index)]).dtype != "uint8":
                self._arrays[int(index)] = now.view(scalar_type(tensor)).reshape(tensor.shape or -1)
        self.reset()

    def reset(self) -> None:
        for now, first in self._variables:
            now[:] = first

    def array(self, index: int) -> np.ndarray:
        """The tensor's own memory."""
        if (array := self._arrays.get(index := operator.index(index))) is not None:
            return array
        if not 0 <= index < len(self.graph.tensors):
            raise InputError(f"expected a tensor index from 0 to {len(self.graph.tensors) - 1}, found {index}")
        tensor = self.graph.tensors[index]
        if tensor.data is not None:
            return tensor.data
        if not self.frame:
            raise InputError(f"tensor {index} ('{tensor.name}') has no memory yet: call allocate_tensors() first")
        advice = "pass experimental_preserve_all_tensors=True"
        raise InputError(f"tensor {index} ('{tensor.name}') is no input or output, so it is not kept: {advice}")

    def set(self, index: int, value: ArrayLike) -> None:
        array, tensor = self.array(index), self.graph.tensors[index]
        if array is tensor.data:
            raise InputError(f"tensor {index} ('{tensor.name}') is a constant, which is compiled in and cannot be set")
        if not (type(value) is np.ndarray and value.shape == array.shape and value.dtype == array.dtype):
            value = checked_input(value, TensorInfo(tensor.name, array.shape, array.dtype))
        array[...] = value


def _zeros(info: TensorInfo) -> np.ndarray:
    return aligned_bytes(math.prod(info.shape) * info.dtype.itemsize).view(info.dtype).reshape(info.shape)
