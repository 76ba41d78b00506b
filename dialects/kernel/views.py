"""Strided views of flat buffers. They make reshapes, transposes, slices and broadcasts a matter of addressing."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, wraps
from itertools import pairwise
from typing import TypeVar

from ..elements import Element

Shape = tuple[int, ...]
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def _remembered(make: Callable[[K, Sequence[int]], V]) -> Callable[[K, Sequence[int]], V]:
    """Layers that are alike ask for the same views. They share them, and so what has been worked out about each."""
    remembered = lru_cache(4096)(make)
    return wraps(make)(lambda first, numbers: remembered(first, tuple(numbers)))


@dataclass(frozen=True)
class View:
    """The element at an index is at `offset` plus the index times `strides`, counted in elements."""

    element: Element
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    @_remembered
    def dense(element: Element, shape: Sequence[int]) -> View:
        return View(element, tuple(shape), tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def runs(self) -> list[tuple[int, int]]:
        """The fewest (size, stride) axes that visit the same elements in the same order."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size != 1 and runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size != 1:
                runs.append((size, stride))
        return runs

    @cached_property
    def is_contiguous(self) -> bool:
        return self.runs in ([], [(self.size, 1)])

    @cached_property
    def period(self) -> int | None:
        """If it is one dense row over and over, the length of that row."""
        return self.runs[1][0] if [stride for _, stride in self.runs] == [0, 1] else None

    @cached_property
    def cuts(self) -> set[int]:
        """The element counts at which a loop nest over this view must start a new axis."""
        sizes = [size for size, _ in self.runs]
        return {math.prod(sizes[axis:]) for axis in range(len(sizes))}

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first element that the view touches, and the one after the last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(min(r, 0) for r in reaches), self.offset + sum(max(r, 0) for r in reaches) + 1

    @property
    def bytes_reached(self) -> int:
        """From its buffer's start."""
        return self.extent[1] * self.element.bytes

    @cached_property
    def rebased(self) -> View:
        """Of a buffer that starts at the first element that it touches."""
        return replace(self, offset=self.offset - self.extent[0])

    def has_dense_rows(self, axes: int = 1) -> bool:
        """Whether its last axes are contiguous."""
        return self.select(range(len(self.shape) - axes, len(self.shape))).is_contiguous

    @_remembered
    def reshape(self, shape: Sequence[int]) -> View | None:
        """None if no strides give that shape."""
        runs = list(self.runs)
        strides = []
        left, stride = 1, 0  # of the run that is being cut up
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride if size != 1 else 0)
            left, stride = left // size, stride * size
        return View(self.element, tuple(shape), tuple(reversed(strides)), self.offset)

    @_remembered
    def broadcast(self, shape: Sequence[int]) -> View:
        missing = len(shape) - len(self.shape)
        strides = (0,) * missing + tuple(s * (n != 1) for n, s in zip(self.shape, self.strides, strict=True))
        return View(self.element, tuple(shape), strides, self.offset)

    @_remembered
    def select(self, axes: Sequence[int]) -> View:
        """These axes in this order, and any other at index 0."""
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def slice(self, start: Sequence[int], shape: Sequence[int]) -> View:
        skipped = sum(index * stride for index, stride in zip(start, self.strides, strict=True))
        return replace(self, shape=tuple(shape), offset=self.offset + skipped)

    def slice_axis(self, axis: int, start: int, size: int) -> View:
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return replace(self, shape=shape, offset=self.offset + start * self.strides[axis])

    def reverse(self, axis: int) -> View:
        strides = (*self.strides[:axis], -self.strides[axis], *self.strides[axis + 1 :])
        return replace(self, strides=strides, offset=self.offset + (self.shape[axis] - 1) * self.strides[axis])


def shape_from_cuts(cuts: set[int]) -> Shape | None:
    """The shape with exactly these cuts, if each divides the next."""
    ordered = sorted(cuts | {1}, reverse=True)
    pairs = list(pairwise(ordered))
    return None if any(outer % inner for outer, inner in pairs) else tuple(o // i for o, i in pairs) or (1,)
