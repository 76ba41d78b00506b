"""Buffers, and tensors as views of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from ..elements import Element
from ..errors import UnsupportedError
from .views import Shape, View

MOST_ELEMENTS = (1 << 32) - 1
"""In one tensor. Kernels take positions apart with 32-bit divisions."""


class Space(StrEnum):
    """Where a buffer lives."""

    INPUT = "input"
    OUTPUT = "output"
    STATE = "state"
    WEIGHTS = "weights"
    ARENA = "arena"


@dataclass(eq=False, slots=True)
class Buffer:
    element: Element
    size: int
    space: Space = Space.ARENA
    data: np.ndarray | None = field(default=None, repr=False)
    """The values of weights, flat."""
    layers: tuple[str, ...] = ()
    """The names of weights."""
    offset: int | None = None
    """In bytes, within its space, once memory is planned. Inputs, outputs and weights have none."""

    @property
    def bytes(self) -> int:
        return self.size * self.element.bytes


@dataclass(frozen=True, slots=True)
class Ref:
    """A tensor: a view of a buffer."""

    buffer: Buffer
    view: View
    layers: tuple[str, ...] = field(default=(), compare=False)
    """The layers that became this addressing. They have no code of their own, and pass to the kernel that reads it."""

    @staticmethod
    def new(element: Element, shape: Sequence[int], space: Space = Space.ARENA) -> Ref:
        view = View.dense(element, shape)
        if view.size > MOST_ELEMENTS:
            raise UnsupportedError(f"expected fewer than 2^32 elements, found the shape {list(shape)}")
        return Ref(Buffer(element, view.size, space), view)

    @staticmethod
    def constant(values: np.ndarray, element: Element | None = None, layers: tuple[str, ...] = ()) -> Ref:
        """An axis along which the array is broadcast is stored once."""
        element = element or Element.of(values.dtype)
        distinct = _distinct(values)
        data = np.ascontiguousarray(distinct, element.dtype).reshape(-1)
        view = View.dense(element, distinct.shape).broadcast(values.shape)
        return Ref(Buffer(element, data.size, Space.WEIGHTS, data, layers), view)

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def element(self) -> Element:
        return self.view.element

    @property
    def is_constant(self) -> bool:
        return self.buffer.data is not None

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in order."""
        return self.view.is_contiguous and self.view.size == self.buffer.size

    @property
    def values(self) -> np.ndarray:
        """Of a constant."""
        data = self.buffer.data
        assert data is not None
        strides = [stride * data.itemsize for stride in self.view.strides]
        return np.ndarray(self.shape, data.dtype, data, self.view.offset * data.itemsize, strides)

    @property
    def distinct(self) -> np.ndarray:
        """A constant's values, with size 1 on each axis along which they are broadcast."""
        return _distinct(self.values)

    @property
    def uniform(self) -> Any:
        """The one value of a constant that has only one, else None."""
        if self.buffer.data is None or any(stride for _, stride in self.view.runs):
            return None
        return self.buffer.data[self.view.offset].item()

    @property
    def period(self) -> int | None:
        """For a constant that is one row over and over, the length of that row."""
        return self.view.period if self.is_constant else None

    def seen(self, view: View | None) -> Ref:
        assert view is not None
        return self if view == self.view else Ref(self.buffer, view, self.layers)

    def select(self, axes: Sequence[int]) -> Ref:
        return self.seen(self.view.select(axes))

    def broadcast(self, shape: Sequence[int]) -> Ref:
        return self.seen(self.view.broadcast(shape))

    def slice_axis(self, axis: int, start: int, size: int) -> Ref:
        return self.seen(self.view.slice_axis(axis, start, size))


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[tuple(slice(None if stride else 1) for stride in values.strides)])
