"""The small functions through which steps call kernels. Each finds the addresses of its kernel's tensors.

A wrapper takes a pointer, the thread's number, and the bounds of its tasks as `Code` has them. The pool calls it too.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, to_attribute
from tosajit.dialects.elements import I32, I64, Element
from tosajit.dialects.frame import Slot, Step
from tosajit.dialects.kernel.writing import buffer_type
from tosajit.dialects.modules import body, create, create_function
from tosajit.dialects.target import Target
from tosajit.dialects.vector import effect, once, pure, scalar

from .addresses import Place, advance, is_healthy, pointer_at, slot_of

_TABLE = "tosajit_steps"


@dataclass(frozen=True)
class Callee:
    """How to call a distinct kernel's function. After its operands come its scratch buffers."""

    name: str
    buffer_types: Sequence[ir.Type]
    operands: int
    tasks: int = 1
    faults: Sequence[str] = ()
    ranged: bool = True
    """Whether its buffers come after the three bounds of its tasks, the status and the fault code."""
    is_declared: bool = False
    """Whether it is compiled apart. Its declaration then takes pointers, which are less work than memrefs."""

    def scratch_sizes(self, target: Target) -> list[int]:
        types = self.buffer_types[self.operands :]
        return [target.aligned(math.prod(t.shape) * Element(str(t.element_type)).bytes) for t in types]


@dataclass(frozen=True)
class Call:
    step: Step
    number: int
    """The step's, counted from 1."""
    callee: Callee
    places: list[Place]


@dataclass
class Wrappers:
    """One for each step, which bears its layers' names. Its pointer is the frame."""

    module: ir.Module
    target: Target
    arena_bytes: int
    scratch_bytes: int

    def start(self, frame: ir.Value) -> ir.Value:
        """Before the first step: the pointer that they all take."""
        return frame

    def prepare(self, call: Call, pointer: ir.Value) -> ir.Operation:
        """Before each step: the one to call."""
        function = self._function(call.step.name)
        with vector.function_body(body(function)):
            self._fill(function, call, body(function).arguments[0], call.places, scalar(call.number, I32))
        return function

    def finish(self) -> None:
        """After the last step."""

    def _function(self, name: str) -> ir.Operation:
        with ir.InsertionPoint(self.module.body):
            function = create_function(name, [ir.Type.parse("!llvm.ptr"), *[ir.IndexType.get()] * 4])
        internal(function)
        return function

    def _fill(self, function: ir.Operation, call: Call, frame: ir.Value, places: list[Place], number: ir.Value) -> None:
        _, thread, *bounds = body(function).arguments
        pointers = [place.address(frame) for place in places]
        if call.step.callback:
            _call_back(frame, pointers, number)
        else:
            pointers += self._scratch(frame, call.callee, thread)
            call_function(call.callee.name, self._arguments(frame, call.callee, pointers, bounds, number))
        effect("func.return", ())

    def _scratch(self, frame: ir.Value, callee: Callee, thread: ir.Value) -> list[ir.Value]:
        offset = vector.Index.of(thread) * self.scratch_bytes + self.arena_bytes
        pointers = []
        for size in callee.scratch_sizes(self.target):
            arena = pointer_at(frame, Slot.ARENA.value)
            pointers.append(advance(arena, pure("arith.index_cast", [offset.value], element_type(I64))))
            offset += size
        return pointers

    def _arguments(
        self, frame: ir.Value, callee: Callee, pointers: list[ir.Value], bounds: list[ir.Value], number: ir.Value
    ) -> list[ir.Value]:
        as_memref = partial(_as_memref, index=self.target.index)
        buffers = pointers if callee.is_declared else list(map(as_memref, pointers, callee.buffer_types))
        if not callee.ranged:
            return buffers
        status = slot_of(frame, Slot.STATUS)
        return [*bounds, status if callee.is_declared else as_memref(status, buffer_type(I32, 1)), number, *buffers]


