"""Index arithmetic that folds what is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from ..attributes import element_type
from ..elements import I1, I32
from .values import pure, scalar


@dataclass(slots=True)
class Index:
    """A sum of values times integers, plus an integer. The integer is added last, where it becomes a displacement."""

    terms: tuple[tuple[ir.Value, int], ...] = ()
    constant: int = 0

    @staticmethod
    def of(value: Index | int | ir.Value) -> Index:
        if isinstance(value, Index):
            return value
        return Index((), value) if isinstance(value, int) else Index(((value, 1),))

    @property
    def value(self) -> ir.Value:
        index = scalar(0).type
        total = None
        for value, factor in self.terms:
            term = value if factor == 1 else pure("arith.muli", [value, scalar(factor)], index)
            total = term if total is None else pure("arith.addi", [total, term], index)
        if total is None:
            return scalar(self.constant)
        return pure("arith.addi", [total, scalar(self.constant)], index) if self.constant else total

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        if not (self.terms and other.terms):
            return Index(self.terms or other.terms, self.constant + other.constant)
        terms = dict(self.terms)
        for value, factor in other.terms:
            terms[value] = terms.get(value, 0) + factor
        return Index(tuple(term for term in terms.items() if term[1]), self.constant + other.constant)

    def __mul__(self, factor: int) -> Index:
        return Index(tuple((value, f * factor) for value, f in self.terms if factor), self.constant * factor)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> Index:
        """For an index that is not negative."""
        if all(factor % divisor == 0 for _, factor in self.terms):
            return Index(tuple((value, factor // divisor) for value, factor in self.terms), self.constant // divisor)
        narrow = pure("arith.index_castui", [self.value], element_type(I32))  # a 32-bit CPU has nothing wider
        quotient = pure("arith.divui", [narrow, scalar(divisor, I32)], narrow.type)
        return Index.of(pure("arith.index_castui", [quotient], scalar(0).type))

    def __mod__(self, divisor: int) -> Index:
        return self - self // divisor * divisor

    def at_most(self, other: Index | int) -> Index:
        difference = self - other
        return self._apply("arith.minsi", other) if difference.terms else self - max(difference.constant, 0)

    def at_least(self, other: Index | int) -> Index:
        difference = self - other
        return self._apply("arith.maxsi", other) if difference.terms else self - min(difference.constant, 0)

    def equals(self, other: Index | int) -> ir.Value:
        return compare("eq", self.value, Index.of(other).value)

    def within(self, size: int) -> ir.Value:
        return compare("ult", self.value, scalar(size))

    def _apply(self, name: str, other: Index | int) -> Index:
        return Index.of(pure(name, [self.value, Index.of(other).value], scalar(0).type))

    __radd__, __rmul__ = __add__, __mul__


INTEGER_PREDICATES = {"eq": 0, "ne": 1, "lt": 2, "le": 3, "gt": 4, "ge": 5, "ult": 6}


def compare(predicate: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Of two scalar integers."""
    return pure("arith.cmpi", [a, b], element_type(I1), predicate=INTEGER_PREDICATES[predicate])


def either(a: ir.Value, b: ir.Value) -> ir.Value:
    return pure("arith.ori", [a, b], a.type)


def unravel(index: Index, sizes: Sequence[int]) -> list[Index]:
    """The coordinates of a position in row-major order."""
    found = []
    for axis, size in enumerate(sizes):
        inner = math.prod(sizes[axis + 1 :])
        found.append(index // inner if size > 1 else Index())
        index -= found[-1] * inner
    return found
