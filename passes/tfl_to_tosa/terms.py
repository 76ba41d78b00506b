"""Seeing through the nodes that compute a short vector of integers, to learn how its elements relate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlir import ir

from tosajit.dialects import tfl

from .operands import Operand

_LONGEST = 64  # elements of a vector
_MOST_OPERANDS = 8
_DEEPEST = 5  # nodes between a variable and its use

Known = Callable[[ir.Value], Operand | None]
"""What a value has become, if it has been lowered."""


@dataclass(frozen=True)
class Term:
    """An integer: an element of what some node computes, if there is one, plus a constant."""

    variable: tuple[ir.Value, int] | None
    offset: int = 0

    def __sub__(self, other: "Term") -> int | None:
        """None if the difference depends on data."""
        return self.offset - other.offset if self.variable == other.variable else None


def producer(value: ir.Value) -> ir.Operation | None:
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def terms(value: ir.Value, known: Known = lambda _: None, depth: int = _DEEPEST) -> list[Term]:
    """A value's elements. One that is neither seen through nor known is taken for a scalar."""
    op = producer(value)
    operand = known(value)
    values = tfl.value_of(op) if op and op.name == "tfl.const" else operand.data if operand else None
    if values is not None and values.dtype.kind == "i" and values.size <= _LONGEST:
        return [Term(None, number) for number in values.ravel().tolist()]
    opaque = [Term((value, i)) for i in range(min(operand.size, _LONGEST + 1) if operand else 1)]
    if op is None or not depth or not 0 < len(op.operands) <= _MOST_OPERANDS or not _holds_indices(op.operands[0]):
        return opaque
    found = _through(op, lambda x: terms(x, known, depth - 1))
    fits = 0 < len(found) <= _LONGEST and (not operand or len(found) == operand.size)
    return found if fits else opaque


def _holds_indices(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and str(value.type.element_type) in ("i32", "i64")


def _through(op: ir.Operation, terms_of: Callable[[ir.Value], list[Term]]) -> list[Term]:
    """Empty for a node that is not seen through."""
    if op.name in ("tfl.reshape", "tfl.expand_dims", "tfl.squeeze", "tfl.cast"):
        return terms_of(op.operands[0])
    if op.name in ("tfl.concatenation", "tfl.pack") and op.results[0].type.rank <= 1:
        return [term for operand in op.operands for term in terms_of(operand)]
    if op.name not in ("tfl.add", "tfl.sub") or len(op.operands) != 2:
        return []
    first, second = map(terms_of, op.operands)
    pairs = zip(first * len(second) if len(first) == 1 else first, second * len(first), strict=False)
    results = [(_sum if op.name == "tfl.add" else _difference)(a, b) for a, b in pairs]
    return [] if None in results else list(filter(None, results))


def _sum(a: Term, b: Term) -> Term | None:
    if a.variable is not None and b.variable is not None:
        return None
    return replace(b if a.variable is None else a, offset=a.offset + b.offset)


def _difference(a: Term, b: Term) -> Term | None:
    if b.variable is None:
        return replace(a, offset=a.offset - b.offset)
    return None if (distance := a - b) is None else Term(None, distance)
