"""Ops that move elements without changing them."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Concatenate, ParamSpec

import numpy as np
from mlir import ir

from ..errors import require
from .tensor import Shape, Tensor, constant, emit, i32

P = ParamSpec("P")

# Of level 8K.
MAX_RANK = 6
_MAX_LIST = 64


def widen(x: Tensor) -> Tensor:
    """An `i32` as an `i64` that remembers it. If only the `i32` is ever read, the cast is erased."""
    wide = emit("cast", [x], x.shape, "i64", lambda a: a)
    return wide if wide.data is not None else replace(wide, narrow=x)


def _keeps_narrow(move: Callable[Concatenate[Tensor, P], Tensor]) -> Callable[Concatenate[Tensor, P], Tensor]:
    @functools.wraps(move)
    def wrapper(x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        return move(x, *args, **kwargs) if x.narrow is None else widen(move(x.narrow, *args, **kwargs))

    return wrapper


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"expected an axis from {-rank} to {rank - 1}, found {axis}")
    return int(axis % rank)


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The number of elements before, along and after an axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


@_keeps_narrow
def identity(x: Tensor) -> Tensor:
    return emit("identity", [x], x.shape, x.element, lambda a: a)


@_keeps_narrow
def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """One size may be -1."""
    sizes = tuple(map(int, shape))
    known = math.prod(int(size) for size in shape if size != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    fits = min(sizes, default=0) >= 0 and math.prod(sizes) == x.size
    require(fits, f"cannot reshape {list(x.shape)} to {list(map(int, shape))}")
    return x if sizes == x.shape else emit("reshape", [x, sizes], sizes, x.element, lambda a: a)


def with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.rank >= rank else reshape(x, (1,) * (rank - x.rank) + x.shape)


@_keeps_narrow
def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    order = list(map(int, order))
    require(sorted(order) == list(range(x.rank)), f"expected a permutation of {x.rank} axes, found {order}")
    shape = [x.shape[axis] for axis in order]
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, shape)
    if x.rank > MAX_RANK and len(moved) < x.rank:
        squeezed = reshape(x, [x.shape[axis] for axis in sorted(moved)])
        return reshape(transpose(squeezed, np.argsort(np.argsort(moved)).tolist()), shape)
    perms = ir.DenseI32ArrayAttr.get(order)
    return emit("transpose", [x], shape, x.element, lambda a: a.transpose(order), perms=perms)


@_keeps_narrow
def slice_(x: Tensor, start: Sequence[int], size: Sequence[int]) -> Tensor:
    start = tuple(map(int, start))
    size = tuple(map(int, size))
    inside = len(start) == len(size) == x.rank and all(
        0 <= a <= a + n <= whole for a, n, whole in zip(start, size, x.shape, strict=True)
    )
    require(inside, f"a slice of size {list(size)} at {list(start)} does not fit in {list(x.shape)}")
    index = tuple(slice(a, a + n) for a, n in zip(start, size, strict=True))
    return x if size == x.shape else emit("slice", [x, start, size], size, x.element, lambda a: a[index])


def slice_axis(x: Tensor, axis: int, start: int, size: int) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    starts = [start if i == axis else 0 for i in range(x.rank)]
    return slice_(x, starts, [size if i == axis else whole for i, whole in enumerate(x.shape)])


def pad(x: Tensor, padding: Sequence[Sequence[int]], value: Tensor | float = 0) -> Tensor:
    """`padding` is a pair for each axis."""
    pairs = [(int(before), int(after)) for before, after in padding]
    flat = tuple(amount for pair in pairs for amount in pair)
    require(len(pairs) == x.rank and min(flat, default=0) >= 0, f"cannot pad {list(x.shape)} by {pairs}")
    shape = [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)]
    fill = reshape(value, (1,)) if isinstance(value, Tensor) else constant([value], x.element)
    if not any(flat):
        return x
    if not x.size:
        return broadcast_to(fill, shape)
    return emit("pad", [x, flat, fill], shape, x.element, lambda a, v: np.pad(a, pairs, constant_values=v[0]))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    require(parts, "expected at least one tensor to concatenate")
    first = parts[0]
    axis = normalize_axis(axis, parts[0].rank)
    others = {(part.element, part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    require(len(others) == 1, f"cannot concatenate {[f'{p.element}{list(p.shape)}' for p in parts[:8]]} on axis {axis}")
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
    parts = [part for part in parts if part.shape[axis]] or [first]
    if len(parts) == 1:
        return parts[0]
    narrow = [part.narrow for part in parts if part.narrow is not None]
    if len(narrow) == len(parts):
        return widen(concat(narrow, axis))
    if len(parts) > _MAX_LIST:
        return concat([concat(parts[i : i + _MAX_LIST], axis) for i in range(0, len(parts), _MAX_LIST)], axis)
    return emit("concat", parts, shape, first.element, lambda *arrays: np.concatenate(arrays, axis), axis=i32(axis))


@_keeps_narrow
def reverse(x: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.rank)
    return emit("reverse", [x], x.shape, x.element, lambda a: np.flip(a, axis), axis=i32(axis))


@_keeps_narrow
def tile(x: Tensor, multiples: Sequence[int]) -> Tensor:
    counts = tuple(map(int, multiples))
    require(len(counts) == x.rank and min(counts, default=0) >= 0, f"cannot tile {list(x.shape)} by {list(counts)}")
    shape = tuple(size * count for size, count in zip(x.shape, counts, strict=True))
    return x if shape == x.shape else emit("tile", [x, counts], shape, x.element, lambda a: np.tile(a, counts))


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    return _broadcast_shape(*map(tuple, shapes))


@functools.lru_cache(1024)
def _broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    require(all(len(sizes) <= 1 for sizes in axes), f"cannot broadcast {' with '.join(str(list(s)) for s in shapes)}")
    return tuple(int(max(sizes, default=1)) for sizes in axes)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = tuple(map(int, shape))
    require(broadcast_shape(x.shape, shape) == shape, f"cannot broadcast {list(x.shape)} to {list(shape)}")
    x = with_rank(x, len(shape))
    return tile(x, [1 if have == want else want for have, want in zip(x.shape, shape, strict=True)])


@_keeps_narrow
def gather(values: Tensor, indices: Tensor) -> Tensor:
    """[N, K, C] by [N, W] gives [N, W, C]. An index outside 0 to K - 1 fails the run, naming the layer."""
    (batches, rows, channels) = values.shape
    count = indices.shape[1]
    if indices.data is not None:
        outside = indices.data[(indices.data < 0) | (indices.data >= rows)]
        require(not outside.size, f"expected indices from 0 to {rows - 1}, found {outside[:1].tolist()}")
    require(rows or not indices.size, "cannot gather from an empty tensor")
    shape = (batches, count, channels)
    return emit("gather", [values, indices], shape, values.element, lambda v, i: v[np.arange(batches)[:, None], i])


def scatter(values: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """[N, K, C] with the rows at `indices` [N, W] replaced by `updates` [N, W, C]. No index may repeat."""
    return emit("scatter", [values, indices, updates], values.shape, values.element) if updates.size else values
