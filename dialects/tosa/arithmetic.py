"""What TOSA's elementwise ops compute, in NumPy. Constant folding uses this, so it must agree with compiled code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def apply_scale(x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, double_round: bool) -> np.ndarray:
    """x * multiplier / 2^shift with ties up. Double rounding first moves the product 2^30 away from zero."""
    x, multiplier, shift = (np.asarray(a, np.int64) for a in (x, multiplier, shift))
    rounding = np.int64(1) << shift >> 1
    if double_round:
        rounding = rounding + np.where(shift > 31, np.where(x >= 0, 1 << 30, -(1 << 30)), 0)
    return np.asarray((x * multiplier + rounding) >> shift)


def rounding_shift_right(x: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.asarray((x >> shift) + np.where(shift > 0, x >> np.maximum(shift - 1, 0) & 1, 0))


def cast(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A float rounds to even and saturates; an integer wraps."""
    if x.dtype.kind != "f" or dtype.kind != "i":
        return x.astype(dtype)
    bounds = np.iinfo(dtype)
    rounded = np.rint(np.nan_to_num(x.astype(np.float64)))
    return np.where(rounded >= bounds.max, bounds.max, np.maximum(rounded, bounds.min).astype(dtype)).astype(dtype)


def table(x: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """An int8 indexes 256 entries. An int16 interpolates 513, and the result has 7 fraction bits."""
    if x.dtype == np.int8:
        return np.asarray(entries[x.astype(np.int32) + 128])
    index = (x.astype(np.int32) + 32768) >> 7
    fraction = x & 127
    wide = entries.astype(np.int32)
    return np.asarray((wide[index] << 7) + (wide[index + 1] - wide[index]) * fraction)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "intdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "logical_not": np.logical_not,
    "logical_left_shift": np.left_shift,
    "logical_right_shift": lambda a, b: a.astype(f"u{a.itemsize}") >> b.astype(f"u{a.itemsize}"),
    "arithmetic_right_shift": np.right_shift,
    "equal": np.equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "select": np.where,
    "abs": np.abs,
    "negate": np.negative,
    "clz": lambda x: 32 - np.frexp(x.astype(np.uint32).astype(np.float64))[1],
    "ceil": np.ceil,
    "floor": np.floor,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
"""The ops that take no attribute which changes their result."""
