"""The function that runs the graph, and for each step a small function that bears its layers' names."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, to_attribute
from tosajit.dialects.frame import ENTRY, STOPPED, Slot
from tosajit.dialects.kernel import BUFFERS, Kernel, aligned, buffer_type
from tosajit.dialects.locations import layers_of
from tosajit.dialects.modules import body, create_function, declare_function, operations
from tosajit.dialects.target import width
from tosajit.dialects.vector import effect, once, pure, scalar

_WORTH_SHARING = 3000  # cycles; handing a step to other threads costs a few hundred
_WORTH_TAKING = 12000  # cycles; a piece taken from another thread comes with cold caches and nothing staged
_LARGEST_STATED, _OPERAND = 1 << 28, -(1 << 31)  # a `getelementptr` holds a small index itself, or this mark


@dataclass(frozen=True)
class Compiled:
    """How to call a distinct kernel's function. After its operands come its scratch buffers."""

    name: str
    buffer_types: Sequence[ir.Type]
    operands: int
    tasks: int = 1
    faults: Sequence[str] = ()
    ranged: bool = True
    """Whether its buffers come after the three bounds of its tasks, the status and the fault code."""

    @property
    def scratch_sizes(self) -> list[int]:
        return [aligned(math.prod(t.shape) * width(str(t.element_type))) for t in self.buffer_types[self.operands :]]


def _advance(pointer: ir.Value, count: int | ir.Value, element: ir.Type | None = None) -> ir.Value:
    operands, stated = [pointer], count
    if not isinstance(count, int):
        operands, stated = [pointer, pure("arith.index_cast", [count], element_type("i64"))], _OPERAND
    elif count >= _LARGEST_STATED:
        operands, stated = [pointer, scalar(count, "i64")], _OPERAND
    indices, kind = ir.DenseI32ArrayAttr.get([stated]), element or element_type("i8")
    return pure("llvm.getelementptr", operands, pointer.type, rawConstantIndices=indices, elem_type=kind)


def _element(pointers: ir.Value, position: int) -> ir.Value:
    return pure("llvm.load", [_advance(pointers, position, pointers.type)], pointers.type)


def _as_memref(pointer: ir.Value, memref: ir.Type) -> ir.Value:
    """Functions take bare pointers, so only the descriptor's aligned pointer is ever read."""
    sizes = f", array<{memref.rank} x i64>" * 2 if memref.rank else ""
    kind = once(text := f"!llvm.struct<(ptr, ptr, i64{sizes})>", lambda: ir.Type.parse(text))
    descriptor = pure("llvm.insertvalue", [pure("llvm.mlir.poison", (), kind), pointer], kind, position=(1,))
    return pure("builtin.unrealized_conversion_cast", [descriptor], memref)


def _call(name: str, arguments: Sequence[ir.Value]) -> None:
    effect("func.call", arguments, callee=ir.FlatSymbolRefAttr.get(name))


def internal(function: ir.Operation) -> None:
    """It stays a function of its own, so that its name is in the assembly and in profilers."""
    function.attributes["sym_visibility"] = to_attribute("private")
    function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    function.attributes["no_inline"] = ir.UnitAttr.get()


