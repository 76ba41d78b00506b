"""What `build` returns."""

from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from ..program import Program

_LOADED_SECTIONS = (b".text", b".rodata", b".data", b".eh_frame", b".ARM.ex", b"__")  # the last are Mach-O's


class Built(tuple[Path, Path]):
    """The paths of the code and of its header or module. Its attributes say what it needs, in bytes."""

    triple: str
    cpu: str
    flash: int
    """Code and weights."""
    arena: int
    ram: int
    """The arena, the inputs and the outputs."""
    stack: int | None
    """The most that a run takes on Cortex-M, without the C library's functions."""
    peaks: tuple[tuple[str, int], ...]
    """The layers of each step, and the bytes of activations in the arena while it runs. The largest come first."""

    def __new__(cls, code: Path, text: Path, program: Program, threads: int) -> "Built":
        built = super().__new__(cls, (code, text))
        built.triple = program.target.triple
        built.cpu = program.target.cpu
        built.flash = sum(map(_loaded_bytes, program.objects))
        built.arena = program.exported_arena_bytes(threads)
        built.ram = built.arena + sum(info.bytes for info in program.inputs + program.outputs)
        built.stack = program.stack_bytes
        steps = (" + ".join(step.layers) or step.name for step in program.steps)
        built.peaks = tuple(sorted(zip(steps, program.live_bytes, strict=True), key=lambda peak: -peak[1]))
        return built

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple.__new__, (Built, tuple(self)), vars(self)


def _loaded_bytes(content: bytes) -> int:
    file = llvm.ObjectFileRef.from_data(content)
    return sum(section.size() for section in file.sections() if (section.name() or b"").startswith(_LOADED_SECTIONS))
