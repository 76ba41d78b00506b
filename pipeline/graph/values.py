"""What a user gives for a tensor, checked: its values, type, shape and quantization."""

import math
import operator
from typing import Any

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.limits import limits
from tosajit.dialects.signature import Quantization

from ..tflite.editing import Shape
from ..tflite.records import Tensor

QUANTIZED = ("int8", "uint8", "int16")
_NUMBERS = ("bool", *QUANTIZED, "int32", "int64", "uint16", "uint32", "uint64", "float16", "float32", "float64")
_NARROWER = {"float64": "float32", "int64": "int32", "complex128": "complex64"}
_BELOW_A_BYTE = {"int2": (-2, 1), "int4": (-8, 7)}


def numpy_type(dtype: str) -> np.dtype | None:
    return np.dtype(dtype) if dtype in (*_NUMBERS, "complex64", "complex128") else None


def checked_dtype(given: Any) -> str:
    try:
        name = given if isinstance(given, str) and given in _BELOW_A_BYTE else np.dtype(given).name
    except (TypeError, ValueError):
        name = ""
    if name not in _BELOW_A_BYTE and numpy_type(name) is None:
        raise InputError(f"expected a type such as 'float32' or 'int8', found {given!r}")
    return name


def checked_shape(given: Any, what: str) -> Shape:
    try:
        shape = tuple(map(operator.index, given))
    except TypeError:
        raise InputError(f"{what}: expected a shape as a list of integers, found {given!r}") from None
    if min(shape, default=0) < 0 or max(shape, default=0) >= 1 << 31:
        raise InputError(f"{what}: expected sizes from 0 to {(1 << 31) - 1}, found {list(shape)}")
    limits.check("rank", len(shape), f"the rank of {what}")
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape), f"the size of {what}")
    return shape


def checked_values(given: Any, dtype: str | None, what: str) -> np.ndarray:
    """A copy. Without a `dtype`, numbers of 64 bits, such as Python's, get 32."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "biufc":
        raise InputError(f"{what}: expected an array of numbers, found {given!r:.100}")
    checked_shape(array.shape, what)
    dtype = dtype or _NARROWER.get(array.dtype.name, array.dtype.name)
    held = numpy_type("int8" if dtype in _BELOW_A_BYTE else dtype)
    if held is None:
        raise InputError(f"{what}: values of type {dtype} cannot be set")
    if held.kind in "biu" and array.size:
        low, high = (0, 1) if dtype == "bool" else _BELOW_A_BYTE.get(dtype, (np.iinfo(held).min, np.iinfo(held).max))
        if array.dtype.kind in "fc" and (array.dtype.kind == "c" or (array != np.round(array)).any()):
            raise InputError(f"{what}: expected the integers that {dtype} stores, found fractions: quantize them first")
        if not low <= array.min().item() <= array.max().item() <= high:
            raise InputError(f"{what}: expected values from {low} to {high}, found {array.min()} to {array.max()}")
    elif array.dtype.kind == "c" and held.kind != "c":
        raise InputError(f"{what}: expected {dtype}, found complex numbers")
    return array.astype(held, order="C")


def checked_quantization(given: Any, what: str) -> Quantization | None:
    """With scales as a file holds them, in float32."""
    if given is None:
        return None
    try:
        scales, zero_points, *rest = (
            (given.scales, given.zero_points, given.axis) if isinstance(given, Quantization) else given
        )
        (axis,) = map(operator.index, rest or [0])
        with np.errstate(over="ignore"):
            scales = np.array(scales, np.float32).ravel()
        zero_points = tuple(map(operator.index, np.broadcast_to(zero_points, scales.shape).tolist()))
    except (TypeError, ValueError):
        expected = "(scale, zero_point), or (scales, zero_points, axis)"
        raise InputError(f"{what}: expected a quantization as {expected}, found {given!r:.100}") from None
    if not (scales.size and np.isfinite(scales).all() and scales.min() > 0):
        raise InputError(f"{what}: expected scales that are finite and above 0, found {given!r:.100}")
    return Quantization(tuple(scales.tolist()), zero_points, axis if scales.size > 1 else 0)


def require_fitting_quantization(tensor: Tensor, what: str) -> None:
    if (q := tensor.quantization) is None:
        return
    if "int" not in tensor.dtype:
        raise InputError(f"{what}: only integers are quantized, and it is {tensor.dtype}")
    bounds = np.iinfo(tensor.dtype if tensor.dtype in QUANTIZED else "int32")
    if not bounds.min <= min(q.zero_points) <= max(q.zero_points) <= bounds.max:
        raise InputError(f"{what}: expected zero points that fit {tensor.dtype}, found {list(q.zero_points)[:8]}")
    if tensor.dtype == "int16" and any(q.zero_points):
        raise InputError(f"{what}: expected the zero point 0, as LiteRT does for int16, found {q.zero_point}")
    if q.per_channel and not (0 <= q.axis < len(tensor.shape) and tensor.shape[q.axis] == len(q.scales)):
        expected = f"one scale for each index along axis {q.axis} of {list(tensor.shape)}"
        raise InputError(f"{what}: expected {expected}, found {len(q.scales)}")
