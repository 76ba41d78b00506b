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
from pathlib import Path
from typing import Any

import numpy as np

import tosajit

# For each CPU: the triple, and a QEMU CPU that has no more than its features. QEMU's `max` less SVE is nearest to
# Neoverse N2, whose SVE our code does not use.
MACHINES = {
    "cortex-a53": ("aarch64-linux-gnu", "aarch64", "cortex-a53"),
    "cortex-a76": ("aarch64-linux-gnu", "aarch64", "cortex-a76"),
    "neoverse-n2": ("aarch64-linux-gnu", "aarch64", "max,sve=off,sme=off"),
    "cortex-a9": ("arm-linux-gnueabihf", "arm", "cortex-a9"),
    "x86-64-v2": ("x86_64-linux-gnu", "x86_64", "Nehalem"),
}

_MAIN = Path(__file__).with_name("emulated.c")


def _tools(cpu: str) -> tuple[str, str]:
    triple, architecture, _ = MACHINES[cpu]
    return "gcc" if architecture == platform.machine() else f"{triple}-gcc", f"qemu-{architecture}"


def missing_tools(cpu: str) -> list[str]:
    return [tool for tool in _tools(cpu) if not shutil.which(tool)]


def link(cpu: str, folder: Path, *arguments: str | Path) -> list[str]:
    """Compile and link a C program, and give the command that runs it."""
    (compiler, emulator) = _tools(cpu)
    program = folder / "program"
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-static", "-I", folder, "-o", program]
    subprocess.run([compiler, *flags, *arguments, "-lm"], check=True)
    return [emulator, "-cpu", MACHINES[cpu][2], str(program)]


class Program:
    """A running copy of a model, called like a compiled one. It keeps its state between calls."""

    def __init__(self, model: Any, cpu: str, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            code, header = tosajit.build(model, folder, name="model", cpu=cpu, **options)
            self.inputs, self.outputs = (_tensors(header.read_text(), side) for side in ("INPUT", "OUTPUT"))
            sizes = [str(math.prod(shape) * dtype.itemsize) for dtype, shape in self.inputs + self.outputs]
            command = [*link(cpu, folder, _MAIN, code), *sizes]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._read(1)  # it has started, so its file may go

    def _read(self, size: int) -> bytes:
        assert self._process.stdout
        if len(data := self._process.stdout.read(size)) < size:
            raise RuntimeError(f"the emulated program ended with status {self._process.wait()}")
        return data

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        assert self._process.stdin
        self._process.stdin.write(b"\0" + b"".join(x.tobytes() for x in inputs))
        self._process.stdin.flush()
        return [
            np.frombuffer(self._read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
            for dtype, shape in self.outputs
        ]

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self._process.communicate()


def _tensors(header: str, side: str) -> list[tuple[np.dtype, tuple[int, ...]]]:
    found = re.findall(rf"/\* (\w+)\[(.*)\] \*/\n#define MODEL_{side}_", header)
    return [(np.dtype(dtype), tuple(map(int, re.findall(r"\d+", shape)))) for dtype, shape in found]


class Interpreter:
    def __init__(self, model_path: str, num_threads: int = 1, **options: Any) -> None:
        self._program = Program(model_path, os.environ["TOSAJIT_EMULATED_CPU"], **options)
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
