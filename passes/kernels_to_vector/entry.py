"""The function that runs the graph, and for each step a small function that bears its layers' names."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, to_attribute
from tosajit.dialects.elements import I1, I8, I32, I64, Element
from tosajit.dialects.frame import ENTRY, STOPPED, Slot, Step
from tosajit.dialects.kernel import Callback, Control, If, Kernel, KernelGraph, Ref, Space, Statement, While
from tosajit.dialects.kernel.blocks import blocks_of
from tosajit.dialects.kernel.writing import buffer_type
from tosajit.dialects.locations import named
from tosajit.dialects.modules import body, create_function, declare_function
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.dialects.vector import effect, once, pure, scalar

from .forms import Form
from .primitives.portable import call_attributes

# A rough estimate of a step's cycles, and what it decides.
_MACS_A_CYCLE = 16
_BYTES_A_CYCLE = 16
_OPS_A_CYCLE = 24
_TURN_CYCLES = 20  # of a loop, beside its steps
_WORTH_SHARING = 3000  # handing a step to other threads costs a few hundred
_WORTH_TAKING = 12000  # a piece taken from another thread comes with cold caches and nothing in scratch

_SLOTS = {
    Space.INPUT: Slot.INPUTS,
    Space.OUTPUT: Slot.OUTPUTS,
    Space.STATE: Slot.STATE,
    Space.WEIGHTS: Slot.WEIGHTS,
    Space.ARENA: Slot.ARENA,
}
_LARGEST_STATED = 1 << 28  # a `getelementptr` holds a small index itself
_OPERAND = -(1 << 31)  # or this mark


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


def _advance(pointer: ir.Value, count: int | ir.Value, element: ir.Type | None = None) -> ir.Value:
    if isinstance(count, int) and not count:
        return pointer
    operands, stated = [pointer], count
    if not isinstance(count, int):
        operands, stated = [pointer, pure("arith.index_cast", [count], element_type(I64))], _OPERAND
    elif count >= _LARGEST_STATED:
        operands, stated = [pointer, scalar(count, I64)], _OPERAND
    indices = ir.DenseI32ArrayAttr.get([stated])
    kind = element or element_type(I8)
    return pure("llvm.getelementptr", operands, pointer.type, rawConstantIndices=indices, elem_type=kind)


def _element(pointers: ir.Value, position: int) -> ir.Value:
    return pure("llvm.load", [_advance(pointers, position, pointers.type)], pointers.type)


def _as_memref(pointer: ir.Value, memref: ir.Type, index: Element) -> ir.Value:
    """Functions take bare pointers, so only the descriptor's aligned pointer is ever read."""
    sizes = f", array<{memref.rank} x {index}>" * 2 if memref.rank else ""
    kind = once(text := f"!llvm.struct<(ptr, ptr, {index}{sizes})>", lambda: ir.Type.parse(text))
    descriptor = pure("llvm.insertvalue", [pure("llvm.mlir.poison", (), kind), pointer], kind, position=(1,))
    return pure("builtin.unrealized_conversion_cast", [descriptor], memref)


