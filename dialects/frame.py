"""The one argument of a compiled model's entry point: an array of pointer-sized slots. This loads without MLIR."""

from enum import IntEnum

ENTRY = "tosajit_run"

STOPPED = -1
"""The status of a run that leaves its loops early. It does not change the state."""


class Slot(IntEnum):
    WEIGHTS = 0
    ARENA = 1
    """The planned activations, followed by one scratch area for each thread. Callers at the same time each have one."""
    STATE = 2
    INPUTS = 3
    """An array of pointers."""
    OUTPUTS = 4
    POOL = 5
    """The threads, for a model that was compiled for several."""
    TICKS = 6
    """A 64-bit counter for each step, for a model that was compiled for profiling."""
    FUEL = 7
    """An i32. Unless it is 0, loops take their estimated cycles from it, and stop when it runs out."""
    STATUS = 8
    """An i32, which starts as 0. A step that fails sets it to its own number, counted from 1."""
