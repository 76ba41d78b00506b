"""Between the numbers that a tensor stores and the real numbers that they stand for."""

import numpy as np

from tosajit.dialects.signature import TensorInfo


def is_quantized(info: TensorInfo) -> bool:
    return bool(info.dtype.kind in "iu" and info.quantization and all(info.quantization.scales))


def to_real(values: np.ndarray, info: TensorInfo) -> np.ndarray:
    if not is_quantized(info):
        return values
    scales, zero_points = _parameters(info)
    return (values - zero_points) * scales


def to_stored(real: np.ndarray, info: TensorInfo) -> np.ndarray:
    """As QUANTIZE does it: ties go away from zero, and what is out of range saturates."""
    if info.dtype.kind not in "iu" or real.dtype.kind != "f":
        return np.asarray(real, info.dtype)
    scales, zero_points = _parameters(info)
    bounds = np.iinfo(info.dtype)
    with np.errstate(over="ignore"):
        steps = real / scales
    rounded = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64))
    return np.asarray(np.fmin(np.fmax(rounded + zero_points, bounds.min), bounds.max), info.dtype)


def out_of_range(real: np.ndarray, info: TensorInfo) -> np.ndarray:
    """Where values lie more than a step beyond what a quantized tensor holds. A SOFTMAX's 1.0 is just one beyond."""
    scales, zero_points = _parameters(info)
    bounds = np.iinfo(info.dtype)
    return (real < (bounds.min - 1 - zero_points) * scales) | (real > (bounds.max + 1 - zero_points) * scales)


def _parameters(info: TensorInfo) -> tuple[np.ndarray, np.ndarray]:
    """The scales and the zero points, to broadcast with the tensor."""
    q = info.quantization
    if q is None or not is_quantized(info):
        return np.ones((), np.float32), np.zeros((), np.float32)
    spread = [-1 if q.per_channel and axis == q.axis else 1 for axis in range(len(info.shape))]
    return np.array(q.scales, np.float32).reshape(spread), np.array(q.zero_points, np.float32).reshape(spread)
