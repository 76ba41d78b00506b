#!/usr/bin/env python3
"""Time a new Python process that compiles a model uncached, beside IREE's compiler on the same TOSA if it is given."""

import argparse
import statistics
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


def seconds(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def summary(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--iree", metavar="PATH", help="iree-compile")
    parser.add_argument("--runs", type=int, default=5, help="in turns; the median and the range are given")
    arguments = parser.parse_args()
    for model in arguments.models:
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.mlir")
            tosajit.save(tosajit.lower(model, "tosa"), source, format="generic")  # which IREE's newer MLIR reads
            for _ in range(arguments.runs):
                ours.append(seconds([sys.executable, "-c", OURS, model]))
                if arguments.iree:
                    theirs.append(seconds([arguments.iree, source, *IREE_FLAGS, "-o", Path(folder, "model.vmfb")]))
        line = f"{model.stem}: {summary(ours)} s"
        if theirs:
            ratios = [other / own for other, own in zip(theirs, ours, strict=True)]
            line += f", IREE {summary(theirs)} s, ratio {summary(ratios)}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
