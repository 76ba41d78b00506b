#!/usr/bin/env python3
"""Time an uncached compile in a new process, beside IREE's of the same TOSA if it is given.

It gives the time of the call, which includes importing MLIR, and that of the whole Python process.
"""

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
OURS = """
import sys, time, tosajit
start = time.perf_counter()
tosajit.compile(sys.argv[1], cache=False)
print(time.perf_counter() - start)
"""


def run(command: list[str | Path]) -> tuple[float, str]:
    start = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--iree", metavar="PATH", help="iree-compile")
    parser.add_argument("--runs", type=int, default=2, help="in turns; the least time counts")
    arguments = parser.parse_args()
    for model in arguments.models:
        calls, processes, theirs = [], [], []
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.mlir")
            tosajit.save(tosajit.lower(model, "tosa"), source, format="generic")  # which IREE's newer MLIR reads
            for _ in range(arguments.runs):
                process, call = run([sys.executable, "-c", OURS, model])
                calls.append(float(call))
                processes.append(process)
                if arguments.iree:
                    theirs.append(run([arguments.iree, source, *IREE_FLAGS, "-o", Path(folder, "model.vmfb")])[0])
        line = f"{model.stem}: the call {min(calls):.2f} s, the process {min(processes):.2f} s"
        if theirs:
            ratios = f"{min(theirs) / min(calls):.1f} and {min(theirs) / min(processes):.1f} times as long"
            line += f", IREE {min(theirs):.2f} s: {ratios}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
