"""A compiled model as plain data: all that the runtime needs, and all that the cache stores."""

from dataclasses import dataclass

import numpy as np

from tosajit.dialects.frame import Step
from tosajit.dialects.signature import Signature, TensorInfo
from tosajit.dialects.target import Target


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
    weights: tuple[np.ndarray, ...]
    """Blocks of bytes, each aligned to 64."""
    state: np.ndarray
    """The bytes of all variables after a reset."""
    variables: tuple[Variable, ...]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    signatures: tuple[Signature, ...]
    steps: tuple[Step, ...]
    arena_bytes: int
    scratch_bytes: int
    """For each thread."""
    threaded: bool
    has_loops: bool
    """Whether it has one that could run for ever without calling back into Python."""
