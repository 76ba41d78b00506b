"""What compiled code and its runtime agree on. This loads without MLIR."""

from dataclasses import dataclass
from enum import IntEnum

ENTRY = "tosajit_run"

STOPPED = -1
"""The status of a run that ends early. It does not change the state."""

LARGE_BLOCK = 16 << 10
"""Bytes of weights that are worth a file of their own."""


class Slot(IntEnum):
    """The entry point's one argument, the frame, is an array of pointer-sized slots."""

    WEIGHTS = 0
    """An array of pointers to their blocks."""
    ARENA = 1
    """The planned activations, followed by one scratch area for each thread. Callers at the same time each have one."""
    STATE = 2
    INPUTS = 3
    """An array of pointers."""
    OUTPUTS = 4
    POOL = 5
    """The pool and how many of its threads to use, for a model that was compiled for several."""
    TICKS = 6
    """A 64-bit counter for each step, for a model that was compiled for profiling."""
    FUEL = 7
    """An i32. Unless it is 0, loops take their estimated cycles from it, and stop when it runs out."""
    STATUS = 8
    """An i32, which starts as 0. A step that fails sets it to its own number, counted from 1."""
    CALLBACK = 9
    """A function that runs a user's. It takes pointer-sized words: the step's number, then the addresses of its output
    and of its inputs."""


@dataclass(frozen=True)
class Interface:
    """What the caller of a kernel's function must know beside its form."""

    scratch: tuple[tuple[str, int], ...]
    """The element type and the size of each buffer that follows its operands."""
    tasks: int
    faults: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """One call of a kernel."""

    name: str
    """The symbol of its function in the assembly."""
    layers: tuple[str, ...]
    kernel: str
    macs: int
    """The multiply-adds of its layer's definition."""
    owner: str
    """The layer whose multiply-adds those are, if there are any."""
    blamed: str
    """The layer to name if it fails."""
    fault: str
    """How it can fail, if it can."""
    callback: str = ""
    """If it gives a result of a user's NumPy function, the `CustomNode` as JSON."""
    result: int = 0
    """Which of those results."""
