"""A subgraph made ready for one set of input shapes, and kept so that returning to those costs next to nothing."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from tosajit.dialects.arrays import aligned_bytes
from tosajit.dialects.signature import TensorInfo

from ..model import CompiledModel

_MOST_BYTES = 128 << 20


class Allocation:
    """A model with a frame, and memory for its inputs and results by their tensors' indices."""

    def __init__(self, model: CompiledModel, inputs: Sequence[int], results: Sequence[int]) -> None:
        self.model = model
        self.frame = model._frame()
        self._inputs = inputs
        self._results = results
        self.arrays = dict(zip((*results, *inputs), map(_zeros, model.outputs + model.inputs), strict=True))
        self.shapes = {index: array.shape for index, array in self.arrays.items()}
        self._bind()

    def adopt(self, index: int, array: np.ndarray) -> None:
        """Use this memory for an input or a result."""
        if self.arrays.get(index, array) is not array:
            self.arrays[index] = array
            self._bind()

    def _bind(self) -> None:
        """An input that is also a result is copied to memory that no one reads."""
        inputs = [self.arrays[index] for index in self._inputs]
        outputs = [self.arrays[i].copy() if i in self._inputs else self.arrays[i] for i in self._results]
        self.frame.bind(inputs, outputs)

    @property
    def bytes(self) -> int:
        return self.model._bytes + sum(array.nbytes for array in self.arrays.values())


class Allocations:
    """The latest that fit in `_MOST_BYTES`, and always the last."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Allocation] = {}
        self._bytes = 0

    def get(self, key: Hashable, make: Callable[[], Allocation]) -> Allocation:
        if (found := self._kept.pop(key, None)) is None:
            found = make()
            self._bytes += found.bytes
            while self._kept and self._bytes > _MOST_BYTES:
                self._bytes -= self._kept.pop(next(iter(self._kept))).bytes
        self._kept[key] = found
        return found


def _zeros(info: TensorInfo) -> np.ndarray:
    if info.dtype == object:
        return np.full(info.shape, b"", object)
    return aligned_bytes(info.bytes).view(info.dtype).reshape(info.shape)