@dataclass
class SharedWrappers(Wrappers):
    """One for all steps that are alike, so that their number adds little to the time that LLVM takes.

    Its pointer is to two more: the frame, and the step's row in a table. That has its number and its places.
    """

    _functions: dict[Hashable, ir.Operation] = field(default_factory=dict)
    _table: list[int] = field(default_factory=list)

    def start(self, frame: ir.Value) -> ir.Value:
        return _pointers([frame, frame])

    def prepare(self, call: Call, pointer: ir.Value) -> ir.Operation:
        key = call.callee.name, *(place.slot for place in call.places)
        if key not in self._functions:
            self._functions[key] = self._shared(f"step:{len(self._functions)}:{call.callee.name}", call)
        table = pure("llvm.mlir.addressof", (), pointer.type, global_name=ir.FlatSymbolRefAttr.get(_TABLE))
        effect("llvm.store", [advance(table, I64.bytes * len(self._table)), advance(pointer, 1, pointer.type)])
        self._table += [call.number, *(n for place in call.places for n in (place.position or 0, place.offset))]
        return self._functions[key]

    def finish(self) -> None:
        with ir.InsertionPoint(self.module.body):
            create(
                "llvm.mlir.global",
                (),
                (),
                1,
                sym_name=_TABLE,
                global_type=ir.Type.parse(f"!llvm.array<{len(self._table)} x i64>"),
                linkage=ir.Attribute.parse("#llvm.linkage<private>"),
                constant=ir.UnitAttr.get(),
                value=ir.DenseElementsAttr.get(np.array(self._table, np.int64)),
            )

    def _shared(self, name: str, call: Call) -> ir.Operation:
        function = self._function(name)
        with vector.function_body(body(function)):
            frame, row = (pointer_at(body(function).arguments[0], i) for i in range(2))
            columns = range(1 + 2 * len(call.places))
            number, *counts = (pure("llvm.load", [advance(row, I64.bytes * i)], element_type(I64)) for i in columns)
            places = [
                Place(place.slot, None if place.position is None else position, offset)
                for place, position, offset in zip(call.places, counts[::2], counts[1::2], strict=True)
            ]
            self._fill(function, call, frame, places, pure("arith.trunci", [number], element_type(I32)))
        return function


def internal(function: ir.Operation) -> None:
    """It stays a function of its own, so that its name is in the assembly and in profilers."""
    function.attributes["sym_visibility"] = to_attribute("private")
    function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    function.attributes["no_inline"] = ir.UnitAttr.get()


def call_function(name: str, arguments: Sequence[ir.Value]) -> None:
    effect("func.call", arguments, callee=ir.FlatSymbolRefAttr.get(name))


def _as_memref(pointer: ir.Value, memref: ir.Type, index: Element) -> ir.Value:
    """Functions take bare pointers, so only the descriptor's aligned pointer is ever read."""
    sizes = f", array<{memref.rank} x {index}>" * 2 if memref.rank else ""
    kind = once(text := f"!llvm.struct<(ptr, ptr, {index}{sizes})>", lambda: ir.Type.parse(text))
    descriptor = pure("llvm.insertvalue", [pure("llvm.mlir.poison", (), kind), pointer], kind, position=(1,))
    return pure("builtin.unrealized_conversion_cast", [descriptor], memref)


def _pointers(values: Sequence[ir.Value]) -> ir.Value:
    """An array of them on the stack."""
    kind = values[0].type
    array = effect("llvm.alloca", [scalar(len(values), I32)], [kind], elem_type=kind).result
    for position, value in enumerate(values):
        effect("llvm.store", [value, advance(array, position, kind)])
    return array


def _call_back(frame: ir.Value, pointers: list[ir.Value], number: ir.Value) -> None:
    """Not after a failure, when the function's inputs would be meaningless."""
    *inputs, output = pointers
    words = _pointers([pure("llvm.inttoptr", [number], frame.type), output, *inputs])
    sizes = {
        "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([2, 0]),
    }
    call = partial(effect, "llvm.call", [pointer_at(frame, Slot.CALLBACK.value), words], **sizes)
    vector.branch(is_healthy(frame), call)
