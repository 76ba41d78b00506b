"""A compiled model as plain data: all that the runtime needs, and all that the cache stores."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.frame import Step
from tosajit.dialects.signature import Signature, TensorInfo, Tie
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
    samples: int = 1
    """The code runs once for each of this many equal parts of the inputs and outputs."""
    ties: tuple[Tie, ...] = ()
    """One for each of the last inputs, which the code updates."""
    live_bytes: tuple[int, ...] = ()
    """For each step of code for a C program, the arena's bytes in use."""
    stack_bytes: int | None = None
    """What a run takes on a microcontroller."""

    def exported_arena_bytes(self, threads: int) -> int:
        """A C program's arena holds the state and the scratch too, and C has no empty arrays."""
        return max(self.state.size + self.arena_bytes + threads * self.scratch_bytes, self.target.alignment)

    def digest(self) -> bytes:
        """Of all but the machine code, which may therefore hold it."""
        digest = hashlib.sha256(repr(replace(self, objects=(), weights=(), stack_bytes=None)).encode())
        for block in (self.state, *self.weights):
            digest.update(block.data)
        return digest.digest()

    def repeated(self, samples: int) -> "Program":
        """For a batch, along the first axis."""

        def stacked(infos: tuple[TensorInfo, ...]) -> tuple[TensorInfo, ...]:
            return tuple(replace(info, shape=(samples * info.shape[0], *info.shape[1:])) for info in infos)

        steps = tuple(replace(step, macs=samples * step.macs) for step in self.steps)
        return replace(self, inputs=stacked(self.inputs), outputs=stacked(self.outputs), steps=steps, samples=samples)
