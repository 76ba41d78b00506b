#!/usr/bin/env python3
"""Show the cycles that Arm's NPU compiler estimates for each model, from its .tflite file and from our .tosa.

    scripts/vela_cycles.py MODEL... [--npu ethos-u55-128]

It needs the extra `tosa`, and the command `vela` on the PATH. The package ethos-u-vela pins NumPy and flatbuffers, so
give it an environment of its own, as `pipx install ethos-u-vela` does.
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tosajit


class VelaError(Exception):
    pass


def cycles(model: Path, npu: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        command = ["vela", str(model.resolve()), "--accelerator-config", npu, "--output-dir", folder]
        run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        summary = next(Path(folder).glob("*_summary_*.csv"), None)
        if run.returncode or summary is None:
            last_line = run.stdout.strip().rpartition("\n")[2]
            raise VelaError(f"Vela refuses the {model.suffix} file: {last_line}")
        return int(next(csv.DictReader(summary.read_text().splitlines()))["cycles_total"])


def both(model: Path, npu: str) -> tuple[int, int]:
    with tempfile.TemporaryDirectory() as folder:
        ours = Path(folder, "model.tosa")
        tosajit.save(tosajit.lower(model, to="tosa"), ours)
        theirs = cycles(model, npu)
        if not theirs:
            raise VelaError("Vela leaves all of it to the CPU")
        return theirs, cycles(ours, npu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--npu", default="ethos-u85-256", help="one of Vela's accelerator configurations")
    arguments = parser.parse_args()
    if not shutil.which("vela"):
        sys.exit("found no command `vela`: pipx install ethos-u-vela")

    failed = False
    print(f"{'Model':40}{'.tflite':>12}{'.tosa':>12}{'Ratio':>8}")
    for model in arguments.models:
        try:
            theirs, ours = both(model, arguments.npu)
            print(f"{model.stem:40}{theirs:12,}{ours:12,}{ours / theirs:8.2f}")
        except (tosajit.Error, VelaError) as error:
            print(f"{model.stem:40}{error}")
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
