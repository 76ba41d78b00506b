#!/usr/bin/env python3
"""Time an uncached compile in a new process, imports included, beside IREE's of the same TOSA if it is given."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tosajit

IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
]
OURS = "import sys, tosajit; tosajit.compile(sys.argv[1], cache=False)"


def seconds(command: list[str | Path], runs: int) -> float:
    """The least of some runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--iree", metavar="PATH", help="iree-compile")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    for model in arguments.models:
        ours = seconds([sys.executable, "-c", OURS, model], arguments.runs)
        line = f"{model.stem}: tosajit {ours:.2f} s"
        if arguments.iree:
            with tempfile.TemporaryDirectory() as folder:
                source = Path(folder, "model.mlir")  # IREE's newer MLIR reads the generic form
                source.write_text(tosajit.lower(model, "tosa").operation.get_asm(print_generic_op_form=True))
                theirs = seconds(
                    [arguments.iree, source, *IREE_FLAGS, "-o", Path(folder, "model.vmfb")], arguments.runs
                )
            line += f", IREE {theirs:.2f} s, {theirs / ours:.1f} times as long"
        print(line, flush=True)


if __name__ == "__main__":
    main()
