"""StableHLO's gather and scatter. Each vector of indices is the corner of a box in the operand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Shape, Tensor
from tosajit.dialects.tosa.idioms import COMBINERS

from .halves import HALVES
from .indexing import as_index, take, within
from .node import Node
from .operands import Operand, require_kind, store
from .registry import ANY, MOVABLE, UNSIGNED, lowers
from .scattering import combine_rows
from .stablehlo import combiner_of, numbers


@dataclass(frozen=True)
class _Corners:
    batch: Shape
    starts: dict[int, Tensor]
    """For each axis that the indices point into, where each box starts, as [boxes, 1]."""

    @staticmethod
    def of(node: Node, indices: Operand, axes: Sequence[int]) -> "_Corners":
        along = node.option("index_vector_dim", 0)
        shape = (*indices.shape, 1) if along == indices.rank else indices.shape
        fits = 0 <= along < len(shape) and shape[along] == len(axes)
        require(fits, f"expected vectors of {len(axes)} indices along axis {along}, found {list(indices.shape)}")
        batch = shape[:along] + shape[along + 1 :]
        vectors = tosa.transpose(tosa.reshape(as_index(indices), tosa.around(shape, along)), (0, 2, 1))
        rows = tosa.reshape(vectors, (math.prod(batch), len(axes)))
        return _Corners(batch, {axis: tosa.slice_axis(rows, 1, i, 1) for i, axis in enumerate(axes)})

    def depth(self, box: Sequence[int], shape: Shape) -> int:
        """From this axis on every box is the whole of the operand, so those axes are one row."""
        return max((axis + 1 for axis, size in enumerate(shape) if axis in self.starts or box[axis] != size), default=0)

    def rows(self, box: Sequence[int], shape: Shape) -> Tensor:
        """The rows of one box after another. A row outside the operand is -1."""
        count = math.prod(self.batch)
        rows = tosa.broadcast_to(tosa.constant(0, "i32"), (count, 1, 1))
        for axis in range(self.depth(box, shape)):
            start = self.starts.get(axis, tosa.constant([[0]], "i32"))
            near = tosa.clamp(start, -box[axis], shape[axis])  # so that no sum overflows
            places = tosa.reshape(near + tosa.arange(box[axis]), (start.size, 1, box[axis]))
            rows = tosa.select((rows >= 0) & within(places, shape[axis]), rows * shape[axis] + places, -1)
            rows = tosa.reshape(rows, (count, math.prod(box[: axis + 1]), 1))
        return tosa.reshape(rows, (rows.size,))


def _axes(node: Node, option: str, rank: int) -> list[int]:
    axes = node.integers(option)
    sound = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(sound, f"expected different axes from 0 to {rank - 1} for {option}, found {axes}")
    return axes


def _batch_first(box_axes: Sequence[int], rank: int) -> list[int]:
    return [*(axis for axis in range(rank) if axis not in box_axes), *sorted(box_axes)]


def _as_rows(x: Tensor, depth: int) -> Tensor:
    return tosa.reshape(x, (math.prod(x.shape[:depth]), math.prod(x.shape[depth:])))


@lowers("STABLEHLO_GATHER", types=MOVABLE)
def gather(node: Node, x: Operand, indices: Operand) -> Tensor:
    """A box that would reach outside is moved until it fits."""
    box = node.integers("slice_sizes", x.rank)
    collapsed = _axes(node, "collapsed_slice_dims", x.rank)
    fits = all(0 <= size <= whole for size, whole in zip(box, x.shape, strict=True))
    require(fits, f"a slice of size {box} does not fit in {list(x.shape)}")
    stated = _Corners.of(node, indices, _axes(node, "start_index_map", x.rank))
    starts = {axis: tosa.clamp(start, 0, x.shape[axis] - box[axis]) for axis, start in stated.starts.items()}
    corners = _Corners(stated.batch, starts)
    shape = (*corners.batch, *(size for axis, size in enumerate(box) if axis not in collapsed))
    box_axes = _axes(node, "offset_dims", len(shape))
    expected = x.rank - len(collapsed)
    require(len(box_axes) == expected, f"expected {expected} offset_dims, found {box_axes}")
    boxes = tosa.reshape(take(_as_rows(x, corners.depth(box, x.shape)), 0, corners.rows(box, x.shape)), shape)
    return tosa.transpose(boxes, np.argsort(_batch_first(box_axes, len(shape))).tolist())


@lowers("STABLEHLO_SCATTER", types=(*ANY, *UNSIGNED, *HALVES))
def scatter(node: Node, x: Operand, indices: Operand, updates: Operand) -> Tensor:
    """Updates apply in order. One that falls outside is dropped, by way of an extra row."""
    node.require_one_type(x, updates)
    combiner = combiner_of(node, "update_computation_subgraph_index")
    require_kind(combiner in COMBINERS, "expected a sum, a product, an extreme or nothing in the body, found logic")
    corners = _Corners.of(node, indices, _axes(node, "scatter_dims_to_operand_dims", x.rank))
    box_axes = _axes(node, "update_window_dims", updates.rank)
    inserted = _axes(node, "inserted_window_dims", x.rank)
    order = _batch_first(box_axes, updates.rank)
    shape = tuple(updates.shape[axis] for axis in order)
    batch_rank = len(corners.batch)
    box_rank = x.rank - len(inserted)
    fits = shape[:batch_rank] == corners.batch and len(box_axes) == box_rank == updates.rank - batch_rank
    require(fits, f"expected {list(corners.batch)} updates of rank {box_rank}, found {list(updates.shape)}")
    sizes = iter(shape[batch_rank:])
    box = [1 if axis in inserted else next(sizes) for axis in range(x.rank)]
    depth = corners.depth(box, x.shape)
    # The rows go in the order of the updates' own axes, which decides between boxes that overlap.
    outer = batch_rank + sum(axis not in inserted for axis in range(depth))
    positions = tosa.reshape(corners.rows(box, x.shape), shape[:outer])
    positions = tosa.transpose(positions, np.argsort(order[:outer]).tolist())
    new_rows = _as_rows(tosa.transpose(numbers(updates), sorted(order[:outer]) + order[outer:]), outer)
    rows = _as_rows(numbers(x), depth)
    count = rows.shape[0]
    positions = tosa.reshape(tosa.select(positions < 0, count, positions), (positions.size,))
    y = combine_rows(combiner, tosa.pad(rows, [(0, 1), (0, 0)]), positions, new_rows, x.dtype)
    return tosa.reshape(store(tosa.slice_axis(y, 0, 0, count), node.output), x.shape)
