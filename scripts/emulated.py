"""Running a model as a C program for any CPU: built by `tosajit.build`, linked by GCC and emulated by QEMU.

The tests use `Program`. `Interpreter` has LiteRT's methods, so that a tool which takes a runtime's module name can
check another CPU's code. It takes the CPU from the environment variable TOSAJIT_EMULATED_CPU.
"""

import math
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import tosajit


@dataclass(frozen=True)
class Machine:
    target: str
    cpu: str
    gcc: str
    """The triple of the GCC that links for it."""
    emulated: str
    """A QEMU CPU that has no more than its features."""
    flags: tuple[str, ...] = ("-static",)

    @property
    def compiler(self) -> str:
        return f"{self.gcc}-gcc"

    @property
    def emulator(self) -> str:
        return f"qemu-{self.gcc.partition('-')[0]}"


# QEMU's `max` less SVE is nearest to Neoverse N2, whose SVE our code does not use.
MACHINES = {
    each.cpu: each
    for each in (
        Machine("aarch64-linux-gnu", "cortex-a53", "aarch64-linux-gnu", "cortex-a53"),
        Machine("aarch64-linux-gnu", "cortex-a76", "aarch64-linux-gnu", "cortex-a76"),
        Machine("aarch64-linux-gnu", "neoverse-n2", "aarch64-linux-gnu", "max,sve=off,sme=off"),
        Machine("armv7-linux-gnueabihf", "cortex-a9", "arm-linux-gnueabihf", "cortex-a9"),
        Machine("x86_64-linux-gnu", "x86-64-v2", "x86_64-linux-gnu", "Nehalem"),
    )
}

# Android's objects run with another C library of the same calling convention: glibc, or for softfp, newlib.
_SOFTFP = ("-march=armv7-a+simd", "-mfloat-abi=softfp", "--specs=rdimon.specs", "-z", "noexecstack")
_NATIVE = MACHINES["cortex-a53" if platform.machine() == "aarch64" else "x86-64-v2"]
_MUSL = _NATIVE.gcc.replace("gnu", "musl")
SYSTEMS = {
    "arm64-v8a": replace(MACHINES["cortex-a76"], target="aarch64-linux-android"),
    "armeabi-v7a": replace(MACHINES["cortex-a9"], target="armv7-linux-androideabi", gcc="arm-none-eabi", flags=_SOFTFP),
    "android-x86_64": replace(MACHINES["x86-64-v2"], target="x86_64-linux-android"),
    "musl": replace(_NATIVE, target=_MUSL, gcc=_MUSL),
}

_ALL = MACHINES | SYSTEMS
_MAIN = Path(__file__).with_name("emulated.c")


def missing_tools(name: str) -> list[str]:
    return [tool for tool in (_ALL[name].compiler, _ALL[name].emulator) if not shutil.which(tool)]


def link(name: str, folder: Path, *arguments: str | Path) -> list[str]:
    """Compile and link a C program, and give the command that runs it."""
    machine = _ALL[name]
    program = folder / "program"
    is_dynamic = any(str(each).endswith(".so") for each in arguments)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", *([f"-Wl,-rpath,{folder}"] if is_dynamic else machine.flags)]
    subprocess.run([machine.compiler, *flags, "-I", folder, "-o", program, *arguments, "-lm"], check=True)
    libraries = [] if machine.gcc.startswith(platform.machine()) else ["-L", f"/usr/{machine.gcc}"]
    return [machine.emulator, *libraries, "-cpu", machine.emulated, str(program)]


class Program:
    """A running copy of a model, called like a compiled one. It keeps its state between calls."""

    def __init__(self, model: Any, name: str, **options: Any) -> None:
        machine = _ALL[name]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            code, header = tosajit.build(model, folder, name="model", target=machine.target, cpu=machine.cpu, **options)
            self.inputs, self.outputs = (tensors(header.read_text(), side) for side in ("INPUT", "OUTPUT"))
            sizes = [str(math.prod(shape) * dtype.itemsize) for dtype, shape in self.inputs + self.outputs]
            command = [*link(name, folder, _MAIN, code), *sizes]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._read(1)  # it has started, so its file may go

    def _read(self, size: int) -> bytes:
        assert self._process.stdout
        if len(data := self._process.stdout.read(size)) < size:
            raise RuntimeError(f"the emulated program ended with status {self._process.wait()}")
        return data

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        self._send(inputs)
        return self._receive()

    def _send(self, inputs: Sequence[np.ndarray]) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"\0" + b"".join(x.tobytes() for x in inputs))
        self._process.stdin.flush()

    def _receive(self) -> list[np.ndarray]:
        return [
            np.frombuffer(self._read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
            for dtype, shape in self.outputs
        ]

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self._process.communicate()


def tensors(header: str, side: str) -> list[tuple[np.dtype, tuple[int, ...]]]:
    found = re.findall(rf"/\* (\w+)\[(.*)\] \*/\n#define MODEL_{side}_", header)
    return [(np.dtype(dtype), tuple(map(int, re.findall(r"\d+", shape)))) for dtype, shape in found]


class Interpreter:
    program_class: Any = Program

    def __init__(self, model_path: str, num_threads: int = 1, **options: Any) -> None:
        self._program = self.program_class(
            model_path, os.environ["TOSAJIT_EMULATED_CPU"], threads=num_threads or 1, **options
        )
        self._values = [np.zeros(shape, dtype) for dtype, shape in self._program.inputs + self._program.outputs]
        self._inputs = len(self._program.inputs)

    def allocate_tensors(self) -> None:
        """The program's memory is static."""

    def _details(self) -> list[dict[str, Any]]:
        return [{"index": i, "shape": x.shape, "dtype": x.dtype.type} for i, x in enumerate(self._values)]

    def get_input_details(self) -> list[dict[str, Any]]:
        return self._details()[: self._inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return self._details()[self._inputs :]

    def set_tensor(self, index: int, value: np.ndarray) -> None:
        self._values[index] = value

    def invoke(self) -> None:
        self._values[self._inputs :] = self._program(*self._values[: self._inputs])

    def get_tensor(self, index: int) -> np.ndarray:
        return self._values[index]