def _cycles(form: Form, macs: int) -> float:
    touched = sum(view.extent[1] * view.element.bytes for view in form.views)
    return macs / _MACS_A_CYCLE + touched / _BYTES_A_CYCLE + form.output.size * len(form.body) / _OPS_A_CYCLE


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
    graph: KernelGraph
    options: Options
    calls: dict[Kernel, tuple[Form, list[Ref]]]
    callees: dict[Form, Callee]
    scratch_bytes: int
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._arena_bytes = self.graph.bytes_in(Space.ARENA)
        self.blocks = blocks_of(self.graph)
        sides = self.graph.inputs, self.graph.outputs
        self._places = {buffer: (i, 0) for side in sides for i, buffer in enumerate(side)}
        """For a buffer whose slot holds an array of pointers, which of them, and its offset from there."""
        for i, block in enumerate(self.blocks):
            self._places |= {buffer: (i, offset) for buffer, offset in block.offsets.items()}
        self._names: Counter[str] = Counter()
        self._cycles = 0.0
        """An estimate for the steps written so far."""

    def write(self) -> None:
        pointer, index = ir.Type.parse("!llvm.ptr"), ir.IndexType.get()
        with ir.InsertionPoint.at_block_begin(self.module.body):
            run = create_function(ENTRY, [pointer], [element_type(I32)])
            if self.options.threaded:
                declare_function("tosajit_share", ir.FunctionType.get([*[pointer] * 3, index, index], []))
        with vector.function_body(body(run)):
            frame = body(run).arguments[0]
            self._statements(self.graph.statements, frame)
            effect("func.return", [self._status(frame)])

    def _status(self, frame: ir.Value) -> ir.Value:
        place = _advance(frame, Slot.STATUS.value, frame.type)
        return effect("llvm.load", [place], [element_type(I32)], volatile_=ir.UnitAttr.get()).result

    def _address(self, frame: ir.Value, ref: Ref) -> ir.Value:
        """Of the first element that a view touches."""
        buffer = ref.buffer
        start = _element(frame, _SLOTS[buffer.space].value)
        skipped = ref.view.extent[0] * ref.element.bytes
        if buffer in self._places:
            position, offset = self._places[buffer]
            return _advance(_element(start, position), offset + skipped)
        return _advance(start, (buffer.offset or 0) + skipped)

    def _statements(self, statements: list[Statement], frame: ir.Value) -> None:
        for statement in statements:
            if isinstance(statement, Control):
                self._control(statement, frame)
            else:
                with named(*statement.layers):
                    self._step(statement, frame)

    def _control(self, control: Control, frame: ir.Value) -> None:
        first, *others = (partial(self._statements, region, frame) for region in control.regions)

        def holds() -> ir.Value:
            assert control.condition
            byte = effect("llvm.load", [self._address(frame, control.condition)], [element_type(I8)]).result
            return vector.compare("ne", byte, scalar(0, I8))

        def healthy() -> ir.Value:
            return vector.compare("eq", self._status(frame), scalar(0, I32))

        def again() -> ir.Value:
            first()
            return pure("arith.andi", [holds(), healthy()], element_type(I1))

        def turn(before: float = self._cycles) -> None:
            others[0]()
            self._burn(frame, min(round(self._cycles - before) + _TURN_CYCLES, 1 << 30))

        if isinstance(control, While):
            vector.repeat_while(again, turn)
        else:
            vector.branch(holds() if isinstance(control, If) else healthy(), first, *others)

    def _burn(self, frame: ir.Value, cycles: int) -> None:
        place = _advance(frame, Slot.FUEL.value, frame.type)
        i32 = element_type(I32)
        fuel = effect("llvm.load", [place], [i32]).result

        def spend() -> None:
            effect("llvm.store", [pure("arith.subi", [fuel, scalar(cycles, I32)], i32), place])

        def stop() -> None:
            effect("llvm.store", [scalar(STOPPED, I32), _advance(frame, Slot.STATUS.value, frame.type)])

        enough = vector.compare("gt", fuel, scalar(cycles, I32))
        vector.branch(vector.compare("ne", fuel, scalar(0, I32)), lambda: vector.branch(enough, spend, stop))

    def _step(self, kernel: Kernel, frame: ir.Value) -> None:
        form, tensors = self.calls[kernel]
        callee = self.callees[form]
        layers = "+".join(kernel.layers)
        name = self._unique(layers or kernel.computation.name)
        owner = kernel.owner if kernel.macs else ""
        fault = " or ".join(callee.faults)
        step = Step(name, kernel.layers, callee.name, kernel.macs, owner, kernel.blamed or layers, fault)
        if isinstance(kernel.computation, Callback):
            step = replace(step, callback=kernel.computation.node, result=kernel.computation.result)
        self.steps.append(step)
        function = self._wrapper(name, tensors, callee)

        started = self._clock()
        cycles = _cycles(form, kernel.macs)
        self._cycles += cycles
        if self.options.threaded and callee.tasks > 1 and cycles > _WORTH_SHARING:
            kind = function.attributes["function_type"].value
            address = pure("func.constant", (), kind, value=ir.FlatSymbolRefAttr.get(name))
            pointer = pure("builtin.unrealized_conversion_cast", [address], frame.type)
            tasks = scalar(callee.tasks)
            pieces = scalar(min(callee.tasks, math.ceil(cycles / _WORTH_TAKING)))
            _call("tosajit_share", [_element(frame, Slot.POOL.value), pointer, frame, tasks, pieces])
        else:
            _call(name, [frame, *[scalar(0)] * 3, scalar(callee.tasks)])
        if started is not None:
            place = _advance(_element(frame, Slot.TICKS.value), 8 * (len(self.steps) - 1))
            total = pure("arith.subi", [effect("llvm.load", [place], [started.type]).result, started], started.type)
            effect("llvm.store", [pure("arith.addi", [total, self._clock()], started.type), place])

    def _clock(self) -> ir.Value | None:
        if not self.options.profiled:
            return None
        return effect("llvm.call_intrinsic", (), [element_type(I64)], **call_attributes("readcyclecounter", 0)).result

    def _unique(self, name: str) -> str:
        """Only what an assembler takes in quotes, and with a colon, so that it is no C function's name."""
        name = re.sub(r"[^\w:/+.]|^llvm\.|^\.", "_", name, flags=re.ASCII)
        name = name if ":" in name else f"{name}:"
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}~{self._names[name]}"

    def _wrapper(self, name: str, tensors: list[Ref], callee: Callee) -> ir.Operation:
        """It takes the frame, the thread's number and the bounds of its tasks, as `Code` has them."""
        index = ir.IndexType.get()
        with ir.InsertionPoint(self.module.body):
            function = create_function(name, [ir.Type.parse("!llvm.ptr"), *[index] * 4])
        internal(function)
        with vector.function_body(body(function)):
            frame, thread, *bounds = body(function).arguments
            pointers = [self._address(frame, ref) for ref in tensors]
            if self.steps[-1].callback:
                self._call_back(frame, pointers)
            else:
                self._call_kernel(frame, pointers, callee, thread, bounds)
            effect("func.return", ())
        return function

    def _call_kernel(
        self, frame: ir.Value, pointers: list[ir.Value], callee: Callee, thread: ir.Value, bounds: Sequence[ir.Value]
    ) -> None:
        scratch = vector.Index.of(thread) * self.scratch_bytes + self._arena_bytes
        for size in callee.scratch_sizes(self.graph.target):
            pointers.append(_advance(_element(frame, Slot.ARENA.value), scratch.value))
            scratch += size
        as_memref = partial(_as_memref, index=self.graph.target.index)
        arguments = pointers if callee.is_declared else list(map(as_memref, pointers, callee.buffer_types))
        if callee.ranged:
            status = _advance(frame, Slot.STATUS.value, frame.type)
            status = status if callee.is_declared else as_memref(status, buffer_type(I32, 1))
            arguments = [*bounds, status, scalar(len(self.steps), I32), *arguments]
        _call(callee.name, arguments)

    def _call_back(self, frame: ir.Value, pointers: list[ir.Value]) -> None:
        """Not after a failure, when the function's inputs would be meaningless."""
        *inputs, output = pointers
        number = pure("llvm.inttoptr", [scalar(len(self.steps), I32)], frame.type)
        values = [number, output, *inputs]
        words = effect("llvm.alloca", [scalar(len(values), I32)], [frame.type], elem_type=frame.type).result
        for position, value in enumerate(values):
            effect("llvm.store", [value, _advance(words, position, frame.type)])
        sizes = {
            "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([2, 0]),
        }
        call = partial(effect, "llvm.call", [_element(frame, Slot.CALLBACK.value), words], **sizes)
        vector.branch(vector.compare("eq", self._status(frame), scalar(0, I32)), call)
