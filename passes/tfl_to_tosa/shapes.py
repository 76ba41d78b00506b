"""Operators that report a shape, make a tensor of some shape, or change a shape and leave the elements in order."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand, hold
from .registry import FLOAT, INTEGERS, MOVABLE, lowers


@lowers("RESHAPE", types=MOVABLE, takes_pairs=True)
def reshape(node: Node, x: Operand, shape: Operand | None = None) -> Tensor:
    """A vector of int32 as the second input wins over the options, where old files write a scalar as [0]."""
    if shape is not None and shape.rank == 1 and shape.dtype == "int32":
        sizes = shape.integers("the new shape")
    else:
        sizes = node.option("new_shape", np.empty(0, np.int32)).tolist()
        sizes = [] if sizes == [0] else sizes
    return tosa.reshape(x, x.format.held_shape(sizes))


@lowers("SQUEEZE", types=MOVABLE)
def squeeze(node: Node, x: Operand) -> Tensor:
    axes = {tosa.normalize_axis(axis, x.rank) for axis in node.option("squeeze_dims", np.empty(0, np.int32))}
    require(all(x.shape[axis] == 1 for axis in axes), f"cannot squeeze the axes {sorted(axes)} of {list(x.shape)}")
    return tosa.reshape(x, [size for axis, size in enumerate(x.shape) if size != 1 or (axes and axis not in axes)])


@lowers("EXPAND_DIMS", types=MOVABLE)
def expand_dims(node: Node, x: Operand, axis: Operand) -> Tensor:
    at = tosa.normalize_axis(axis.integer("the axis"), x.rank + 1)
    return tosa.reshape(x, (*x.shape[:at], 1, *x.shape[at:]))


@lowers("SHAPE", types=MOVABLE)
def shape_of(node: Node, x: Operand) -> Tensor:
    require(node.output.dtype in INTEGERS, f"expected a result of type int32 or int64, found {node.output.dtype}")
    return tosa.constant(x.shape, node.output.element)


@lowers("RANK", types=MOVABLE)
def rank_of(node: Node, x: Operand) -> Tensor:
    return tosa.constant(x.rank, "i32")


@lowers("BROADCAST_ARGS", types=INTEGERS)
def broadcast_args(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    require(a.rank == b.rank == 1, f"expected two vectors, found {list(a.shape)} and {list(b.shape)}")
    if a.data is not None and b.data is not None:
        return tosa.constant(tosa.broadcast_shape(a.integers("a shape"), b.integers("a shape")), a.element)
    first, second = (tosa.pad(sizes, [(max(a.size, b.size) - sizes.size, 0)], 1) for sizes in (a, b))
    return tosa.select(tosa.equal(first, 1), second, first)


def sizes_of(shape: Operand) -> list[int]:
    """The sizes in an operand that is a result's shape."""
    sizes = shape.integers("the result's shape")
    require(shape.rank == 1 and min(sizes, default=0) >= 0, f"expected a vector of sizes, found {sizes}")
    limits.check("rank", len(sizes), "the rank of a result")
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in sizes), f"the size of a tensor of shape {sizes}")
    return sizes


@lowers("BROADCAST_TO", types=MOVABLE)
def broadcast_to(node: Node, x: Operand, shape: Operand) -> Tensor:
    return tosa.broadcast_to(x, sizes_of(shape))


@lowers("FILL", types=MOVABLE, main=1)
def fill(node: Node, shape: Operand, value: Operand) -> Tensor:
    require(value.rank == 0, f"expected a scalar to fill with, found {list(value.shape)}")
    return tosa.broadcast_to(value, sizes_of(shape))


@lowers("ZEROS_LIKE", types=MOVABLE)
def zeros_like(node: Node, x: Operand) -> Tensor:
    return tosa.broadcast_to(hold(np.zeros(()), x.format), x.shape)


@lowers("RANGE", types=(*FLOAT, *INTEGERS))
def range_(node: Node, start: Operand, limit: Operand, delta: Operand) -> Tensor:
    """Each element is the one before plus `delta`, so float32 errors add up."""
    node.require_one_type(start, limit, delta)
    require(start.size == limit.size == delta.size == 1, "expected scalars for the start, the limit and the step")
    known = [x.data.ravel()[0] for x in (start, limit, delta) if x.data is not None]
    require(len(known) == 3, "a size that depends on data: the range is only known at run time")
    first, last, step = known
    with np.errstate(all="ignore"):
        steps = (last - first) / step if start.is_float else np.float64(int(last) - int(first)) / step
    require(0 <= steps < math.inf, f"cannot count from {first} to {last} in steps of {step}")
    spend("generated_bytes", math.ceil(steps) * step.itemsize, f"a range of {math.ceil(steps):,} values")
    terms = np.full(math.ceil(steps), step)
    terms[:1] = first
    return tosa.constant(np.cumsum(terms, dtype=terms.dtype))
