"""A thin builder of loops and typed vector values over `scf`, `vector`, `arith` and `memref`.

Within `function_body`, an op without side effects is made once: asking again in the same or an inner region gives
the same value. It is also lifted out of the loops that do not change its operands, though never out of a branch.
Generators can therefore ask for what they need where they need it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from mlir import ir

from .attributes import NUMPY_TYPES, element_type, to_attribute, to_attributes
from .modules import create

T = TypeVar("T")


@dataclass
class _Region:
    owner: ir.Operation | None
    is_loop: bool
    known: list[Hashable] = field(default_factory=list)


@dataclass
class _Function:
    entry: ir.Block
    regions: list[_Region] = field(default_factory=lambda: [_Region(None, False)])
    """Those that enclose the insertion point, outermost first."""
    known: dict[Hashable, Any] = field(default_factory=dict)
    depths: dict[ir.Value, int] = field(default_factory=dict)
    """The region in which each value is defined. Arguments and constants are absent."""


_function: ContextVar[_Function] = ContextVar("function")


@contextmanager
def function_body(entry: ir.Block) -> Iterator[None]:
    token = _function.set(_Function(entry))
    try:
        with ir.InsertionPoint(entry):
            yield
    finally:
        _function.reset(token)


@contextmanager
def _inside(op: ir.Operation, block: ir.Block, *, is_loop: bool = False) -> Iterator[None]:
    function = _function.get()
    function.depths.update(dict.fromkeys(block.arguments, len(function.regions)))
    function.regions.append(_Region(op, is_loop))
    with ir.InsertionPoint(block):
        yield
    for key in function.regions.pop().known:
        del function.known[key]


def _once(key: Hashable, make: Callable[[], T]) -> T:
    """Something that the whole function can use."""
    function = _function.get()
    if key not in function.known:
        with ir.InsertionPoint.at_block_begin(function.entry):
            function.known[key] = make()
    return function.known[key]


def effect(name: str, operands: Sequence[ir.Value], results: Sequence[ir.Type] = (), /, **attributes: Any) -> ir.OpView:
    """An op that stays where it is asked for."""
    return _defined(ir.Operation.create(name, results, operands, to_attributes(attributes)))


def _defined(op: ir.OpView) -> ir.OpView:
    function = _function.get()
    function.depths.update(dict.fromkeys(op.results, len(function.regions) - 1))
    return op


def pure(
    name: str, operands: Sequence[ir.Value], result: ir.Type, /, *, lift: bool = True, **attributes: Any
) -> ir.Value:
    """An op without side effects."""
    function, key = _function.get(), (name, *operands, result, *attributes.values())
    if (value := function.known.get(key)) is not None:
        return value
    regions, needed = function.regions, max((function.depths.get(operand, 0) for operand in operands), default=0)
    depth, before = len(regions) - 1, None
    while lift and depth > needed and regions[depth].is_loop:
        depth, before = depth - 1, ir.InsertionPoint(regions[depth].owner)
    value = ir.Operation.create(name, [result], operands, to_attributes(attributes), ip=before).result
    function.known[key], function.depths[value] = value, depth
    regions[depth].known.append(key)
    return value


def vector_type(element: str, lanes: int) -> ir.Type:
    return _once((element, lanes), lambda: ir.VectorType.get([lanes], element_type(element)))


def scalar(value: int, element: str = "index") -> ir.Value:
    def make() -> ir.Value:
        kind = ir.IndexType.get() if element == "index" else element_type(element)
        return create("arith.constant", (), [kind], value=ir.IntegerAttr.get(kind, value)).result

    return _once(("scalar", value, element), make)


# Indices


@dataclass(frozen=True)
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
        index, total = scalar(0).type, None
        for value, factor in self.terms:
            term = value if factor == 1 else pure("arith.muli", [value, scalar(factor)], index)
            total = term if total is None else pure("arith.addi", [total, term], index)
        if total is None:
            return scalar(self.constant)
        return pure("arith.addi", [total, scalar(self.constant)], index) if self.constant else total

    def __add__(self, other: Index | int) -> Index:
        other, terms = Index.of(other), dict(self.terms)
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
        narrow = pure("arith.index_castui", [self.value], element_type("i32"))  # a 32-bit CPU has nothing wider
        quotient = pure("arith.divui", [narrow, scalar(divisor, "i32")], narrow.type)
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


_INTEGER_PREDICATES = {"eq": 0, "ne": 1, "lt": 2, "le": 3, "gt": 4, "ge": 5, "ult": 6}
_FLOAT_PREDICATES = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 13}


def compare(predicate: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Of two scalar integers."""
    return pure("arith.cmpi", [a, b], element_type("i1"), predicate=_INTEGER_PREDICATES[predicate])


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


