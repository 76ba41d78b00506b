"""The one record that goes from the caller to every pass. It loads without MLIR."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from .custom_ops import CustomOp
from .signature import Tie
from .target import Target

PassLike = str | Callable[[Any], object]
"""One of our passes or one of MLIR's, in MLIR's syntax, or a function that changes an `mlir.ir.Module`."""

Kernels = Literal["reference", "micro"]
"""Whose integers a model gives: those of LiteRT's reference kernels, or those of tflite-micro's."""


@dataclass(frozen=True)
class Tuning:
    """What a user asks for one layer. What is not stated is left to the cost model."""

    tile: tuple[int, int] | None = None
    """Pixels and channels."""
    strip: int | None = None
    winograd: bool | None = None
    in_place: bool | None = None
    """Whether an integer depthwise convolution reads its input where it lies."""
    skip_zeros: bool | None = None
    """Whether a float product leaves out the inputs that are 0."""
    fuse: bool = True
    """Whether its kernels may take in other layers, and be taken into theirs."""
    merge_pixels: bool = True


@dataclass(frozen=True)
class Options:
    """All that a compilation depends on, beside the model and its shapes."""

    target: Target
    opt_level: int = 2
    signature: str | None = None
    threaded: bool = False
    """Whether threads share each step, which then needs tasks that divide evenly. It changes no result."""
    profiled: bool = False
    exported: str | None = None
    """The prefix of the C functions, if the object code is for a C program."""
    shared: bool = False
    """Whether that code is for a shared library, which checks the CPU that it finds itself on."""
    most_threads: int = 1
    """How many that code may start."""
    passes: tuple[PassLike, ...] = ()
    schedule: tuple[tuple[str, Tuning], ...] = ()
    """By layer name."""
    custom_ops: tuple[CustomOp, ...] = ()
    state: tuple[Tie, ...] | bool = False
    """With True, each input is tied to the output of the same name."""
    rounding: Kernels = "reference"

    @cached_property
    def _tunings(self) -> dict[str, Tuning]:
        return dict(self.schedule)

    def tuning(self, layer: str) -> Tuning:
        return self._tunings.get(layer, _UNTUNED)


_UNTUNED = Tuning()
