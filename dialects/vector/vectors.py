"""Typed vector values with operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from ..attributes import element_type, to_attribute
from ..elements import I1, Element
from ..modules import create
from .indices import INTEGER_PREDICATES, Index
from .values import once, pure, scalar, vector_type

_FLOAT_PREDICATES = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 13}


@dataclass(slots=True, eq=False)
class Vec:
    """A one-dimensional vector. Operators work lane by lane, treat integers as signed and take Python numbers."""

    value: ir.Value
    element: Element
    lanes: int
    uniform: float | None = None
    """The value of every lane, if it is a constant."""

    @property
    def is_float(self) -> bool:
        return self.element.is_float

    @property
    def bits(self) -> int:
        return self.element.bits

    def like(self, other: Vec | float) -> Vec:
        return other if isinstance(other, Vec) else splat(other, self.element, self.lanes)

    def apply(self, name: str, *others: Vec | float, element: Element | None = None, **attributes: Any) -> Vec:
        """Any op whose result has as many lanes."""
        element = element or self.element
        operands = [self.value]
        for other in others:
            operands.append(self.like(other).value)
        return Vec(pure(name, operands, vector_type(element, self.lanes), **attributes), element, self.lanes)

    def _arithmetic(self, name: str, other: Vec | float) -> Vec:
        return self.apply(f"arith.{name}{self.element[0]}", other)

    def __add__(self, other: Vec | float) -> Vec:
        other = self.like(other)
        return self if other.uniform == 0 and not self.is_float else self._arithmetic("add", other)

    def __sub__(self, other: Vec | float) -> Vec:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Vec:
        return self.like(other) - self

    def __mul__(self, other: Vec | float) -> Vec:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Vec | float) -> Vec:
        return self.apply("arith.divf", other)

    def __rtruediv__(self, other: float) -> Vec:
        return self.like(other) / self

    def __neg__(self) -> Vec:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Vec:
        return self.apply(f"math.abs{self.element[0]}")

    def __and__(self, other: Vec | int) -> Vec:
        return self.apply("arith.andi", other)

    def __or__(self, other: Vec | int) -> Vec:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Vec | int) -> Vec:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Vec:
        return self ^ -1

    def __lshift__(self, other: Vec | int) -> Vec:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: Vec | int) -> Vec:
        return self.apply("arith.shrsi", other)

    def shift_in_zeros(self, other: Vec | int) -> Vec:
        return self.apply("arith.shrui", other)

    def compare(self, predicate: str, other: Vec | float) -> Vec:
        predicates = _FLOAT_PREDICATES if self.is_float else INTEGER_PREDICATES
        return self.apply(f"arith.cmp{self.element[0]}", other, element=I1, predicate=predicates[predicate])

    def __lt__(self, other: Vec | float) -> Vec:
        return self.compare("lt", other)

    def __gt__(self, other: Vec | float) -> Vec:
        return self.compare("gt", other)

    def __ge__(self, other: Vec | float) -> Vec:
        return self.compare("ge", other)

    __radd__, __rmul__ = __add__, __mul__

    def fma(self, factor: Vec | float, addend: Vec | float) -> Vec:
        return self.apply("vector.fma", factor, addend) if self.is_float else self * factor + addend

    def at_least(self, bound: Vec | float) -> Vec:
        """A NaN stays."""
        return select(self < bound, bound, self) if self.is_float else self.apply("arith.maxsi", bound)

    def at_most(self, bound: Vec | float) -> Vec:
        return select(self > bound, bound, self) if self.is_float else self.apply("arith.minsi", bound)

    def to(self, element: Element, *, unsigned: bool = False) -> Vec:
        """C's conversion."""
        if element == self.element:
            return self
        wider = element.bits > self.bits
        sign = "u" if unsigned or self.element is I1 else "s"
        name = {
            "ii": f"ext{sign}i" if wider else "trunci",
            "ff": "extf" if wider else "truncf",
            "if": f"{sign}itofp",
            "fi": "fptosi",
        }[self.element[0] + element[0]]
        return self.apply(f"arith.{name}", element=element)

    def bitcast(self, element: Element) -> Vec:
        lanes = self.lanes * self.bits // element.bits
        if element == self.element:
            return self
        return Vec(pure("vector.bitcast", [self.value], vector_type(element, lanes)), element, lanes)

    def shuffle(self, mask: Sequence[int], other: Vec | None = None) -> Vec:
        """The lanes of `other` count on from this vector's."""
        mask = tuple(mask)
        if mask == tuple(range(self.lanes)):
            return self
        value = self.value
        operands = [value, other.value if other else value]
        return Vec(
            pure("vector.shuffle", operands, vector_type(self.element, len(mask)), mask=mask), self.element, len(mask)
        )

    def slice(self, start: int, lanes: int) -> Vec:
        if lanes == self.lanes:
            return self
        if self.uniform is not None:
            return splat(self.uniform, self.element, lanes)
        return self.shuffle(range(start, start + lanes))

    def split(self, lanes: int) -> list[Vec]:
        return [self.slice(start, min(lanes, self.lanes - start)) for start in range(0, self.lanes, lanes)]

    def repeat(self, lanes: int) -> Vec:
        """These lanes over and over."""
        return self.shuffle([lane % self.lanes for lane in range(lanes)])

    def across(self, combine: Callable[[Vec, Vec], Vec]) -> Vec:
        """In each lane, all the lanes combined. Their number is a power of two."""
        total = self
        for bit in reversed(range(self.lanes.bit_length() - 1)):
            total = combine(total, total.shuffle([lane ^ 1 << bit for lane in range(self.lanes)]))
        return total

    def lane(self, position: int = 0) -> ir.Value:
        where = ir.DenseI64ArrayAttr.get([position])
        return pure("vector.extract", [self.value], element_type(self.element), static_position=where)

    def index(self, position: int = 0) -> Index:
        return Index.of(pure("arith.index_cast", [self.lane(position)], scalar(0).type))

    def any(self) -> ir.Value:
        return pure("vector.reduction", [self.value], element_type(I1), kind=ir.Attribute.parse("#vector.kind<or>"))


