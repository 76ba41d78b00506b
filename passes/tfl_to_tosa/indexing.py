"""Reading at indices. An index that is out of range at run time becomes -1, on which GATHER fails the run."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Shape, Tensor

from .blocks import block_scales
from .node import Node
from .operands import Operand, narrowed, require_kind, stored
from .registry import ANY, BYTES, INTEGERS, MOVABLE, lowers


def as_index(x: Operand) -> Tensor:
    """Indices as i32. An int64 that does not fit stays out of range."""
    require(x.dtype in ("int16", *INTEGERS), f"expected indices of type int16, int32 or int64, found {x.dtype}")
    (index,) = narrowed(stored(x))
    return index if index.element == "i32" else tosa.cast(tosa.clamp(index, -(2**31), 2**31 - 1), "i32")


def within(index: Tensor, size: int | np.ndarray) -> Tensor:
    return (index >= 0) & (index < size)


def flat_index(coordinates: Tensor, shape: Shape) -> Tensor:
    """The position in row-major order of each vector along the last axis, or -1 for one outside `shape`."""
    sizes, strides = np.array(shape), np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    inside = tosa.reduce("all", within(coordinates, sizes), [-1])
    positions = tosa.reduce("sum", tosa.select(inside, coordinates, 0) * strides, [-1])
    return tosa.reshape(tosa.select(inside, positions, -1), coordinates.shape[:-1])


def stride_axis(x: Tensor, axis: int, indices: range) -> Tensor:
    """Evenly spaced elements of an axis: the first of each group, once the axis is cut into groups of one step."""
    if len(indices) <= 1 or indices.step == 1:
        return tosa.slice_axis(x, axis, indices[0] if indices else 0, len(indices))
    if indices.step < 0:
        return tosa.reverse(stride_axis(x, axis, indices[::-1]), axis)
    (outer, size, inner), count, step = tosa.around(x.shape, axis), len(indices), indices.step
    start = max(0, min(indices.start, size - count * step))  # starting early spares the padding of the last group
    rows = tosa.slice_axis(tosa.reshape(x, (outer, size, inner)), 1, start, min(count * step, size))
    whole = tosa.pad(rows, [(0, 0), (0, count * step - rows.shape[1]), (0, 0)])
    picked = tosa.slice_axis(tosa.reshape(whole, (outer, count, step, inner)), 2, indices.start - start, 1)
    return tosa.reshape(picked, (*x.shape[:axis], count, *x.shape[axis + 1 :]))


def take(x: Tensor, axis: int, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """NumPy's `take`, where the first `batch_dims` axes are common to x and the indices."""
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if not batch_dims and (progression := _as_range(indices, x.shape[axis])):
        return tosa.reshape(stride_axis(x, axis, progression), shape)
    if x.element == "i1":
        return tosa.cast(take(tosa.cast(x, "i8"), axis, indices, batch_dims), "i1")
    batches, between = math.prod(x.shape[:batch_dims]), math.prod(x.shape[batch_dims:axis])
    count = math.prod(indices.shape[batch_dims:])
    repeated = tosa.tile(tosa.reshape(indices, (batches, 1, count)), (1, between, 1))
    rows = tosa.gather(tosa.reshape(x, tosa.around(x.shape, axis)), tosa.reshape(repeated, (batches * between, count)))
    return tosa.reshape(rows, shape)


def _as_range(indices: Tensor, size: int) -> range | None:
    """Constant indices that are in bounds and evenly spaced."""
    if indices.data is None or not indices.size or not 0 <= indices.data.min() <= indices.data.max() < size:
        return None
    first, steps = int(indices.data.flat[0]), np.unique(np.diff(indices.data.ravel())).tolist() or [1]
    return range(first, first + indices.size * steps[0], steps[0]) if len(steps) == 1 and steps[0] else None


@lowers("GATHER", types=(*MOVABLE, "int4"))
def gather(node: Node, x: Operand, indices: Operand) -> Tensor:
    axis, batch_dims = tosa.normalize_axis(node.option("axis", 0), x.rank), node.option("batch_dims", 0)
    batch_dims += indices.rank * (batch_dims < 0)
    shared = 0 <= batch_dims <= axis and x.shape[:batch_dims] == indices.shape[:batch_dims]
    require(
        shared, f"expected {batch_dims} common axes before axis {axis} in {list(x.shape)} and {list(indices.shape)}"
    )
    return take(x, axis, as_index(indices), batch_dims)


def indexed_axes(indices: Tensor, shape: Shape) -> int:
    """How many axes of `shape` the vectors along the last axis of `indices` point into."""
    sound = indices.rank and indices.shape[-1] <= len(shape)
    require(sound, f"expected vectors of at most {len(shape)} indices, found the shape {list(indices.shape)}")
    return indices.shape[-1]


@lowers("GATHER_ND", types=MOVABLE)
def gather_nd(node: Node, x: Operand, indices: Operand) -> Tensor:
    depth = indexed_axes(indices, x.shape)
    rows = tosa.reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))
    return take(rows, 0, flat_index(as_index(indices), x.shape[:depth]))


@lowers("EMBEDDING_LOOKUP", types=(*MOVABLE, "int4", "int2"), main=1)
def embedding_lookup(node: Node, ids: Operand, table: Operand) -> Tensor:
    """A quantized table can give floats. It is symmetric, with one scale, or one a row or block. uint8 holds int8."""
    sound = ids.rank == 1 and table.rank >= 2
    require(sound, f"expected a vector of ids and a table of rows, found {list(ids.shape)} and {list(table.shape)}")
    index = as_index(ids)
    rows = take(table, 0, index)
    if (by_block := block_scales(node, table)) is not None:
        require_kind(node.output.dtype == "float32", f"expected float32 from blocks, found {node.output.dtype}")
        factors = take(tosa.constant(by_block[..., None], "f32", table.layer), 0, index)
        blocks = tosa.reshape(rows, (*factors.shape[:2], table.shape[1] // by_block.shape[1]))
        return tosa.reshape(tosa.cast(blocks, "f32") * factors, rows.shape)
    if table.dtype not in (*BYTES, "int4", "int2") or node.output.dtype != "float32":
        return rows
    scales = tosa.constant(table.format.scales.reshape(-1, *[1] * (table.rank - 1)), "f32")
    require(scales.size in (1, table.shape[0]), f"expected 1 or {table.shape[0]} scales, found {scales.size}")
    signed = rows ^ -128 if table.dtype == "uint8" else rows
    return tosa.cast(signed, "f32") * (take(scales, 0, index) if scales.size > 1 else scales)


@lowers("ONE_HOT", types=ANY, main=2)
def one_hot(node: Node, indices: Operand, depth: Operand, on: Operand, off: Operand) -> Tensor:
    """An index out of range is no error here: it turns nothing on. LiteRT reads 32 bits of an int64."""
    node.require_one_type(on, off)
    axis, count = tosa.normalize_axis(node.option("axis", 0), indices.rank + 1), depth.integer("the depth")
    require(count >= 0, f"expected a depth of 0 or more, found {count}")
    require(indices.dtype in INTEGERS, f"expected indices of type int32 or int64, found {indices.dtype}")
    index = tosa.reshape(tosa.cast(indices, "i32"), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    classes = tosa.reshape(tosa.arange(count), (count, *[1] * (indices.rank - axis)))
    return tosa.select(tosa.equal(index, classes), tosa.reshape(on, ()), tosa.reshape(off, ()))
