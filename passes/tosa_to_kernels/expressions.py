"""Building a kernel's body: scalar expressions that know the range of their integers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.attributes import NUMPY_TYPES
from tosajit.dialects.kernel import Step, stored

from .graph import Ref

Range = tuple[int, int]


def type_range(element: str) -> Range:
    """Floats have no range here, and get one that nothing reads."""
    half = 1 << int(element[1:]) - 1
    return (0, 1) if element == "i1" else (-half, half - 1)


@dataclass(frozen=True, eq=False)
class Expr:
    op: str
    element: str
    arguments: tuple[Expr, ...] = ()
    value: int | float | Ref | None = None
    """A `load` holds a tensor with its node's shape, and a `table` or `lookup` its entries."""
    known: Range | None = None

    @property
    def range(self) -> Range:
        """Index checks are dropped on the strength of this, so it holds for whatever the register may contain."""
        low, high = type_range(stored(self.element) if self.element in ("i4", "i48") else self.element)
        return self.known if self.known and low <= self.known[0] and self.known[1] <= high else (low, high)

    @property
    def magnitude(self) -> int:
        return max(-self.range[0], self.range[1])

    @property
    def is_float(self) -> bool:
        return self.element[0] == "f"

    def like(self, other: Expr | float) -> Expr:
        return other if isinstance(other, Expr) else constant(other, self.element)

    def apply(self, op: str, *others: Expr | float, element: str | None = None, known: Range | None = None) -> Expr:
        return Expr(op, element or self.element, (self, *map(self.like, others)), known=known)

    def _monotonic(self, op: str, other: Expr | float, function: np.ufunc) -> Expr:
        """An op whose extremes are at the corners of its operands' ranges."""
        other = self.like(other)
        wraps = op.endswith("shift") and not 0 <= other.range[0] <= other.range[1] < int(self.element[1:])
        if self.is_float or wraps:
            return self.apply(op, other)
        corners = function.outer(np.array(self.range, object), np.array(other.range, object))
        return self.apply(op, other, known=(corners.min(), corners.max()))

    def _is(self, value: int) -> bool:
        return not self.is_float and self.op == "const" and self.value == value

    def __add__(self, other: Expr | float) -> Expr:
        return self if self.like(other)._is(0) else self._monotonic("add", other, np.add)

    def __sub__(self, other: Expr | float) -> Expr:
        return self if self.like(other)._is(0) else self._monotonic("sub", other, np.subtract)

    def __mul__(self, other: Expr | float) -> Expr:
        return self._monotonic("mul", other, np.multiply)

    def __lshift__(self, other: Expr | int) -> Expr:
        return self if self.like(other)._is(0) else self._monotonic("logical_left_shift", other, np.left_shift)

    def __rshift__(self, other: Expr | int) -> Expr:
        return self if self.like(other)._is(0) else self._monotonic("arithmetic_right_shift", other, np.right_shift)

    def __and__(self, other: Expr | int) -> Expr:
        low, high = self.like(other).range
        return self.apply("bitwise_and", other, known=(0, high) if low >= 0 else None)

    def at_least(self, bound: Expr | float) -> Expr:
        idle = not self.is_float and self.range[0] >= self.like(bound).range[1]
        return self if idle else self._monotonic("maximum", bound, np.maximum)

    def at_most(self, bound: Expr | float) -> Expr:
        idle = not self.is_float and self.range[1] <= self.like(bound).range[0]
        return self if idle else self._monotonic("minimum", bound, np.minimum)

    def to(self, element: str, *, unsigned: bool = False) -> Expr:
        """TOSA's cast."""
        if element == self.element:
            return self
        if unsigned:
            return self.apply("zext", element=element, known=(0, (1 << int(self.element[1:])) - 1))
        return self.apply("cast", element=element, known=None if self.is_float or element == "i1" else self.range)

    def saturate(self, element: str) -> Expr:
        low, high = type_range(element)
        if element == self.element:
            return self
        known = (min(max(self.range[0], low), high), max(min(self.range[1], high), low))
        return self.apply("saturate", element=element, known=known)


def constant(value: float, element: str) -> Expr:
    if element[0] == "f":
        return Expr("const", element, value=float(value))
    return Expr("const", element, value=int(value), known=(int(value), int(value)))


def load(ref: Ref) -> Expr:
    if (value := ref.uniform) is not None and (value or ref.element[0] != "f"):  # records cannot tell 0.0 from -0.0
        return constant(value, ref.element)
    data = ref.buffer.data
    known = (int(data.min()), int(data.max())) if data is not None and data.dtype.kind == "i" else None
    return Expr("load", ref.element, value=ref, known=known)


def parameter(values: ArrayLike, element: str, shape: tuple[int, ...]) -> Expr:
    """A constant in memory, even if it is a scalar, so that layers which differ only in it share a kernel."""
    array = np.asarray(values).astype(NUMPY_TYPES[element])
    low, high = int(array.min()), int(array.max())
    ref = Ref.constant(np.broadcast_to(array.flat[0] if low == high else array, shape), element)
    return Expr("load", element, value=ref, known=(low, high))


def flatten(root: Expr, shape: tuple[int, ...], operands: list[Ref]) -> tuple[Step, ...]:
    """The steps that compute `root` over a loop nest of this shape. What they read is appended to `operands`."""
    steps: dict[Step, int] = {}
    positions: dict[Expr, int] = {}

    def visit(expr: Expr) -> int:
        if expr not in positions:
            value = expr.value
            if isinstance(value, Ref):
                ref = value.over(shape if expr.op == "load" else value.shape)
                if ref not in operands:
                    operands.append(ref)
                value = operands.index(ref)
            step = Step(expr.op, expr.element, tuple(map(visit, expr.arguments)), value)
            positions[expr] = steps.setdefault(step, len(steps))
        return positions[expr]

    visit(root)
    return tuple(steps)