# Vectors


@dataclass(frozen=True, eq=False)
class Vec:
    """A one-dimensional vector. Operators work lane by lane, treat integers as signed and take Python numbers."""

    value: ir.Value
    element: str
    lanes: int
    uniform: float | None = None
    """The value of every lane, if it is a constant."""
    parts: tuple[Vec, ...] = ()
    """What it was concatenated from."""

    @property
    def is_float(self) -> bool:
        return self.element[0] == "f"

    @property
    def bits(self) -> int:
        return int(self.element[1:])

    def like(self, other: Vec | float) -> Vec:
        return other if isinstance(other, Vec) else splat(other, self.element, self.lanes)

    def apply(self, name: str, *others: Vec | float, element: str | None = None, **attributes: Any) -> Vec:
        """Any op whose result has as many lanes."""
        element, operands = element or self.element, [self.value, *(self.like(other).value for other in others)]
        return Vec(pure(name, operands, vector_type(element, self.lanes), **attributes), element, self.lanes)

    def _arithmetic(self, name: str, other: Vec | float) -> Vec:
        return self.apply(f"arith.{name}{self.element[0]}", other)

    def __add__(self, other: Vec | float) -> Vec:
        return self if not self.is_float and self.like(other).uniform == 0 else self._arithmetic("add", other)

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
        predicates = _FLOAT_PREDICATES if self.is_float else _INTEGER_PREDICATES
        return self.apply(f"arith.cmp{self.element[0]}", other, element="i1", predicate=predicates[predicate])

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

    def to(self, element: str, *, unsigned: bool = False) -> Vec:
        """C's conversion."""
        if element == self.element:
            return self
        wider, sign = int(element[1:]) > self.bits, "u" if unsigned or self.element == "i1" else "s"
        name = {
            "ii": f"ext{sign}i" if wider else "trunci",
            "ff": "extf" if wider else "truncf",
            "if": f"{sign}itofp",
            "fi": "fptosi",
        }[self.element[0] + element[0]]
        return self.apply(f"arith.{name}", element=element)

    def bitcast(self, element: str) -> Vec:
        lanes = self.lanes * self.bits // int(element[1:])
        if element == self.element:
            return self
        return Vec(pure("vector.bitcast", [self.value], vector_type(element, lanes)), element, lanes)

    def shuffle(self, mask: Sequence[int], other: Vec | None = None) -> Vec:
        """The lanes of `other` count on from this vector's."""
        mask = tuple(mask)
        if mask == tuple(range(self.lanes)):
            return self
        operands = [self.value, (other or self).value]
        return Vec(
            pure("vector.shuffle", operands, vector_type(self.element, len(mask)), mask=mask), self.element, len(mask)
        )

    def slice(self, start: int, lanes: int) -> Vec:
        if lanes == self.lanes:
            return self
        if self.uniform is not None:
            return splat(self.uniform, self.element, lanes)
        first = 0
        for part in self.parts:
            if first <= start and start + lanes <= first + part.lanes:
                return part.slice(start - first, lanes)
            first += part.lanes
        return self.shuffle(range(start, start + lanes))

    def split(self, lanes: int) -> list[Vec]:
        return [self.slice(start, min(lanes, self.lanes - start)) for start in range(0, self.lanes, lanes)]

    def repeat(self, lanes: int) -> Vec:
        """These lanes over and over."""
        return self.shuffle([lane % self.lanes for lane in range(lanes)])

    def lane(self, position: int = 0) -> ir.Value:
        where = ir.DenseI64ArrayAttr.get([position])
        return pure("vector.extract", [self.value], element_type(self.element), static_position=where)

    def index(self, position: int = 0) -> Index:
        return Index.of(pure("arith.index_cast", [self.lane(position)], scalar(0).type))

    def any(self) -> ir.Value:
        return pure("vector.reduction", [self.value], element_type("i1"), kind=ir.Attribute.parse("#vector.kind<or>"))


