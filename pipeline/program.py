"""A compiled model as plain data: all that the runtime needs, and all that the cache stores."""

from dataclasses import dataclass

import numpy as np

from tosajit.dialects.signature import Signature, TensorInfo
from tosajit.dialects.target import Target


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


@dataclass(frozen=True)
class Variable:
    name: str
    offset: int
    size: int


@dataclass(frozen=True, eq=False)
class Program:
    target: Target
    objects: tuple[bytes, ...]
    """Object files. The first has the entry point, and may call kernels in the others."""
    weights: np.ndarray
    """Bytes, aligned to 64."""
    state: np.ndarray
    """The bytes of all variables after a reset."""
    variables: tuple[Variable, ...]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    signatures: tuple[Signature, ...]
    steps: tuple[Step, ...]
    arena_bytes: int
    live_bytes: int
    """The most that is alive at once, which bounds the arena from below."""
    scratch_bytes: int
    """For each thread."""
    threaded: bool
    has_loops: bool
