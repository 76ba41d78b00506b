#!/usr/bin/env python3
"""Run each model's `build --python` folder under QEMU, in an AArch64 Python with NumPy alone, and compare with LiteRT.

Integers must equal those of the reference kernels, and floats be within 1e-4 of their largest magnitude.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tosajit

ON_THE_BOARD = """
import importlib.util, platform
import net, numpy as np

assert platform.machine() == "aarch64" and not importlib.util.find_spec("llvmlite")
interpreter = net.Interpreter(num_threads=2)
for details, x in zip(interpreter.get_input_details(), np.load("inputs.npz").values()):
    interpreter.set_tensor(details["index"], x)
interpreter.invoke()
np.savez("outputs.npz", *(interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()))
"""


def reference(model: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Seeded inputs, and LiteRT's outputs."""
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    rng, inputs = np.random.default_rng(0), []
    for details in interpreter.get_input_details():
        dtype = np.dtype(details["dtype"])
        inputs.append((rng.random(details["shape"]) * (127 if dtype.itemsize == 1 else 1)).astype(dtype))
        interpreter.set_tensor(details["index"], inputs[-1])
    interpreter.invoke()
    return inputs, [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def emulated(model: Path, inputs: list[np.ndarray], cpu: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        tosajit.build(model, folder, name="net", cpu=cpu, python=True)
        np.savez(Path(folder, "inputs.npz"), *inputs)
        command = [str(Path(__file__).resolve().with_name("aarch64_python")), "--numpy-only", "-c", ON_THE_BOARD]
        subprocess.run(command, cwd=folder, env=os.environ | {"QEMU_CPU": cpu}, check=True)
        return list(np.load(Path(folder, "outputs.npz")).values())


def agree(got: np.ndarray, want: np.ndarray) -> bool:
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    return bool(np.abs(got - want).max() <= 1e-4 * np.abs(want).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--cpu", default="cortex-a76", help="a name that QEMU knows too")
    arguments = parser.parse_args()
    failures = 0
    for model in arguments.models:
        inputs, wanted = reference(model)
        outputs = emulated(model, inputs, arguments.cpu)
        is_same = all(agree(got, want) for got, want in zip(outputs, wanted, strict=True))
        print(f"{'same' if is_same else 'DIFFERS':8}{model.name}", flush=True)
        failures += not is_same
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