@dataclass
class Entry:
    module: ir.Module
    kernels: dict[ir.Operation, tuple[Kernel, Compiled]]
    arena_bytes: int
    scratch_bytes: int
    threaded: bool
    profiled: bool
    steps: list[dict[str, Any]] = field(default_factory=list)
    _names: Counter[str] = field(default_factory=Counter)
    _cycles: float = 0
    """An estimate for the steps written so far."""

    def write(self, main: ir.Operation) -> None:
        pointer, index = ir.Type.parse("!llvm.ptr"), ir.IndexType.get()
        with ir.InsertionPoint.at_block_begin(self.module.body):
            run = create_function(ENTRY, [pointer], [element_type("i32")])
            if self.threaded:
                declare_function("tosajit_share", ir.FunctionType.get([*[pointer] * 3, index, index], []))
        with vector.function_body(body(run)):
            self._block(body(main), frame := body(run).arguments[0])
            effect("func.return", [self._status(frame)])

    def _status(self, frame: ir.Value) -> ir.Value:
        place = _advance(frame, Slot.STATUS.value, frame.type)
        return effect("llvm.load", [place], [element_type("i32")], volatile_=ir.UnitAttr.get()).result

    def _address(self, frame: ir.Value, buffer: ir.Value, skipped: int = 0) -> ir.Value:
        op = buffer.owner
        if op.name in ("kernel.input", "kernel.output"):
            pointers = _element(frame, (Slot.INPUTS if op.name == "kernel.input" else Slot.OUTPUTS).value)
            return _advance(_element(pointers, op.attributes["index"].value), skipped)
        slot = {"kernel.weights": Slot.WEIGHTS, "kernel.state": Slot.STATE, "kernel.alloc": Slot.ARENA}[op.name]
        return _advance(_element(frame, slot.value), op.attributes["offset"].value + skipped)

    def _block(self, block: ir.Block, frame: ir.Value) -> None:
        for op in operations(block)[:-1]:
            if op in self.kernels:
                with op.location:
                    self._step(op, frame)
            elif op.name not in BUFFERS:
                self._control(op, frame)

    def _control(self, op: ir.Operation, frame: ir.Value) -> None:
        def flag() -> ir.Value:
            byte = effect("llvm.load", [self._address(frame, op.operands[0])], [element_type("i8")]).result
            return vector.compare("ne", byte, scalar(0, "i8"))

        def healthy() -> ir.Value:
            return vector.compare("eq", self._status(frame), scalar(0, "i32"))

        def again() -> ir.Value:
            self._block(body(op), frame)
            return pure("arith.andi", [flag(), healthy()], element_type("i1"))

        def turn(before: float = self._cycles) -> None:
            self._block(body(op, 1), frame)
            self._burn(frame, min(round(self._cycles - before) + 20, 1 << 30))

        if op.name == "kernel.while":
            vector.repeat_while(again, turn)
        elif op.name == "kernel.if":
            vector.branch(flag(), lambda: self._block(body(op), frame), lambda: self._block(body(op, 1), frame))
        else:
            vector.branch(healthy(), lambda: self._block(body(op), frame))

    def _burn(self, frame: ir.Value, cycles: int) -> None:
        place, i32 = _advance(frame, Slot.FUEL.value, frame.type), element_type("i32")
        fuel = effect("llvm.load", [place], [i32]).result

        def spend() -> None:
            effect("llvm.store", [pure("arith.subi", [fuel, scalar(cycles, "i32")], i32), place])

        def stop() -> None:
            effect("llvm.store", [scalar(STOPPED, "i32"), _advance(frame, Slot.STATUS.value, frame.type)])

        enough = vector.compare("gt", fuel, scalar(cycles, "i32"))
        vector.branch(vector.compare("ne", fuel, scalar(0, "i32")), lambda: vector.branch(enough, spend, stop))

    def _step(self, op: ir.Operation, frame: ir.Value) -> None:
        (kernel, compiled), layers, attributes = self.kernels[op], layers_of(op), op.attributes
        macs = attributes["macs"].value if "macs" in attributes else 0
        blamed = attributes["blames"].value if "blames" in attributes else "+".join(layers)
        name = self._unique("+".join(layers) or kernel.kind)
        fault = " or ".join(compiled.faults)
        owner = attributes["owner"].value if "owner" in attributes else ""
        self.steps.append(
            {
                "name": name,
                "layers": layers,
                "kernel": compiled.name,
                "macs": macs,
                "owner": owner,
                "blamed": blamed,
                "fault": fault,
            }
        )
        step = self._wrapper(name, op, kernel, compiled)

        started = self._clock()
        touched = sum((high - low) * width(view.element) for view in kernel.views for low, high in [view.extent])
        cycles = macs / 16 + touched / 16 + kernel.output.size * len(kernel.body) / 24
        self._cycles += cycles
        if self.threaded and compiled.tasks > 1 and cycles > _WORTH_SHARING:
            address = pure(
                "func.constant", (), step.attributes["function_type"].value, value=ir.FlatSymbolRefAttr.get(name)
            )
            pointer = pure("builtin.unrealized_conversion_cast", [address], frame.type)
            tasks, pieces = scalar(compiled.tasks), scalar(min(compiled.tasks, math.ceil(cycles / _WORTH_TAKING)))
            _call("tosajit_share", [_element(frame, Slot.POOL.value), pointer, frame, tasks, pieces])
        else:
            _call(name, [frame, *[scalar(0)] * 3, scalar(compiled.tasks)])
        if started is not None:
            place = _advance(_element(frame, Slot.TICKS.value), 8 * (len(self.steps) - 1))
            total = pure("arith.subi", [effect("llvm.load", [place], [started.type]).result, started], started.type)
            effect("llvm.store", [pure("arith.addi", [total, self._clock()], started.type), place])

    def _clock(self) -> ir.Value | None:
        if not self.profiled:
            return None
        none = {
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([0, 0]),
        }
        return effect("llvm.call_intrinsic", (), [element_type("i64")], intrin="llvm.readcyclecounter", **none).result

    def _unique(self, name: str) -> str:
        """Only what an assembler takes in quotes, and with a colon, so that it is no C function's name."""
        name = re.sub(r"[^\w:/+.]|^llvm\.|^\.", "_", name, flags=re.ASCII)
        name = name if ":" in name else f"{name}:"
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}~{self._names[name]}"

    def _wrapper(self, name: str, op: ir.Operation, kernel: Kernel, compiled: Compiled) -> ir.Operation:
        """It takes the frame, the thread's number and the bounds of its tasks, as `Code` has them."""
        index = ir.IndexType.get()
        with ir.InsertionPoint(self.module.body):
            function = create_function(name, [ir.Type.parse("!llvm.ptr"), *[index] * 4])
        internal(function)
        with vector.function_body(body(function)):
            frame, thread, *bounds = body(function).arguments
            pointers = [
                self._address(frame, buffer, view.extent[0] * width(view.element))
                for buffer, view in zip(op.operands, kernel.views, strict=True)
            ]
            scratch = vector.Index.of(thread) * self.scratch_bytes + self.arena_bytes
            for size in compiled.scratch_sizes:
                pointers.append(_advance(_element(frame, Slot.ARENA.value), scratch.value))
                scratch += size
            arguments = list(map(_as_memref, pointers, compiled.buffer_types))
            if compiled.ranged:
                status = _as_memref(_advance(frame, Slot.STATUS.value, frame.type), buffer_type("i32", 1))
                arguments = [*bounds, status, scalar(len(self.steps), "i32"), *arguments]
            _call(compiled.name, arguments)
            effect("func.return", ())
        return function
