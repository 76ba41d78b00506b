"""Observers that show a compilation: its IR in a folder, and the time of each pass."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tosajit.dialects.modules import STAGES
from tosajit.passes.manager import Observer, Printed

from ..host.files import AnyPath, write_file
from ..options import Watch

_SUFFIXES = {"llvm": ".ll", "optimize-llvm": ".ll", "asm": ".s", "llvm-to-asm": ".s"}


@contextmanager
def watching(watch: Watch) -> Iterator[list[Observer]]:
    timer = _Timer()
    observers: list[Observer] = [timer] if watch.time_passes else []
    if watch.dump_dir is not None:
        observers.append(_Dump(watch.dump_dir, watch.dump_passes))
    yield observers
    if watch.time_passes:
        timer.print()


class _Dump(Observer):
    """Writes `3-tosa.mlir` and so on and, with `every_pass`, `passes/04-tfl-to-tosa.mlir`."""

    def __init__(self, folder: AnyPath, every_pass: bool) -> None:
        self._folder = Path(folder)
        self._every_pass = every_pass
        self._count = 0

    def after_pass(self, name: str, seconds: float, printed: Printed) -> None:
        self._count += 1
        if self._every_pass:
            stem = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")[:80]
            write_file(self._folder / "passes" / f"{self._count:02}-{stem}{_SUFFIXES.get(name, '.mlir')}", printed())

    def after_stage(self, stage: str, printed: Printed) -> None:
        write_file(self._folder / f"{STAGES.index(stage) + 1}-{stage}{_SUFFIXES.get(stage, '.mlir')}", printed())


class _Timer(Observer):
    def __init__(self) -> None:
        self._times: list[tuple[str, float]] = []

    def after_pass(self, name: str, seconds: float, printed: Printed) -> None:
        self._times.append((name, seconds))

    def print(self) -> None:
        total = sum(seconds for _, seconds in self._times)
        print("      ms  share  pass", file=sys.stderr)
        for name, seconds in (*self._times, ("total", total)):
            print(f"{1000 * seconds:8.1f}  {seconds / (total or 1):5.0%}  {name}", file=sys.stderr)
