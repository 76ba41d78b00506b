"""A kernel's body: a scalar expression for one element of the output.

Its ops are TOSA's elementwise ones under their own names, and these:

    result                             the computation's value, such as a convolution's sum
    load {view}, const {value}
    table {view}                       the entry at an i8 plus 128
    hinge {view}                       of an i8 and a shift: one of two straight lines, which six i16 describe
    lookup {view}                      the entry at an i32 that is in range
    check {value}                      an index below that bound; any other fails the run and gives 0
    zext, saturate                     an unsigned widening, and a saturating narrowing
    bitcast                            the same 32 bits as an f32 or an i32
    high_mul {value}                   (a * b + value) / 2^31 rounded down, plus c
    maximum_number, minimum_number     ignore NaN
    elu                                e^x - 1 below 0, and x from there on
    round_away                         of an f32 to an i32 within 2^24, with ties away from 0; NaN gives the lowest
    row_add, row_maximum, ...          in a `rowwise` kernel, the value combined over its row
    divide, sqrt, fma                  correctly rounded
    truncate                           a float that is known to fit an i32, rounded towards 0

These last until `lower-bodies`:

    identity
    clamp, clamp_number                of a value, between two constants
    rescale {...}                      of a value, by a multiplier and a shift that are loads of constants
    shifted_mul {value}, offset_negate {value}, rounding_shift_right
    interpolate {view}                 TOSA's TABLE on an i16
    checked_lookup {view}
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..elements import I1, Element
from .buffers import Ref
from .views import Shape

Range = tuple[int, int]

ROW_OPS = ("row_add", "row_maximum", "row_minimum", "row_maximum_number", "row_minimum_number")


@dataclass(frozen=True)
class Rescale:
    double_round: bool = False
    input_zero_point: int = 0
    output_zero_point: int = 0
    input_unsigned: bool = False
    output_unsigned: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Expr:
    """The operators make new expressions, which know the range of their integers and leave out what cannot matter."""

    op: str
    element: Element
    arguments: tuple[Expr, ...] = ()
    value: int | float | Rescale | None = None
    ref: Ref | None = None
    """For a `load`, a tensor with the shape of the kernel's output. For a table, its entries."""
    known: Range | None = None

    @property
    def range(self) -> Range:
        """Index checks are dropped on the strength of this, so it holds for whatever the register may contain."""
        low, high = self.element.in_registers.bounds
        return self.known if self.known and low <= self.known[0] and self.known[1] <= high else (low, high)

    @property
    def magnitude(self) -> int:
        return max(-self.range[0], self.range[1])

    @property
    def is_float(self) -> bool:
        return self.element.is_float

    def of(self, *arguments: Expr) -> Expr:
        """The same op, of these arguments."""
        if arguments == self.arguments:
            return self
        return Expr(self.op, self.element, arguments, self.value, self.ref, self.known)

    def reading(self, ref: Ref) -> Expr:
        """The same op, on this tensor."""
        return self if ref is self.ref else Expr(self.op, self.element, self.arguments, self.value, ref, self.known)

    def like(self, other: Expr | float) -> Expr:
        return other if isinstance(other, Expr) else constant(other, self.element)

    def apply(self, op: str, *others: Expr | float, element: Element | None = None, known: Range | None = None) -> Expr:
        return Expr(op, element or self.element, (self, *map(self.like, others)), known=known)

    def _monotonic(self, op: str, other: Expr | float, function: np.ufunc) -> Expr:
        """An op whose extremes are at the corners of its operands' ranges."""
        other = self.like(other)
        wraps = op.endswith("shift") and not 0 <= other.range[0] <= other.range[1] < self.element.bits
        if self.is_float or wraps:
            return self.apply(op, other)
        corners = function.outer(np.array(self.range, object), np.array(other.range, object))
        return self.apply(op, other, known=(corners.min(), corners.max()))

    @property
    def _is_zero(self) -> bool:
        return not self.is_float and self.op == "const" and self.value == 0

    def __add__(self, other: Expr | float) -> Expr:
        return self if self.like(other)._is_zero else self._monotonic("add", other, np.add)

    def __sub__(self, other: Expr | float) -> Expr:
        return self if self.like(other)._is_zero else self._monotonic("sub", other, np.subtract)

    def __mul__(self, other: Expr | float) -> Expr:
        return self._monotonic("mul", other, np.multiply)

    def __lshift__(self, other: Expr | int) -> Expr:
        return self if self.like(other)._is_zero else self._monotonic("logical_left_shift", other, np.left_shift)

    def __rshift__(self, other: Expr | int) -> Expr:
        return self if self.like(other)._is_zero else self._monotonic("arithmetic_right_shift", other, np.right_shift)

    def __and__(self, other: Expr | int) -> Expr:
        low, high = self.like(other).range
        return self.apply("bitwise_and", other, known=(0, high) if low >= 0 else None)

    def is_above(self, other: Expr) -> Expr:
        return self.apply("greater", other, element=I1)

    def at_least(self, bound: Expr | float) -> Expr:
        idle = not self.is_float and self.range[0] >= self.like(bound).range[1]
        return self if idle else self._monotonic("maximum", bound, np.maximum)

    def at_most(self, bound: Expr | float) -> Expr:
        idle = not self.is_float and self.range[1] <= self.like(bound).range[0]
        return self if idle else self._monotonic("minimum", bound, np.minimum)

    def to(self, element: Element, *, unsigned: bool = False) -> Expr:
        """TOSA's cast."""
        if element is self.element:
            return self
        if unsigned:
            return self.apply("zext", element=element, known=(0, (1 << self.element.bits) - 1))
        return self.apply("cast", element=element, known=None if self.is_float or element is I1 else self.range)

    def saturate(self, element: Element) -> Expr:
        if element is self.element:
            return self
        low, high = element.bounds
        known = (min(max(self.range[0], low), high), max(min(self.range[1], high), low))
        return self.apply("saturate", element=element, known=known)


def constant(value: float, element: Element) -> Expr:
    if element.is_float:
        return Expr("const", element, value=float(value))
    return Expr("const", element, value=int(value), known=(int(value), int(value)))


def load(ref: Ref) -> Expr:
    return Expr("load", ref.element, ref=ref)


def parameter(values: ArrayLike, element: Element, shape: Shape) -> Expr:
    """Numbers in memory, even if they are one scalar, so that layers which differ only in them share a function."""
    array = np.asarray(values).astype(element.dtype)
    low, high = array.min(), array.max()
    ref = Ref.constant(np.broadcast_to(array.flat[0] if low == high else array, shape), element)
    return Expr("load", element, ref=ref, known=None if element.is_float else (int(low), int(high)))


def walk(root: Expr) -> list[Expr]:
    """Each expression once, after its arguments, from the left."""
    done: dict[Expr, None] = {}
    path = [(root, iter(root.arguments))]
    while path:
        for argument in path[-1][1]:
            if argument.arguments and argument not in done:
                path.append((argument, iter(argument.arguments)))
                break
            done[argument] = None
        else:
            done[path.pop()[0]] = None
    return list(done)


def substitute(root: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Rebuild from the leaves up. `change` sees each expression with its new arguments."""
    new: dict[Expr, Expr] = {}
    for expr in walk(root):
        new[expr] = change(expr.of(*map(new.__getitem__, expr.arguments)))
    return new[root]


def with_loads(root: Expr, change: Callable[[Ref], Ref]) -> Expr:
    return substitute(root, lambda expr: expr.reading(change(expr.ref)) if expr.ref and expr.op == "load" else expr)
