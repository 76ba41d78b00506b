"""The numbers in a file, checked: lists of integers, a tensor's values, and its scales."""

import math

import numpy as np
import tflite as schema

from tosajit.dialects.errors import ModelError
from tosajit.dialects.limits import spend, spend_briefly
from tosajit.dialects.signature import Quantization

from . import packing
from .sparsity import Layout, densify

NUMBERS = {
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
}


def integers(vector: np.ndarray | int) -> tuple[int, ...]:
    """The generated accessors give 0 for a vector that is absent."""
    if not isinstance(vector, np.ndarray):
        return ()
    spend("generated_bytes", 64 * vector.size, "another list from the file")
    return tuple(vector.tolist())


def values_of(raw: np.ndarray, shape: tuple[int, ...], dtype: str, sparsity: Layout) -> np.ndarray:
    count = math.prod(shape)
    spend_briefly(raw.size, "another constant")
    is_copied = dtype in (*packing.BITS, "bool")
    spend("generated_bytes", raw.size, "another constant", once=None if is_copied else (raw.ctypes.data, shape, dtype))
    if dtype in packing.BITS:
        values = packing.unpack(raw, dtype)
    elif dtype in (*NUMBERS, "bfloat16"):
        held = np.dtype("uint16" if dtype == "bfloat16" else dtype)
        values = raw[: raw.size - raw.size % held.itemsize].view(held)
    else:
        return raw
    if sparsity:
        spend("generated_bytes", count * values.itemsize, f"the dense form of a sparse {dtype}{list(shape)}")
        values = densify(values, shape, sparsity)
    if values.size < count:
        raise ModelError(f"expected a buffer with the {count} values of {dtype}{list(shape)}, found {values.size}")
    values = values[:count].reshape(shape)
    return np.asarray(values.view(np.uint8) != 0) if dtype == "bool" else values


def quantization_of(
    stored: schema.QuantizationParameters | None, shape: tuple[int, ...], dtype: str
) -> Quantization | None:
    if stored is None or not stored.ScaleLength():
        return None
    if stored.DetailsType():
        raise ModelError("expected a list of scales or a block-wise or custom quantization, found both")
    spend("generated_bytes", 64 * stored.ScaleLength(), "more scales")
    values = stored.ScaleAsNumpy()
    scales, zero_points = tuple(values.tolist()), integers(stored.ZeroPointAsNumpy())
    if len(zero_points) <= 1:
        zero_points = (zero_points or (0,)) * len(scales)
    if len(zero_points) != len(scales):
        raise ModelError(f"expected {len(scales)} zero points, one for each scale, found {len(zero_points)}")
    if "int" not in dtype:
        return Quantization(scales, zero_points)  # a float tensor's scale means nothing, but LiteRT reports it
    if bad := values[(values < 0) | ~np.isfinite(values)].tolist():
        raise ModelError(f"expected a finite scale of 0 or more, found {bad[0]}")
    bounds = np.iinfo(dtype if dtype in ("int8", "uint8", "int16") else "int32")
    if wide := [extreme for extreme in (min(zero_points), max(zero_points)) if not bounds.min <= extreme <= bounds.max]:
        raise ModelError(f"expected a zero point that fits {dtype}, found {wide[0]}")
    if len(scales) == 1:
        return Quantization(scales, zero_points)
    axis = 0 if len(shape) == 1 else stored.QuantizedDimension()  # some biases state their filter's axis
    if not 0 <= axis < len(shape) or shape[axis] != len(scales):
        raise ModelError(f"expected one scale for each index along axis {axis} of {list(shape)}, found {len(scales)}")
    return Quantization(scales, zero_points, axis)
