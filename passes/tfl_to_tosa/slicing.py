"""Cutting out a box of elements. Its place may be known only at run time, but its size must be known before."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.tosa import Tensor

from .indexing import as_index, stride_axis, take, within
from .node import Node
from .operands import Operand
from .registry import MOVABLE, lowers
from .splicing import is_spliced
from .terms import Term, terms


def _element(vector: Tensor, i: int) -> Tensor:
    return tosa.slice_axis(vector, 0, i, 1)


@lowers("SLICE", types=(*MOVABLE, "int4"))
def slice_(node: Node, x: Operand, begin: Operand, size: Operand) -> Tensor:
    """A size of -1 reaches to the end of the axis."""
    sound = begin.shape == size.shape == (x.rank,)
    require(sound, f"expected {x.rank} starts and sizes, found {list(begin.shape)} and {list(size.shape)}")
    if begin.data is not None and size.data is not None:
        return _box(x, begin, size.integers("the slice's size"))
    if is_spliced(node):
        return x  # for the CONCATENATION, which needs all of it
    lengths = terms(node.op.operands[2], node.value_of)
    is_fixed = all(length.variable is None for length in lengths)
    sizes = [length.offset for length in lengths] if is_fixed else size.integers("the slice's size")
    if begin.data is not None or -1 in sizes:
        return _box(x, begin, sizes)
    slack = np.subtract(x.shape, sizes)
    require(min(*slack, *sizes) >= 0, f"a slice of size {sizes} does not fit in {list(x.shape)}")
    corner = as_index(begin)
    corner = tosa.select(tosa.reduce("all", within(corner, slack + 1), [0]), corner, -1)
    y: Tensor = x
    for axis in np.flatnonzero(slack).tolist() or [0]:
        y = take(y, axis, _element(corner, axis) + tosa.arange(sizes[axis]))
    return y


def _box(x: Tensor, begin: Operand, sizes: list[int]) -> Tensor:
    starts = begin.integers("the start of a slice that reaches to the end")
    sizes = [whole - a if n == -1 else n for a, n, whole in zip(starts, sizes, x.shape, strict=True)]
    return tosa.slice_(x, starts, sizes)


@lowers("STRIDED_SLICE", types=MOVABLE)
def strided_slice(node: Node, x: Operand, begin: Operand, end: Operand, strides: Operand) -> Tensor:
    """Python's subscripts: entry i is `...`, `None`, an index or a slice, as bit i of each mask says."""
    steps = strides.integers("the list of strides")
    sound = begin.shape == end.shape == strides.shape == (len(steps),) and all(steps)
    require(sound, f"expected a start and an end for each stride, and no stride of 0, found the strides {steps}")
    ellipses, new, shrunk, from_start, to_end = (
        {i for i in range(min(len(steps), 32)) if node.option(f"{mask}_mask", 0) >> i & 1}
        for mask in ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    )
    spanned = x.rank - (len(steps) - len(ellipses | new))
    require(spanned >= 0 and len(ellipses) <= 1, f"expected subscripts for at most {x.rank} axes, and one ellipsis")
    starts, stops = (terms(value, node.value_of) for value in node.op.operands[1:3])
    y: Tensor = x
    shape: list[int] = []
    axis = 0
    for i, step in enumerate(steps):
        if i in ellipses:
            shape += x.shape[axis : axis + spanned]
            axis += spanned
        elif i in new:
            shape.append(1)
        elif i in shrunk:
            index = tosa.constant([0 if step > 0 else -1], "i32") if i in from_start else _element(as_index(begin), i)
            y = take(y, axis, tosa.select(index < 0, index + x.shape[axis], index))
            axis += 1
        else:
            start = None if i in from_start else starts[i]
            stop = None if i in to_end else stops[i]
            if start is None or start.variable is None:
                y = _fixed_range(node, y, axis, start, stop, step)
            else:
                y = _moving_range(y, axis, _element(as_index(begin), i), _length(node, start, stop), step)
            shape.append(y.shape[axis])
            axis += 1
    return tosa.reshape(y, (*shape, *x.shape[axis:]))


def _fixed_range(node: Node, x: Tensor, axis: int, start: Term | None, stop: Term | None, step: int) -> Tensor:
    is_known = stop is None or stop.variable is None
    require(is_known, "a size that depends on data: the end of a slice is only known at run time")
    first, last = (None if bound is None else bound.offset for bound in (start, stop))
    whole = range(x.shape[axis])
    if last is not None and node.option("offset", False):  # the end is then a distance from the start
        last += whole[first::step].start
    return stride_axis(x, axis, whole[first:last:step])


def _length(node: Node, start: Term, stop: Term | None) -> int:
    length = None if stop is None else stop - (Term(None) if node.option("offset", False) else start)
    if length is None:
        raise UnsupportedError("a size that depends on data: the start of a slice is only known at run time")
    return length


def _moving_range(x: Tensor, axis: int, start: Tensor, length: int, step: int) -> Tensor:
    """Where LiteRT would cut the range short at an end of the axis, the run fails."""
    size = x.shape[axis]
    count = len(range(0, length, step))
    require(count <= size, f"a slice of {count} elements does not fit in {size}")
    first = tosa.select(start < 0, start + size, start)
    is_whole = ~((start < 0) ^ (start + length < 0))  # both bounds count from the same end
    return take(x, axis, tosa.select(is_whole, first + tosa.arange(count) * step, -1))
