"""Writing at indices."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from .indexing import as_index, flat_index, indexed_axes
from .node import Node
from .operands import Operand, store, stored
from .registry import ANY, FLOAT, MOVABLE, lowers
from .shapes import sizes_of


def put_rows(rows: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    """A matrix with the rows at `positions`, which all differ, replaced."""
    if rows.element == "i1":
        return tosa.cast(put_rows(tosa.cast(rows, "i8"), positions, tosa.cast(updates, "i8")), "i1")
    count = positions.size
    operands = tosa.reshape(positions, (1, count)), tosa.reshape(updates, (1, count, rows.shape[1]))
    return tosa.reshape(tosa.scatter(tosa.with_rank(rows, 3), *operands), rows.shape)


@lowers("DYNAMIC_UPDATE_SLICE", types=MOVABLE)
def dynamic_update_slice(node: Node, x: Operand, update: Operand, start: Operand) -> Tensor:
    """A start that would put the update outside is moved until it fits."""
    node.require_one_type(x, update)
    fits = update.rank == x.rank and all(part <= whole for part, whole in zip(update.shape, x.shape, strict=True))
    require(fits, f"an update of shape {list(update.shape)} does not fit in {list(x.shape)}")
    require(start.shape == (x.rank,), f"expected a start for each of {x.rank} axes, found {list(start.shape)}")
    if update.shape == x.shape or not update.size:
        return update if update.size else x
    slack = np.subtract(x.shape, update.shape)
    depth = int(np.flatnonzero(slack)[-1]) + 1  # the later axes are written whole, as one row
    corner = tosa.slice_axis(tosa.minimum(tosa.maximum(as_index(start), 0), slack), 0, 0, depth)
    offsets = tosa.constant(0, "i32")
    for part, whole in zip(update.shape[:depth], x.shape, strict=False):  # a large table is computed at run time
        offsets = tosa.reshape(offsets, (-1, 1)) * whole + tosa.arange(part)
    rows = tosa.reshape(x, (math.prod(x.shape[:depth]), -1))
    return tosa.reshape(put_rows(rows, flat_index(corner, x.shape[:depth]) + offsets, update), x.shape)


@lowers("SCATTER_ND", types=ANY, main=1)
def scatter_nd(node: Node, indices: Operand, updates: Operand, shape: Operand) -> Tensor:
    """Updates at the same place add up."""
    sizes = tuple(sizes_of(shape))
    depth = indexed_axes(indices, sizes)
    expected = indices.shape[:-1] + sizes[depth:]
    require(updates.shape == expected, f"expected updates of shape {list(expected)}, found {list(updates.shape)}")
    positions = tosa.reshape(flat_index(as_index(indices), sizes[:depth]), (math.prod(indices.shape[:-1]),))
    terms = tosa.cast(updates, "i32") if updates.dtype == "bool" else stored(updates)
    rows = tosa.reshape(terms, (positions.size, math.prod(sizes[depth:])))
    return tosa.reshape(store(_accumulate(rows, positions, math.prod(sizes[:depth])), updates.format), sizes)


@lowers("SEGMENT_SUM", types=(*FLOAT, "int32"))
def segment_sum(node: Node, x: Operand, ids: Operand) -> Tensor:
    count = max(ids.integers("the number of segments"), default=-1) + 1
    sound = ids.rank == 1 and x.shape[:1] == ids.shape
    require(sound, f"expected one id for each row of {list(x.shape)}, found {list(ids.shape)}")
    rows = tosa.reshape(x, (ids.size, math.prod(x.shape[1:])))
    return tosa.reshape(_accumulate(rows, as_index(ids), max(count, 0)), (count, *x.shape[1:]))


@lowers("UNSORTED_SEGMENT_SUM", types=(*FLOAT, "int32"))
def unsorted_segment_sum(node: Node, x: Operand, ids: Operand, segments: Operand) -> Tensor:
    """A row with a negative id is dropped, by way of an extra segment."""
    count, rest, index = segments.integer("the number of segments"), x.shape[ids.rank :], as_index(ids)
    require(count >= 0, f"expected 0 or more segments, found {count}")
    require(
        x.shape[: ids.rank] == ids.shape, f"expected ids for leading axes of {list(x.shape)}, found {list(ids.shape)}"
    )
    positions = tosa.reshape(tosa.select(index < 0, count, tosa.select(index < count, index, -1)), (ids.size,))
    sums = _accumulate(tosa.reshape(x, (ids.size, math.prod(rest))), positions, count + 1)
    return tosa.reshape(tosa.slice_axis(sums, 0, 0, count), (count, *rest))


def _accumulate(rows: Tensor, positions: Tensor, count: int) -> Tensor:
    """`count` rows, each the sum of the `rows` whose position it is. SCATTER cannot add, and forbids repeats."""
    (given, width), zero = rows.shape, tosa.constant(0, rows.element)
    if positions.data is not None:
        outside = positions.data[(positions.data < 0) | (positions.data >= count)]
        require(not outside.size, f"expected indices inside the result's {count} rows, found one outside")
    if not given or (positions.data is not None and np.unique(positions.data).size == given):
        return put_rows(tosa.broadcast_to(zero, (count, width)), positions, rows)
    operands = tosa.reshape(positions, (1, given)), tosa.with_rank(rows, 3)
    return tosa.reshape(idioms.scatter_add(tosa.broadcast_to(zero, (1, count, width)), *operands), (count, width))