def constant(values: Sequence[float] | np.ndarray, element: str) -> Vec:
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(NUMPY_TYPES[element])

    def make() -> ir.Value:
        kind = ir.VectorType.get([array.size], element_type(element))
        if element == "i1":
            attribute = ir.DenseElementsAttr.get_splat(kind, to_attribute(bool(array[0])))
        else:
            attribute = ir.DenseElementsAttr.get(array, type=kind)
        return create("arith.constant", (), [kind], value=attribute).result

    return Vec(_once((element, array.tobytes()), make), element, array.size)


def splat(value: float, element: str, lanes: int) -> Vec:
    def make() -> Vec:
        return Vec(constant([value] * lanes, element).value, element, lanes, value)

    return _once(("splat", repr(value), element, lanes), make)


def broadcast(index: Index, element: str, lanes: int) -> Vec:
    value = pure("arith.index_cast", [index.value], element_type(element))
    return Vec(pure("vector.broadcast", [value], vector_type(element, lanes)), element, lanes)


def select(condition: Vec, a: Vec | float, b: Vec | float) -> Vec:
    """At least one of `a` and `b` is a vector."""
    model = a if isinstance(a, Vec) else b
    assert isinstance(model, Vec)
    return condition.apply("arith.select", model.like(a), model.like(b), element=model.element)


def concat(parts: Sequence[Vec]) -> Vec:
    if len(parts) == 1:
        return parts[0]
    half = 1 << (len(parts) - 1).bit_length() - 1
    a, b = concat(parts[:half]), concat(parts[half:])
    lanes = max(a.lanes, b.lanes)  # LLVM shuffles only vectors of one length
    joined = a.repeat(lanes).shuffle([*range(a.lanes), *range(lanes, lanes + b.lanes)], b.repeat(lanes))
    return Vec(joined.value, a.element, joined.lanes, parts=tuple(parts))


def interleave(parts: Sequence[Vec]) -> Vec:
    """The first lane of each part, then the second of each, and so on."""
    if len(parts) > 2 and len(parts) % 2 == 0:  # as a tree of two-way steps, which are single instructions
        parts = [interleave(parts[0::2]), interleave(parts[1::2])]
    lanes = parts[0].lanes
    return concat(parts).shuffle([part * lanes + lane for lane in range(lanes) for part in range(len(parts))])


# Memory


