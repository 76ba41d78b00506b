"""The header for C and C++."""

import math
import re

from tosajit.dialects.options import Options
from tosajit.dialects.signature import TensorInfo

from ..llvm.standalone import POOL_BYTES, SEAT_BYTES, UNFIT_CPU
from ..program import Program


def header(program: Program, options: Options, code_name: str) -> str:
    name = str(options.exported)
    macro = name.upper()
    target = program.target
    libraries = "" if options.shared else ", libm and libpthread" if program.threaded else " and libm"
    macros = [_tensors(f"{macro}_INPUT", program.inputs), _tensors(f"{macro}_OUTPUT", program.outputs)]
    functions = [_init_and_run(program, name)]
    if program.threaded:
        functions.append(_threads(name, options.most_threads))
    if options.shared:
        functions.append(_cpu_check(name))
    return f"""\
/* Made by tosajit for {target.triple}, CPU {target.cpu}. Link {code_name}{libraries}. */
#ifndef {macro}_TOSAJIT_H
#define {macro}_TOSAJIT_H

/* The arena is the model's only working memory, and holds its state. Calls at the same time need one each. */
#define {macro}_ARENA_BYTES {program.exported_arena_bytes(options.most_threads)}
#define {macro}_ARENA_ALIGNMENT {target.alignment}

{chr(10).join(macros)}
#ifdef __cplusplus
extern "C" {{
#endif

{chr(10).join(functions)}
#ifdef __cplusplus
}}
#endif

#endif
"""


def _init_and_run(program: Program, name: str) -> str:
    faults = "".join(
        f" *   {number}  {step.name}: {step.fault}\n" for number, step in enumerate(program.steps, 1) if step.fault
    )
    return f"""\
/* Call this before the first run, and again to reset the state. */
void {name}_init(void *arena);

/* Each input and output is a dense row-major array, aligned for its type. No output may overlap another buffer.
 * Returns 0 on success{", or the step that failed:" if faults else "."}
{faults} */
int {name}_run(void *arena, const void *const *inputs, void *const *outputs);
"""


def _threads(name: str, threads: int) -> str:
    macro = name.upper()
    return f"""\
/* A pool is memory of this size, aligned as an arena is. It must stay in place from start to stop. */
#define {macro}_POOL_BYTES {POOL_BYTES + threads * SEAT_BYTES}
#define {macro}_THREADS {threads}

/* Start up to {macro}_THREADS threads, counting the caller. After a fork, the child must start a pool of its own. */
void {name}_start(void *pool, int threads);

/* As {name}_run, which uses one thread, but with the pool's help. */
int {name}_run_on(void *pool, void *arena, const void *const *inputs, void *const *outputs);

/* End the threads, once no run uses them. */
void {name}_stop(void *pool);
"""


def _cpu_check(name: str) -> str:
    return f"""\
/* What a run returns on a CPU that cannot run this code. */
#define {name.upper()}_UNFIT_CPU ({UNFIT_CPU})

/* The name of a feature that the code needs and this CPU lacks, or a null pointer. */
const char *{name}_lacks(void);
"""


def _tensors(prefix: str, infos: tuple[TensorInfo, ...]) -> str:
    described = [_describe(f"{prefix}_{position}", info) for position, info in enumerate(infos)]
    return "\n".join([f"#define {prefix}_COUNT {len(infos)}\n", *described])


def _describe(prefix: str, info: TensorInfo) -> str:
    lines = [f"/* {info} */", f"#define {prefix}_NAME {_string(info.name)}", f"#define {prefix}_BYTES {info.bytes}"]
    if (q := info.quantization) and not q.per_channel and math.isfinite(q.scale):
        lines += [f"#define {prefix}_SCALE {q.scale:.9e}f", f"#define {prefix}_ZERO_POINT ({q.zero_point})"]
    return "".join(f"{line}\n" for line in lines)


def _string(text: str) -> str:
    """A C literal in which nothing can end the line or the literal, start a comment or form a trigraph."""
    plain = re.compile(rb"[\w .,:;+=/()\[\]-]")
    return '"' + "".join(chr(b) if plain.match(bytes([b])) else f"\\{b:03o}" for b in text.encode()) + '"'