def constant(values: Sequence[float] | np.ndarray, element: Element) -> Vec:
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(element.dtype)

    def make() -> ir.Value:
        kind = ir.VectorType.get([array.size], element_type(element))
        if element is I1:
            attribute = ir.DenseElementsAttr.get_splat(kind, to_attribute(bool(array[0])))
        else:
            attribute = ir.DenseElementsAttr.get(array, type=kind)
        return create("arith.constant", (), [kind], value=attribute).result

    return Vec(once((element, array.tobytes()), make), element, array.size)


def splat(value: float, element: Element, lanes: int) -> Vec:
    def make() -> Vec:
        return Vec(constant([value] * lanes, element).value, element, lanes, value)

    return once(("splat", repr(value), element, lanes), make)


def broadcast(index: Index, element: Element, lanes: int) -> Vec:
    value = pure("arith.index_cast", [index.value], element_type(element))
    return Vec(pure("vector.broadcast", [value], vector_type(element, lanes)), element, lanes)


def select(condition: Vec, a: Vec | float, b: Vec | float) -> Vec:
    """At least one of `a` and `b` is a vector."""
    model = a if isinstance(a, Vec) else b
    assert isinstance(model, Vec)
    return condition.apply("arith.select", model.like(a), model.like(b), element=model.element)


class _Joined(Vec):
    """Vectors side by side. Most are only cut apart again, so the ops that join them wait until they are needed."""

    def __init__(self, parts: Sequence[Vec]) -> None:
        self.element = parts[0].element
        self.lanes = sum(part.lanes for part in parts)
        self.uniform = None
        self._parts = tuple(parts)

    @property
    def value(self) -> ir.Value:
        half = 1 << (len(self._parts) - 1).bit_length() - 1
        a, b = concat(self._parts[:half]), concat(self._parts[half:])
        lanes = max(a.lanes, b.lanes)  # LLVM shuffles only vectors of one length
        return a.repeat(lanes).shuffle([*range(a.lanes), *range(lanes, lanes + b.lanes)], b.repeat(lanes)).value

    def slice(self, start: int, lanes: int) -> Vec:
        first = 0
        for part in self._parts:
            if first <= start and start + lanes <= first + part.lanes:
                return part.slice(start - first, lanes)
            first += part.lanes
        return super().slice(start, lanes)


def concat(parts: Sequence[Vec]) -> Vec:
    return parts[0] if len(parts) == 1 else _Joined(parts)


def interleave(parts: Sequence[Vec]) -> Vec:
    """The first lane of each part, then the second of each, and so on."""
    if len(parts) > 2 and len(parts) % 2 == 0:  # as a tree of two-way shuffles, which are single instructions
        parts = [interleave(parts[0::2]), interleave(parts[1::2])]
    lanes = parts[0].lanes
    return concat(parts).shuffle([part * lanes + lane for lane in range(lanes) for part in range(len(parts))])
