"""Arrays as memory: where they lie, and whether two may hold the same. This loads without MLIR."""

import zlib

import numpy as np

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


def sampled_checksum(flat: np.ndarray) -> int:
    """It reads few of the bytes, so it only suggests which arrays to compare."""
    raw = flat.view(np.uint8)
    return zlib.crc32(raw[:: raw.size // _SAMPLED_BYTES | 1].tobytes())
