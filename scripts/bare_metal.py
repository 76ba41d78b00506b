"""Running a model on a Cortex-M: built by `tosajit.build`, linked with no operating system and emulated by QEMU.

The tests use `Program`. `Interpreter` has LiteRT's methods, so that a tool which takes a runtime's module name can
check the code. It takes the CPU from the environment variable TOSAJIT_EMULATED_CPU.
"""

import math
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import emulated
import numpy as np

import tosajit


class Board(NamedTuple):
    machine: str
    """QEMU's name for it."""
    flash: int
    ram: int
    ram_bytes: str
    tick: float
    """The instructions in one count of SysTick, when QEMU takes each for a nanosecond."""
    emulation: tuple[str, ...] = ()
    linking: tuple[str, ...] = ()


_ROOMY_MICROBIT = ("-global", "nrf51-soc.flash-size=0x400000", "-global", "nrf51-soc.sram-size=0x400000")
_CODE_IN_DDR = "-Wl,--section-start=.text=0x68000000"  # the memory that this board starts from has 512 KiB

BOARDS = {
    "cortex-m0plus": Board("microbit", 0, 0x20000000, "4M", 62.5, _ROOMY_MICROBIT),  # an M0 has the same instructions
    "cortex-m3": Board("mps2-an385", 0, 0x21000000, "16M", 40),
    "cortex-m4": Board("mps2-an386", 0, 0x21000000, "16M", 40),
    "cortex-m7": Board("mps2-an500", 0, 0x60000000, "16M", 40),
    "cortex-m33": Board("mps2-an505", 0x10000000, 0x80000000, "16M", 50),
    "cortex-m55": Board("mps3-an547", 0, 0x60000000, "16M", 31.25, linking=(_CODE_IN_DDR,)),
}

_SUPPORT = Path(__file__).parent / "examples" / "cortex_m"
_MAIN = Path(__file__).with_suffix(".c")
_REPORT = struct.Struct("<iIII")


def missing_tools() -> list[str]:
    return [tool for tool in ("arm-none-eabi-gcc", "qemu-system-arm") if not shutil.which(tool)]


def _link(cpu: str, is_hard: bool, code: Path, sizes: list[int]) -> list[str]:
    """Link the program beside the model's code, and give the command that runs it."""
    board, program = BOARDS[cpu], code.with_name("program")
    machine = [f"-mcpu={cpu}", f"-mfloat-abi={'hard' if is_hard else 'soft'}"]
    macros = [f"-DSIZES={','.join(map(str, sizes))}", f"-DTOTAL={sum(sizes) + 8 * len(sizes)}"]
    memory = f"-Wl,--defsym=flash={board.flash},--defsym=ram={board.ram},--defsym=ram_bytes={board.ram_bytes}"
    linking = ["-nostartfiles", "-Wl,--fatal-warnings,-z,noexecstack", memory, *board.linking]
    sources = ["-T", _SUPPORT / "link.ld", "-I", code.parent, "-I", _SUPPORT, _MAIN, _SUPPORT / "board.c", code, "-lm"]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-o", program]
    subprocess.run(["arm-none-eabi-gcc", *machine, *macros, *linking, *flags, *sources], check=True)
    emulation = ["-display", "none", "-semihosting", "-icount", "shift=0", *board.emulation]
    return ["qemu-system-arm", "-machine", board.machine, *emulation, "-kernel", str(program)]


class Program(emulated.Program):
    """After a call, `instructions` and `stack_bytes` are what that took. The count starts again at 2^24 ticks."""

    def __init__(self, model: Any, cpu: str, **options: Any) -> None:
        self._tick = BOARDS[cpu].tick
        self._folder = tempfile.TemporaryDirectory()
        code, header = tosajit.build(model, self._folder.name, name="model", cpu=cpu, **options)
        self.code, self.header = Path(code), header.read_text()
        self.inputs, self.outputs = (emulated.tensors(self.header, side) for side in ("INPUT", "OUTPUT"))
        sizes = [math.prod(shape) * dtype.itemsize for dtype, shape in self.inputs + self.outputs]
        command = _link(cpu, "-eabihf" in self.header, self.code, sizes)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        self._send(inputs)
        status, ticks, self.stack_bytes, overran = _REPORT.unpack(self._read(_REPORT.size))
        self.instructions = round(ticks * self._tick)
        outputs = self._receive()
        if status or overran:
            raise RuntimeError("the model wrote outside its arena" if overran else f"step {status} failed")
        return outputs

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self._process.kill()
            self._process.communicate()
        self._folder.cleanup()


class Interpreter(emulated.Interpreter):
    program_class = Program