@dataclass(frozen=True)
class Memory:
    """A flat memref, from some element on."""

    value: ir.Value
    element: str
    start: Index = field(default_factory=Index)
    constant: bool = False
    """Whether nothing writes it while the function runs, so that a load can be reused."""

    def __add__(self, elements: Index | int) -> Memory:
        return Memory(self.value, self.element, self.start + elements, self.constant)

    def anchored(self) -> Memory:
        """The same place with its address in a register of its own, so that a loop adds only its own index to it."""
        if not self.start.terms:
            return self
        unknown, numbers = ir.ShapedType.get_dynamic_size(), ir.DenseI32ArrayAttr.get([1, 1, 0, 0])
        shape, kind = tuple(self.value.type.shape), self.value.type.element_type
        moved = pure(
            "memref.reinterpret_cast",
            [self.value, (self.start - self.start.constant).value],
            ir.MemRefType.get(shape, kind, ir.StridedLayoutAttr.get(unknown, [1])),
            static_offsets=(unknown,),
            static_sizes=shape,
            static_strides=(1,),
            operandSegmentSizes=numbers,
        )
        return Memory(moved, self.element, Index.of(self.start.constant), self.constant)

    def load(self, lanes: int = 1) -> Vec:
        operands, kind = [self.value, self.start.value], vector_type(self.element, lanes)
        value = pure("vector.load", operands, kind) if self.constant else effect("vector.load", operands, [kind]).result
        return Vec(value, self.element, lanes)

    def read(self, lanes: int) -> Vec:
        """A load that may be reused: the caller knows that nothing writes here in the rest of the region."""
        kind = vector_type(self.element, lanes)
        return Vec(pure("vector.load", [self.value, self.start.value], kind, lift=False), self.element, lanes)

    def store(self, vector: Vec) -> None:
        effect("vector.store", [vector.value, self.value, self.start.value])

    def prefetch(self) -> None:
        hint = ir.IntegerAttr.get(element_type("i32"), 2)
        effect("memref.prefetch", [self.value, self.start.value], isWrite=False, localityHint=hint, isDataCache=True)


# Control flow


@contextmanager
def loop(start: Index | int, stop: Index | int | None = None) -> Iterator[Index]:
    """Like `range`. A loop of one turn is no loop."""
    first, end = (Index(), Index.of(start)) if stop is None else (Index.of(start), Index.of(stop))
    if end - first == Index.of(1):
        yield first
        return
    op = ir.Operation.create("scf.for", (), [first.value, end.value, scalar(1)], regions=1)
    block = op.regions[0].blocks.append(scalar(0).type)
    with _inside(op, block, is_loop=True):
        yield Index.of(block.arguments[0])
        effect("scf.yield", ())


def fold(
    start: Index | int,
    stop: Index | int,
    initial: Sequence[Vec],
    step: Callable[[Index, list[Vec]], Sequence[Vec]],
    unroll: int = 1,
) -> list[Vec]:
    """A loop that carries vectors. With a known count of at most `unroll` turns it is written out."""
    first, end, values = Index.of(start), Index.of(stop), list(initial)
    if not (end - first).terms and (end - first).constant <= unroll:
        for turn in range((end - first).constant):
            values = list(step(first + turn, values))
        return values

    def typed(results: Sequence[ir.Value]) -> list[Vec]:
        return [Vec(value, like.element, like.lanes) for value, like in zip(results, initial, strict=True)]

    types = [vector.value.type for vector in values]
    op = ir.Operation.create(
        "scf.for", types, [first.value, end.value, scalar(1), *(v.value for v in values)], regions=1
    )
    block = op.regions[0].blocks.append(scalar(0).type, *types)
    with _inside(op, block, is_loop=True):
        turn_index, *carried = block.arguments
        effect("scf.yield", [vector.value for vector in step(Index.of(turn_index), typed(carried))])
    return typed(_defined(op).results)


def branch(condition: ir.Value, then: Callable[[], object], otherwise: Callable[[], object] | None = None) -> None:
    op = ir.Operation.create("scf.if", (), [condition], regions=2)
    for place, build in zip(op.regions, (then, otherwise), strict=True):
        if build:
            with _inside(op, place.blocks.append()):
                build()
                effect("scf.yield", ())


def repeat_while(condition: Callable[[], ir.Value], step: Callable[[], object]) -> None:
    op = ir.Operation.create("scf.while", (), (), regions=2)
    with _inside(op, op.regions[0].blocks.append()):
        effect("scf.condition", [condition()])
    with _inside(op, op.regions[1].blocks.append()):
        step()
        effect("scf.yield", ())
