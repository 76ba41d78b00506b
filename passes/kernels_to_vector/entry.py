"""The function that runs the graph."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type
from tosajit.dialects.elements import I1, I8, I32, I64
from tosajit.dialects.frame import ENTRY, STOPPED, Slot, Step
from tosajit.dialects.kernel import Callback, Control, If, Kernel, KernelGraph, Ref, Statement, While
from tosajit.dialects.locations import named
from tosajit.dialects.modules import body, create_function, declare_function, name_of
from tosajit.dialects.options import Options
from tosajit.dialects.vector import effect, pure, scalar

from .addresses import Layout, advance, is_healthy, pointer_at, slot_of, status_of
from .forms import Form
from .primitives.portable import call_attributes
from .wrappers import Call, Callee, Wrappers, call_function

# A rough estimate of a step's cycles, and what it decides.
_MACS_A_CYCLE = 16
_BYTES_A_CYCLE = 16
_OPS_A_CYCLE = 24
_TURN_CYCLES = 20  # of a loop, beside its steps
_WORTH_SHARING = 3000  # handing a step to other threads costs a few hundred
_WORTH_TAKING = 12000  # a piece taken from another thread comes with cold caches and nothing in scratch


def _cycles(form: Form, macs: int) -> float:
    touched = sum(view.bytes_reached for view in form.views)
    return macs / _MACS_A_CYCLE + touched / _BYTES_A_CYCLE + form.output.size * len(form.body) / _OPS_A_CYCLE


@dataclass
class Entry:
    module: ir.Module
    graph: KernelGraph
    options: Options
    calls: dict[Kernel, tuple[Form, list[Ref]]]
    callees: dict[Form, Callee]
    wrappers: Wrappers
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.layout = Layout(self.graph)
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
            self._pointer = self.wrappers.start(frame)
            self._statements(self.graph.statements, frame)
            effect("func.return", [status_of(frame)])
        self.wrappers.finish()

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
            byte = effect("llvm.load", [self.layout.place(control.condition).address(frame)], [element_type(I8)]).result
            return vector.compare("ne", byte, scalar(0, I8))

        def again() -> ir.Value:
            first()
            return pure("arith.andi", [holds(), is_healthy(frame)], element_type(I1))

        def turn(before: float = self._cycles) -> None:
            others[0]()
            self._burn(frame, min(round(self._cycles - before) + _TURN_CYCLES, 1 << 30))

        if isinstance(control, While):
            vector.repeat_while(again, turn)
        else:
            vector.branch(holds() if isinstance(control, If) else is_healthy(frame), first, *others)

    def _burn(self, frame: ir.Value, cycles: int) -> None:
        place = slot_of(frame, Slot.FUEL)
        i32 = element_type(I32)
        fuel = effect("llvm.load", [place], [i32]).result

        def spend() -> None:
            effect("llvm.store", [pure("arith.subi", [fuel, scalar(cycles, I32)], i32), place])

        def stop() -> None:
            effect("llvm.store", [scalar(STOPPED, I32), slot_of(frame, Slot.STATUS)])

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
        call = Call(step, len(self.steps), callee, list(map(self.layout.place, tensors)))
        function = self.wrappers.prepare(call, self._pointer)

        started = self._clock()
        cycles = _cycles(form, kernel.macs)
        self._cycles += cycles
        if self.options.threaded and callee.tasks > 1 and cycles > _WORTH_SHARING:
            kind = function.attributes["function_type"].value
            address = pure("func.constant", (), kind, value=ir.FlatSymbolRefAttr.get(name_of(function)))
            wrapper = pure("builtin.unrealized_conversion_cast", [address], frame.type)
            tasks = scalar(callee.tasks)
            pieces = scalar(min(callee.tasks, math.ceil(cycles / _WORTH_TAKING)))
            call_function("tosajit_share", [pointer_at(frame, Slot.POOL.value), wrapper, self._pointer, tasks, pieces])
        else:
            call_function(name_of(function), [self._pointer, *[scalar(0)] * 3, scalar(callee.tasks)])
        if started is not None:
            place = advance(pointer_at(frame, Slot.TICKS.value), 8 * (len(self.steps) - 1))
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
