"""Reading the frame, and finding tensors from it."""

from typing import NamedTuple, TypeAlias

from mlir import ir

from tosajit.dialects.attributes import element_type
from tosajit.dialects.elements import I8, I32, I64
from tosajit.dialects.frame import Slot
from tosajit.dialects.kernel import KernelGraph, Ref, Space
from tosajit.dialects.kernel.blocks import blocks_of
from tosajit.dialects.vector import compare, effect, pure, scalar

Count: TypeAlias = int | ir.Value
"""A value is an i64."""

_SLOTS = {
    Space.INPUT: Slot.INPUTS,
    Space.OUTPUT: Slot.OUTPUTS,
    Space.STATE: Slot.STATE,
    Space.WEIGHTS: Slot.WEIGHTS,
    Space.ARENA: Slot.ARENA,
}
_LARGEST_STATED = 1 << 28  # a `getelementptr` holds a small index itself
_OPERAND = -(1 << 31)  # or this mark


def advance(pointer: ir.Value, count: Count, element: ir.Type | None = None) -> ir.Value:
    """By default in bytes."""
    if isinstance(count, int) and not count:
        return pointer
    operands, stated = [pointer], count
    if not isinstance(count, int):
        operands, stated = [pointer, count], _OPERAND
    elif count >= _LARGEST_STATED:
        operands, stated = [pointer, scalar(count, I64)], _OPERAND
    indices = ir.DenseI32ArrayAttr.get([stated])
    kind = element or element_type(I8)
    return pure("llvm.getelementptr", operands, pointer.type, rawConstantIndices=indices, elem_type=kind)


def slot_of(frame: ir.Value, slot: Slot) -> ir.Value:
    return advance(frame, slot.value, frame.type)


def pointer_at(pointers: ir.Value, position: Count) -> ir.Value:
    return pure("llvm.load", [advance(pointers, position, pointers.type)], pointers.type)


def is_healthy(frame: ir.Value) -> ir.Value:
    return compare("eq", status_of(frame), scalar(0, I32))


def status_of(frame: ir.Value) -> ir.Value:
    return effect("llvm.load", [slot_of(frame, Slot.STATUS)], [element_type(I32)], volatile_=ir.UnitAttr.get()).result


class Place(NamedTuple):
    """Of the first element that a view touches."""

    slot: Slot
    position: Count | None
    """If the slot holds an array of pointers, which of them."""
    offset: Count

    def address(self, frame: ir.Value) -> ir.Value:
        start = pointer_at(frame, self.slot.value)
        return advance(start if self.position is None else pointer_at(start, self.position), self.offset)


class Layout:
    """Where the tensors of a planned graph lie."""

    def __init__(self, graph: KernelGraph) -> None:
        self.blocks = blocks_of(graph)
        self._listed = {buffer: (i, 0) for side in (graph.inputs, graph.outputs) for i, buffer in enumerate(side)}
        for i, block in enumerate(self.blocks):
            self._listed |= {buffer: (i, offset) for buffer, offset in block.offsets.items()}

    def place(self, ref: Ref) -> Place:
        position, offset = self._listed.get(ref.buffer, (None, ref.buffer.offset or 0))
        return Place(_SLOTS[ref.buffer.space], position, offset + ref.view.extent[0] * ref.element.bytes)
