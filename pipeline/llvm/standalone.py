"""A model's functions for a C program. Its arena holds the state, then all else."""

import re

import numpy as np
from llvmlite import ir

from tosajit.dialects.errors import InputError
from tosajit.dialects.frame import ENTRY, Slot
from tosajit.dialects.instruction_sets import ARMV7, CORTEX_M
from tosajit.dialects.options import Options

from ..program import Program
from . import cpu_check
from .builders import BIT, BYTE, INT, LONG, NULL, POINTER, VOID, call, constant, function
from .codegen import Unit

UNFIT_CPU = -2
"""The status of a library's run on a CPU that lacks a feature."""

POOL_BYTES = 768
SEAT_BYTES = 128
"""Those of pool.ll's %Own without seats, and of a %Seat."""

_DEBUG_INFORMATION = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "tosajit", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}"""


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or f"{name}_run" == ENTRY:
        raise InputError(f"name: expected a C identifier other than 'tosajit', found {name!r}")
    return name


def require_operating_system(options: Options) -> None:
    """Where the options need one."""
    if options.target.instruction_set.is_microcontroller and (options.shared or options.threaded):
        wanted = "a shared library" if options.shared else "threads"
        raise InputError(f"expected a target with an operating system for {wanted}, found {options.target.triple}")


def with_interface(unit: Unit, program: Program, options: Options) -> tuple[Unit, ...]:
    """Add the weights and the functions of the header, which become the only symbols that others see.

    A library has those in a unit of their own for the oldest CPU, since they run before the CPU is known to fit.
    """
    own = [each.name for each in unit.code.functions if not each.is_declaration and each.linkage.name == "external"]
    interface = str(_Interface(program, options).module)
    units: tuple[Unit, ...] = (unit,)
    if options.shared:
        units += (cpu_check.unit_for_any_cpu(interface, program.target),)
        for name in own:
            unit.code.get_function(name).visibility = "hidden"
    else:
        unit.link(interface)
        for name in own:
            unit.code.get_function(name).linkage = "internal"
    if program.target.instruction_set in (ARMV7, *CORTEX_M):
        _round_by_rint(unit)
        for each in units:
            _unwind_by_dwarf(each)
    return units


class _Interface:
    """The functions that deploy/header.py declares."""

    def __init__(self, program: Program, options: Options) -> None:
        self.module = ir.Module()
        self._program = program
        self._name = options.exported
        self._is_library = options.shared
        if self._is_library:
            cpu_check.define(self.module, f"{self._name}_lacks", program.target)
            constant(self.module, f"{self._name}_digest", program.digest()).linkage = ""
        self._init()
        if program.threaded:
            self._start(options.most_threads)
            self._stop()
            self._run_on()
        self._run()

    def _init(self) -> None:
        builder, (arena,) = self._function("init", VOID, POINTER)
        state = self._program.state
        call(builder, "llvm.memcpy.p0.p0.i32", VOID, arena, self._constant("state", state), INT(state.size), BIT(0))
        builder.ret_void()

    def _start(self, most: int) -> None:
        builder, (pool, threads) = self._function("start", VOID, POINTER, INT)
        self._return_if_unfit(builder)
        threads = call(builder, "llvm.smin.i32", INT, threads, INT(most))
        threads = call(builder, "llvm.smax.i32", INT, threads, INT(1))
        call(builder, "tosajit_open", VOID, pool, builder.zext(threads, LONG))
        builder.ret_void()

    def _stop(self) -> None:
        builder, (pool,) = self._function("stop", VOID, POINTER)
        self._return_if_unfit(builder)
        call(builder, "tosajit_close", VOID, pool)
        builder.ret_void()

    def _run_on(self) -> None:
        builder, arguments = self._function("run_on", INT, *[POINTER] * 4)
        builder.ret(self._enter(builder, *arguments))

    def _run(self) -> None:
        builder, arguments = self._function("run", INT, *[POINTER] * 3)
        if self._program.threaded:
            builder.ret(call(builder, f"{self._name}_run_on", INT, NULL, *arguments))
        else:
            builder.ret(self._enter(builder, NULL, *arguments))

    def _enter(
        self, builder: ir.IRBuilder, pool: ir.Value, arena: ir.Value, inputs: ir.Value, outputs: ir.Value
    ) -> ir.Value:
        """Fill in a frame, and call the entry point."""
        program = self._program
        frame = builder.alloca(POINTER, len(Slot))
        blocks = builder.alloca(POINTER, len(program.weights))
        self._return_if_unfit(builder, INT(UNFIT_CPU))
        for i, block in enumerate(program.weights):
            builder.store(self._constant(f"weights_{i}", block), builder.gep(blocks, [INT(i)], source_etype=POINTER))
        slots = {
            Slot.WEIGHTS: blocks,
            Slot.STATE: arena,
            Slot.ARENA: builder.gep(arena, [INT(program.state.size)], source_etype=BYTE),
            Slot.INPUTS: inputs,
            Slot.OUTPUTS: outputs,
            Slot.POOL: pool,
        }
        for slot in Slot:
            builder.store(slots.get(slot, NULL), builder.gep(frame, [INT(slot.value)], source_etype=POINTER))
        return call(builder, ENTRY, INT, frame)

    def _return_if_unfit(self, builder: ir.IRBuilder, status: ir.Value | None = None) -> None:
        if not self._is_library:
            return
        with builder.if_then(builder.icmp_unsigned("!=", call(builder, f"{self._name}_lacks", POINTER), NULL)):
            if status is None:
                builder.ret_void()
            else:
                builder.ret(status)

    def _constant(self, suffix: str, data: np.ndarray) -> ir.GlobalVariable:
        return constant(self.module, f"{self._name}_{suffix}", data.tobytes(), self._program.target.alignment)

    def _function(self, suffix: str, result: ir.Type, *parameters: ir.Type) -> tuple[ir.IRBuilder, list[ir.Argument]]:
        builder = function(self.module, f"{self._name}_{suffix}", result, *parameters)
        return builder, list(builder.function.args)


def _unwind_by_dwarf(unit: Unit) -> None:
    """32-bit Arm's own unwind tables need the unwinder's library. With any debug information it gets `.debug_frame`."""
    unit.link(_DEBUG_INFORMATION)
    for each in unit.code.functions:
        each.add_function_attribute("nounwind")


def _round_by_rint(unit: Unit) -> None:
    """Where the CPU cannot round, LLVM calls `roundevenf`, which only glibc has. Ties go to even in `rintf` too."""
    for each in unit.code.functions:
        if each.name.startswith("llvm.roundeven."):
            each.name = each.name.replace("roundeven", "rint")
