"""Writing at indices."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.attributes import NUMPY_TYPES
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from .halves import rounded
from .indexing import as_index, flat_index, indexed_axes, take
from .node import Node
from .operands import Operand, store, stored
from .registry import ANY, FLOAT, MOVABLE, NUMBERS, lowers
from .shapes import sizes_of

_LONGEST_FOLD = 256  # elements: enough for the shapes that Keras computes in this way
_SEGMENTS = {
    "UNSORTED_SEGMENT_SUM": "add",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_MAX": "maximum",
    "UNSORTED_SEGMENT_MIN": "minimum",
}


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
    strides = [math.prod(x.shape[axis + 1 : depth]) for axis in range(x.rank)]
    corner = tosa.reduce("sum", tosa.minimum(tosa.maximum(as_index(start), 0), slack) * np.array(strides), [0])
    offsets = tosa.constant(0, "i32")
    for part, whole in zip(update.shape[:depth], x.shape, strict=False):  # a large table is computed at run time
        offsets = tosa.reshape(offsets, (-1, 1)) * whole + tosa.arange(part)
    rows = tosa.reshape(x, (math.prod(x.shape[:depth]), -1))
    return tosa.reshape(put_rows(rows, corner + offsets, update), x.shape)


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


@lowers(*_SEGMENTS, types=(*FLOAT, "int32"))
def unsorted_segments(node: Node, x: Operand, ids: Operand, segments: Operand) -> Tensor:
    """A row with a negative id is dropped, by way of an extra segment."""
    count, rest, index = segments.integer("the number of segments"), x.shape[ids.rank :], as_index(ids)
    require(count >= 0, f"expected 0 or more segments, found {count}")
    require(
        x.shape[: ids.rank] == ids.shape, f"expected ids for leading axes of {list(x.shape)}, found {list(ids.shape)}"
    )
    combiner = _SEGMENTS[node.operator]
    positions = tosa.reshape(tosa.select(index < 0, count, tosa.select(index < count, index, -1)), (ids.size,))
    start = tosa.broadcast_to(neutral(combiner, x.element), (count + 1, math.prod(rest)))
    results = combine_rows(combiner, start, positions, tosa.reshape(x, (ids.size, math.prod(rest))))
    return tosa.reshape(tosa.slice_axis(results, 0, 0, count), (count, *rest))


@lowers("SPARSE_TO_DENSE", types=NUMBERS, main=2)
def sparse_to_dense(node: Node, indices: Operand, shape: Operand, values: Operand, default: Operand) -> Tensor:
    """One value may serve all indices. Of two values for one place, the later stays."""
    node.require_one_type(values, default)
    sizes = tuple(sizes_of(shape))
    count, depth = (*indices.shape, 1, 1)[:2]
    fits = indices.rank <= 2 and depth == len(sizes)
    require(fits, f"expected indices into {len(sizes)} axes, found the shape {list(indices.shape)}")
    fits = values.shape in ((), (count,)) and default.size == 1
    require(fits, f"expected 1 or {count} values and a default, found {list(values.shape)} and {list(default.shape)}")
    positions = flat_index(tosa.reshape(as_index(indices), (count, depth)), sizes)
    start = tosa.broadcast_to(tosa.reshape(stored(default), ()), (math.prod(sizes), 1))
    updates = tosa.reshape(tosa.broadcast_to(stored(values), (count,)), (count, 1))
    return tosa.reshape(store(combine_rows("replace", start, positions, updates), node.output), sizes)


def neutral(combiner: str, element: str) -> Tensor:
    """What LiteRT's reductions start from. For an extreme of floats that is finite."""
    bounds = (np.finfo if element == "f32" else np.iinfo)(NUMPY_TYPES[element])
    return tosa.constant({"add": 0, "mul": 1, "maximum": bounds.min, "minimum": bounds.max}[combiner], element)


def _accumulate(rows: Tensor, positions: Tensor, count: int) -> Tensor:
    """`count` rows, each the sum of the `rows` whose position it is."""
    zeros = tosa.broadcast_to(tosa.constant(0, rows.element), (count, rows.shape[1]))
    return combine_rows("add", zeros, positions, rows)


def combine_rows(combiner: str, rows: Tensor, positions: Tensor, updates: Tensor, rounds_to: str = "") -> Tensor:
    """A matrix after each update in turn is combined with the row at its position. An extreme skips an update of NaN.

    `rounds_to` may name a 16-bit float type, for the result of each step.
    """
    if positions.data is not None:
        outside = positions.data[(positions.data < 0) | (positions.data >= rows.shape[0])]
        require(not outside.size, f"expected indices inside the result's {rows.shape[0]} rows, found one outside")
    if not updates.size:
        return rows
    if updates.is_float and combiner in ("maximum", "minimum"):
        updates = tosa.select(tosa.equal(updates, updates), updates, -math.inf if combiner == "maximum" else math.inf)

    def combine(old: Tensor, update: Tensor) -> Tensor:
        return rounded(idioms.COMBINERS[combiner](old, update), rounds_to if combiner in ("add", "mul") else "")

    if positions.data is not None:
        if rows.data is not None and updates.data is not None and rows.size + updates.size <= _LONGEST_FOLD:
            return _fold(combine, rows.data.copy(), positions.data, updates.data)
        if np.unique(positions.data).size == positions.size:
            return put_rows(rows, positions, combine(take(rows, 0, positions), updates))
    operands = tosa.with_rank(rows, 3), tosa.reshape(positions, (1, -1)), tosa.with_rank(updates, 3)
    return tosa.reshape(idioms.scatter_in_order(combine, *operands), rows.shape)


def _fold(combine: idioms.Combine, rows: np.ndarray, positions: np.ndarray, updates: np.ndarray) -> Tensor:
    for position, update in zip(positions, updates, strict=True):
        rows[position] = combine(tosa.constant(rows[position]), tosa.constant(update)).data
    return tosa.constant(rows)
