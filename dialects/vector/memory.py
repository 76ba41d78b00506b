"""Loads and stores."""

from __future__ import annotations

from dataclasses import dataclass, field

from mlir import ir

from ..attributes import element_type
from ..elements import I32, Element
from .indices import Index
from .values import effect, pure, vector_type
from .vectors import Vec


@dataclass(slots=True)
class Memory:
    """A flat memref, from some element on."""

    value: ir.Value
    element: Element
    start: Index = field(default_factory=Index)
    constant: bool = False
    """Whether nothing writes it while the function runs, so that a load can be reused."""

    def __add__(self, elements: Index | int) -> Memory:
        return Memory(self.value, self.element, self.start + elements, self.constant)

    def anchored(self) -> Memory:
        """The same place with its address in a register of its own, so that a loop adds only its own index to it."""
        if not self.start.terms:
            return self
        unknown = ir.ShapedType.get_dynamic_size()
        shape, kind = tuple(self.value.type.shape), self.value.type.element_type
        moved = pure(
            "memref.reinterpret_cast",
            [self.value, (self.start - self.start.constant).value],
            ir.MemRefType.get(shape, kind, ir.StridedLayoutAttr.get(unknown, [1])),
            static_offsets=(unknown,),
            static_sizes=shape,
            static_strides=(1,),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1, 0, 0]),
        )
        return Memory(moved, self.element, Index.of(self.start.constant), self.constant)

    def if_else(self, condition: ir.Value, other: Memory) -> Memory:
        """Of two places that hold bytes, this one if the condition holds."""
        kind = max(self.value.type, other.value.type, key=lambda kind: kind.shape)
        choices = [pure("memref.view", [place.value, place.start.value], kind) for place in (self, other)]
        return Memory(pure("arith.select", [condition, *choices], kind), self.element, Index(), self.constant)

    def load(self, lanes: int = 1) -> Vec:
        operands = [self.value, self.start.value]
        kind = vector_type(self.element, lanes)
        value = pure("vector.load", operands, kind) if self.constant else effect("vector.load", operands, [kind]).result
        return Vec(value, self.element, lanes)

    def read(self, lanes: int) -> Vec:
        """A load that may be reused: the caller knows that nothing writes here in the rest of the region."""
        kind = vector_type(self.element, lanes)
        return Vec(pure("vector.load", [self.value, self.start.value], kind, lift=False), self.element, lanes)

    def store(self, vector: Vec) -> None:
        effect("vector.store", [vector.value, self.value, self.start.value])

    def prefetch(self) -> None:
        hint = ir.IntegerAttr.get(element_type(I32), 2)
        effect("memref.prefetch", [self.value, self.start.value], isWrite=False, localityHint=hint, isDataCache=True)
