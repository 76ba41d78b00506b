"""A function as nodes that read and write views of buffers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tosajit.dialects.attributes import NUMPY_TYPES, element_of
from tosajit.dialects.errors import require
from tosajit.dialects.views import View

MOST_ELEMENTS = (1 << 32) - 1
"""In one tensor. Kernels take positions apart with 32-bit divisions."""


@dataclass(eq=False)
class Buffer:
    element: str
    size: int
    kind: str = "alloc"
    """`alloc`, `weights`, `input`, `output` or `state`."""
    index: int | None = None
    data: np.ndarray | None = None
    layers: tuple[str, ...] = ()
    parts: tuple[Ref, ...] = ()
    """If it is a concatenation along the last axis, of what."""
    same_as: Buffer | None = None
    """An earlier buffer with the same values, which is read in its place."""


@dataclass(frozen=True)
class Ref:
    """A tensor: a view of a buffer."""

    buffer: Buffer
    view: View
    layers: tuple[str, ...] = ()
    """The layers that became this addressing, and have no code of their own."""

    @staticmethod
    def new(element: str, shape: Sequence[int], kind: str = "alloc", index: int | None = None) -> Ref:
        require(math.prod(shape) <= MOST_ELEMENTS, f"expected fewer than 2^32 elements, found the shape {list(shape)}")
        return Ref(Buffer(element, math.prod(shape), kind, index), View.dense(element, shape))

    @staticmethod
    def constant(values: np.ndarray, element: str | None = None, layers: tuple[str, ...] = ()) -> Ref:
        """An axis along which the array is broadcast is stored once."""
        element = element or element_of(values.dtype)
        distinct = np.asarray(values[tuple(slice(None if stride else 1) for stride in values.strides)])
        data = np.ascontiguousarray(distinct, NUMPY_TYPES[element]).reshape(-1)
        view = View.dense(element, distinct.shape).broadcast(values.shape)
        return Ref(Buffer(element, data.size, "weights", data=data, layers=layers), view)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape

    @property
    def element(self) -> str:
        return self.view.element

    @property
    def values(self) -> np.ndarray | None:
        """The array, if this is a constant."""
        if (data := self.buffer.data) is None:
            return None
        strides = [stride * data.itemsize for stride in self.view.strides]
        return np.ndarray(self.shape, data.dtype, data, self.view.offset * data.itemsize, strides)

    @property
    def uniform(self) -> Any:
        """The one value of a constant that has only one, else None."""
        if self.buffer.data is None or any(stride for _, stride in self.view.runs):
            return None
        return self.buffer.data[self.view.offset].item()

    @property
    def period(self) -> int | None:
        """For a constant that is one row over and over, the length of that row."""
        runs = self.view.runs
        return runs[1][0] if self.buffer.data is not None and [stride for _, stride in runs] == [0, 1] else None

    def over(self, shape: Sequence[int]) -> Ref:
        """The same elements in the shape of a loop nest that fusion has found to fit."""
        if (view := self.view.reshape(shape)) is not None:
            return Ref(self.buffer, view)
        assert self.period and self.buffer.data is not None
        row = np.resize(self.buffer.data[self.view.offset :][: self.period], shape[-1])
        return Ref.constant(np.broadcast_to(row, shape), self.element, self.buffer.layers)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in order."""
        return self.view.is_contiguous and self.view.size == self.buffer.size

    def seen(self, view: View | None) -> Ref:
        assert view is not None
        return replace(self, view=view)


@dataclass(eq=False)
class Node:
    """One op. The inputs of an elementwise node are broadcast to its output's shape."""

    name: str
    inputs: list[Ref]
    output: Ref
    attributes: dict[str, Any] = field(default_factory=dict)
    layers: tuple[str, ...] = ()
    regions: list[list[Node]] = field(default_factory=list)


def read_by(node: Node) -> list[Ref]:
    return [*node.inputs, *([node.attributes["table"]] if "table" in node.attributes else [])]


def nested(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for region in node.regions:
            yield from nested(region)


class Block:
    """Nodes in program order, with the ways to add to them that readers of ops share."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.layers: tuple[str, ...] = ()
        """Of the op being read."""

    def write(self, name: str, inputs: Sequence[Ref], output: Ref, /, **attributes: Any) -> Ref:
        layers = (*(layer for ref in inputs for layer in ref.layers), *self.layers)
        self.nodes.append(Node(name, list(inputs), output, attributes, tuple(dict.fromkeys(layers))))
        return output

    def elementwise(self, name: str, inputs: Sequence[Ref], like: View, /, **attributes: Any) -> Ref:
        broadcast = [ref.seen(ref.view.broadcast(like.shape)) for ref in inputs]
        return self.write(name, broadcast, Ref.new(like.element, like.shape), **attributes)

    def copy(self, source: Ref, destination: Ref, **attributes: Any) -> Ref:
        """Where both orders keep the last axis, go in the source's, so that its producer can do the copying."""
        order = sorted(range(len(source.shape)), key=lambda axis: -source.view.strides[axis])
        turned = source.seen(source.view.select(order)), destination.seen(destination.view.select(order))
        natural = turned[0].is_whole and all(stride == 1 for _, stride in turned[1].view.runs[-1:])
        self.write("identity", [turned[0] if natural else source], turned[1] if natural else destination, **attributes)
        return destination

    def contiguous(self, ref: Ref) -> Ref:
        return ref if ref.view.is_contiguous else self.copy(ref, Ref.new(ref.element, ref.shape))

    def reshape(self, ref: Ref, shape: Sequence[int]) -> Ref:
        if ref.view.reshape(shape) is None:
            values = ref.values
            small = values is not None and values.size <= max(ref.buffer.size, 1 << 16)
            ref = (
                Ref.constant(np.array(values, order="C"), ref.element, ref.buffer.layers)
                if small
                else self.contiguous(ref)
            )
        return ref.seen(ref.view.reshape(shape))

    def with_dense_rows(self, ref: Ref, axes: int = 1) -> Ref:
        """The same tensor with its last axes contiguous."""
        inner = ref.view.select(range(len(ref.shape) - axes, len(ref.shape)))
        return ref if inner.is_contiguous else self.contiguous(ref)
