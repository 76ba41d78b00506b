"""One subgraph's tensors as LiteRT's `Interpreter` shows them: by index, with shapes that can change."""

import operator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.signature import TensorInfo

from ..model import REMEMBERED_SHAPES, CompiledModel, Runner, checked_input
from ..tflite.records import Subgraph, Tensor
from .allocations import Allocation, Allocations
from .details import Details, scalar_type, tensor_details
from .model_file import ModelFile

Shape = tuple[int, ...]


class Tensors:
    def __init__(self, file: ModelFile, subgraph: int) -> None:
        self._file = file
        self.subgraph = subgraph
        self.outline = file.outlines[subgraph]
        self._compile = lru_cache(REMEMBERED_SHAPES)(
            lambda resized, results: file.compile(subgraph, dict(resized), results)
        )
        self._allocations = Allocations()
        self._outer = dict(self.outline.tensors)
        self._shapes: dict[int, Shape] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._variables: list[tuple[np.ndarray, np.ndarray]] = []
        self._asked: tuple[int, ...] = ()
        """The inner tensors that a script has read, which are results from then on."""
        self._has_lent_input = False
        self.has_run = False
        """Whether the inputs are still those of the last run."""
        self.frame: Runner | None = None
        """None until allocated, and again after a resize."""
        self.resources: dict[str, np.ndarray] = {}
        """The bytes of the resource variables, which other subgraphs may share."""

    @property
    def graph(self) -> Subgraph:
        return self._file.graphs[self.subgraph]

    def _tensor(self, index: int) -> Tensor:
        if index in self._outer:
            return self._outer[index]
        if not 0 <= index < len(self.graph.tensors):
            raise InputError(f"expected a tensor index from 0 to {len(self.graph.tensors) - 1}, found {index}")
        return self.graph.tensors[index]

    def _shape(self, index: int) -> Shape:
        return self._shapes.get(index, self._tensor(index).shape)

    def details(self, index: int) -> Details:
        resized = self._resized(index)
        return tensor_details(self._tensor(index), index, self._shape(index) if resized is None else resized.shape)

    def _resized(self, index: int) -> np.ndarray | None:
        """The last run's value of a result whose size depends on data."""
        if not (self.frame and self.frame.resized):
            return None
        results = self._file.results(self.subgraph) + self._asked
        return self.frame.resized.get(results.index(index)) if index in results else None

    def resize(self, index: int, shape: Shape, strict: bool = False) -> None:
        """Scripts resize outputs too. As in LiteRT, that lasts until allocation works out their real shapes."""
        if index not in self.outline.inputs + self.outline.outputs:
            expected = f"one of the inputs {list(self.outline.inputs)} or outputs {list(self.outline.outputs)}"
            raise ExecutionError(f"expected {expected}, found {index}")
        tensor = self._tensor(index)
        stated = tensor.shape_signature or tensor.shape
        if shape and min(shape) < 0:
            raise ExecutionError(f"tensor '{tensor.name}': expected sizes of 0 or more, found {list(shape)}")
        if strict and (len(shape) != len(stated) or any(a not in (-1, b) for a, b in zip(stated, shape, strict=True))):
            raise ExecutionError(
                f"tensor '{tensor.name}': expected a shape that fits {list(stated)}, found {list(shape)}"
            )
        if shape != self._shape(index):
            self._shapes[index], self.frame = shape, None
            self.has_run = False
            self._arrays.pop(index, None)

    def allocate(self) -> Runner:
        """Compile for the inputs' present shapes, unless that is done."""
        if self.frame:
            return self.frame
        inputs = self.outline.inputs
        key = tuple(map(self._shape, inputs)), self._asked
        allocation = self._allocations.get(key, self._new_allocation)
        for index, array in self._arrays.items():
            if index in inputs or self.has_run:  # then nothing is resized, and views of the outputs stay valid
                allocation.adopt(index, array)
        self._arrays = allocation.arrays.copy()
        self._shapes |= allocation.shapes
        self._find_state(allocation.model)
        for index in inputs:  # one that is a variable too is now the variable's memory
            allocation.adopt(index, self._arrays[index])
        self.frame = allocation.frame
        return self.frame

    def _new_allocation(self) -> Allocation:
        inputs = self.outline.inputs
        resized = ((at, self._shape(i)) for at, i in enumerate(inputs) if self._shape(i) != self._tensor(i).shape)
        results = self._file.results(self.subgraph) + self._asked
        return Allocation(self._compile(tuple(resized), results), inputs, results)

    def _find_state(self, model: CompiledModel) -> None:
        """A resource variable is named `container:name`, and a variable tensor `main/7` or `g1/7`."""
        self.resources, self._variables, own = {}, [], f"g{self.subgraph}" if self.subgraph else "main"
        for name, now in model._variables.items():
            function, _, index = name.partition("/")
            if ":" in name:
                self.resources[name] = now
                continue
            self._variables.append((now, model._first_values[name]))
            if function == own and (tensor := self._tensor(int(index))).dtype != "uint8":  # which is held as int8
                self._arrays[int(index)] = now.view(scalar_type(tensor)).reshape(tensor.shape or -1)
        self.reset()

    def reset(self) -> None:
        for now, first in self._variables:
            now[:] = first

    def array(self, index: int) -> np.ndarray:
        """The tensor's own memory."""
        if (array := self._arrays.get(index := operator.index(index))) is not None:
            return array if (resized := self._resized(index)) is None else resized
        if (tensor := self._tensor(index)).data is not None:
            return tensor.data
        if not self.frame:
            raise InputError(f"tensor {index} ('{tensor.name}') has no memory yet: call allocate_tensors() first")
        advice = "pass experimental_preserve_all_tensors=True"
        raise InputError(f"tensor {index} ('{tensor.name}') is no input or output, so it is not kept: {advice}")

    def view(self, index: int) -> np.ndarray:
        self._has_lent_input |= index in self.outline.inputs
        return self.array(index).view()

    def recover(self, index: int) -> bool:
        """Make an inner tensor a result and repeat the last run, if that needs doing and must give the same values."""
        is_repeatable = self.has_run and not (self._variables or self.resources or self._has_lent_input)
        if index in self._arrays or not is_repeatable or index not in self._file.computed(self.subgraph):
            return False
        self._asked += (index,)
        frame, self.frame = self.frame, None
        try:
            self.allocate().run()
        except BaseException:
            self._asked, self.frame = self._asked[:-1], frame
            raise
        return True

    def set(self, index: int, value: ArrayLike) -> None:
        array, tensor = self.array(index), self._tensor(index)
        if array is tensor.data:
            raise InputError(f"tensor {index} ('{tensor.name}') is a constant, which is compiled in and cannot be set")
        if not (type(value) is np.ndarray and value.shape == array.shape and value.dtype == array.dtype):
            value = checked_input(value, TensorInfo(tensor.name, array.shape, array.dtype))
        array[...] = value
        self.has_run = False
