"""Arrays as memory: where they lie, and which hold the same. This loads without MLIR."""

import zlib
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")

_ALIGNMENT = 64
_FEW_VALUES = 1 << 12
_SHORT_ROW = 8
_SAMPLED_BYTES = 1 << 10


def aligned_bytes(size: int) -> np.ndarray:
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size]


def aligned_copy(values: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
    """In C order. Packed weights that are made so become a program's own without another copy."""
    dtype = values.dtype if dtype is None else dtype
    copy = aligned_bytes(values.size * dtype.itemsize).view(dtype).reshape(values.shape)
    if values.size > _FEW_VALUES and values.shape[-1] <= _SHORT_ROW and not values.flags.c_contiguous:
        for column in range(values.shape[-1]):  # NumPy's inner loop is then a long one
            copy[..., column] = values[..., column]
    else:
        copy[...] = values
    return copy


def is_aligned_copy(values: np.ndarray) -> bool:
    """Whether it is all of such a copy, and no view of memory that belongs to a model or to a user."""
    fills = isinstance(values.base, np.ndarray) and values.base.shape == (values.nbytes + _ALIGNMENT,)
    return fills and values.flags.writeable and not values.ctypes.data % _ALIGNMENT


class EqualArrays(Generic[T]):
    """One value for all flat arrays of a kind that hold the same bytes. It keeps the first of them."""

    def __init__(self) -> None:
        self._firsts: dict[Hashable, tuple[np.ndarray, T]] = {}

    def value(self, kind: Hashable, flat: np.ndarray, make: Callable[[], T]) -> T:
        """A sample tells most arrays apart. Only one that it does not is read whole."""
        raw, key = flat.view(np.uint8), kind
        for part in (raw[:: raw.size // _SAMPLED_BYTES | 1], raw):
            key = key, zlib.crc32(np.ascontiguousarray(part).data)
            if key not in self._firsts:
                self._firsts[key] = raw, make()
            first, value = self._firsts[key]
            if first is raw or np.array_equal(first, raw):
                return value
        return make()
