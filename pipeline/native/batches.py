"""The memory of the loop over a batch's samples, whose code is in batch.ll."""

from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np

from .code import NativeCode
from .threads import Team


class SampleLoop:
    def __init__(
        self,
        entry: int,
        team: Team | None,
        lanes: Sequence[tuple[np.ndarray, np.ndarray]],
        samples: int,
        sizes: list[int],
    ) -> None:
        """A lane is a frame's slots and its pointers. With several, each of the team's threads takes whole samples.

        `sizes` has the bytes of one sample of each input and output.
        """
        self.starts = np.zeros(len(sizes), np.uintp)
        """The address of each input and output."""
        places = np.array([[part.ctypes.data for part in lane] for lane in lanes], np.uintp)
        status = np.zeros(1, np.int32)
        tables = self.starts, np.array(sizes, np.uint64), places, status
        sharing = (team.share, team.address) if team else (0, 0)
        whole = samples - samples % len(lanes) if len(lanes) > 1 else 0
        addresses = (table.ctypes.data for table in tables)
        words = np.array([entry, *sharing, samples, whole, len(sizes), *addresses], np.uint64)
        self._keeps = tables, words
        self._address = words.ctypes.data
        self._run = _code().function("tosajit_run_batch")
        self.entry = _code().address("tosajit_run_batch"), self._address

    def __call__(self) -> int:
        return self._run(self._address)


@cache
def _code() -> NativeCode:
    return NativeCode.of_text(resources.files("tosajit.llvm").joinpath("batch.ll").read_text())
