"""A model as an object file and a header for a C program. Its arena holds the state, then all else."""

import math
import re

import numpy as np
from llvmlite import ir

from tosajit.dialects.errors import InputError
from tosajit.dialects.frame import ENTRY, Slot
from tosajit.dialects.instruction_sets import ARMV7, CORTEX_M
from tosajit.dialects.signature import TensorInfo

from ..program import Program
from .codegen import Unit

_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_POINTER = ir.PointerType()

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


def add_interface(unit: Unit, program: Program, name: str) -> None:
    """Link in the weights, NAME_init and NAME_run, which become the only symbols that a linker sees."""
    module = ir.Module()

    def constant(suffix: str, data: np.ndarray) -> ir.GlobalVariable:
        variable = ir.GlobalVariable(module, ir.ArrayType(_BYTE, data.size), f"{name}_{suffix}")
        escaped = "\\" + data.tobytes().hex("\\") if data.size else ""  # llvmlite's own escaping goes byte by byte
        variable.initializer = ir.FormattedConstant(variable.value_type, f'c"{escaped}"')
        variable.global_constant = True
        variable.linkage = "internal"
        variable.align = program.target.alignment
        return variable

    def function(suffix: str, result: ir.Type, pointers: int) -> tuple[ir.IRBuilder, list[ir.Argument]]:
        made = ir.Function(module, ir.FunctionType(result, [_POINTER] * pointers), f"{name}_{suffix}")
        return ir.IRBuilder(made.append_basic_block()), list(made.args)

    builder, (arena,) = function("init", ir.VoidType(), 1)
    copy = ir.Function(
        module, ir.FunctionType(ir.VoidType(), [_POINTER, _POINTER, _INT, ir.IntType(1)]), "llvm.memcpy.p0.p0.i32"
    )
    builder.call(copy, [arena, constant("state", program.state), _INT(program.state.size), ir.IntType(1)(0)])
    builder.ret_void()

    builder, (arena, inputs, outputs) = function("run", _INT, 3)
    frame = builder.alloca(_POINTER, len(Slot))
    blocks = builder.alloca(_POINTER, len(program.weights))
    for i, block in enumerate(program.weights):
        builder.store(constant(f"weights_{i}", block), builder.gep(blocks, [_INT(i)], source_etype=_POINTER))
    slots = {
        Slot.WEIGHTS: blocks,
        Slot.STATE: arena,
        Slot.ARENA: builder.gep(arena, [_INT(program.state.size)], source_etype=_BYTE),
        Slot.INPUTS: inputs,
        Slot.OUTPUTS: outputs,
    }
    for slot in Slot:
        builder.store(slots.get(slot, _POINTER(None)), builder.gep(frame, [_INT(slot.value)], source_etype=_POINTER))
    builder.ret(builder.call(ir.Function(module, ir.FunctionType(_INT, [_POINTER]), ENTRY), [frame]))

    unit.link(str(module))
    unit.code.get_function(ENTRY).linkage = "internal"
    if program.target.instruction_set in (ARMV7, *CORTEX_M):
        _unwind_by_dwarf(unit)
        _round_by_rint(unit)


def _unwind_by_dwarf(unit: Unit) -> None:
    """32-bit Arm's own unwind tables need the unwinder's library. With any debug information it gets `.debug_frame`."""
    unit.link(_DEBUG_INFORMATION)
    for function in unit.code.functions:
        function.add_function_attribute("nounwind")


def _round_by_rint(unit: Unit) -> None:
    """Where the CPU cannot round, LLVM calls `roundevenf`, which only glibc has. Ties go to even in `rintf` too."""
    for function in unit.code.functions:
        if function.name.startswith("llvm.roundeven."):
            function.name = function.name.replace("roundeven", "rint")


def header(program: Program, name: str) -> str:
    macro = name.upper()
    target = program.target
    tensors = []
    for side, infos in (("INPUT", program.inputs), ("OUTPUT", program.outputs)):
        tensors.append(f"#define {macro}_{side}_COUNT {len(infos)}\n")
        tensors += [_describe(f"{macro}_{side}_{position}", info) for position, info in enumerate(infos)]
    faults = "".join(
        f" *   {number}  {step.name}: {step.fault}\n" for number, step in enumerate(program.steps, 1) if step.fault
    )
    arena = max(program.state.size + program.arena_bytes + program.scratch_bytes, target.alignment)
    return f"""\
/* Made by tosajit for {target.triple}, CPU {target.cpu}. Link {name}.o and libm. */
#ifndef {macro}_TOSAJIT_H
#define {macro}_TOSAJIT_H

/* The arena is the model's only working memory, and holds its state. Calls at the same time need one each. */
#define {macro}_ARENA_BYTES {arena}
#define {macro}_ARENA_ALIGNMENT {target.alignment}

{chr(10).join(tensors)}
#ifdef __cplusplus
extern "C" {{
#endif

/* Call this before the first run, and again to reset the state. */
void {name}_init(void *arena);

/* Each input and output is a dense row-major array, aligned for its type. No output may overlap another buffer.
 * Returns 0 on success{", or the step that failed:" if faults else "."}
{faults} */
int {name}_run(void *arena, const void *const *inputs, void *const *outputs);

#ifdef __cplusplus
}}
#endif

#endif
"""


def _describe(prefix: str, info: TensorInfo) -> str:
    lines = [
        f"/* {info} */",
        f"#define {prefix}_NAME {_string(info.name)}",
        f"#define {prefix}_BYTES {math.prod(info.shape) * info.dtype.itemsize}",
    ]
    if (q := info.quantization) and not q.per_channel and math.isfinite(q.scale):
        lines += [f"#define {prefix}_SCALE {q.scale:.9e}f", f"#define {prefix}_ZERO_POINT ({q.zero_point})"]
    return "".join(f"{line}\n" for line in lines)


def _string(text: str) -> str:
    """A C literal in which nothing can end the line or the literal, start a comment or form a trigraph."""
    plain = re.compile(rb"[\w .,:;+=/()\[\]-]")
    return '"' + "".join(chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in text.encode()) + '"'
