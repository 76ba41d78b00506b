"""Writing the IR to a folder as it goes down the pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tosajit.dialects.modules import STAGES

from .files import write_file

_SUFFIXES = {"llvm": ".ll", "asm": ".s"}


@dataclass
class Dump:
    """An observer that writes `3-tosa.mlir` and so on and, with `every_pass`, `passes/03-tfl-to-tosa.mlir`."""

    folder: Path
    every_pass: bool = False
    _count: int = 0

    def __call__(self, name: str, stage: str, printed: Callable[[], str]) -> None:
        text, suffix = printed(), _SUFFIXES.get(stage, ".mlir")
        self._count += 1
        write_file(self.folder / f"{STAGES.index(stage) + 1}-{stage}{suffix}", text)
        if self.every_pass:
            write_file(self.folder / "passes" / f"{self._count:02}-{name}{suffix}", text)
