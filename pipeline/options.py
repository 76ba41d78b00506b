"""What a compilation depends on, beside the model, and the checks on what users pass for it."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tosajit.dialects.errors import InputError
from tosajit.dialects.target import Target

from .cpus import host

InputShapes = Mapping[Any, Sequence[int]]
"""Shapes by an input's name, its name in a signature, or its position."""


@dataclass(frozen=True)
class Options:
    target: Target = field(default_factory=host)
    opt_level: int = 2
    signature: str | None = None
    threaded: bool = False
    profiled: bool = False
    exported: str | None = None
    """The prefix of the C functions, if the object code is for a C program."""

    def __post_init__(self) -> None:
        if self.opt_level not in (0, 1, 2, 3):
            raise InputError(f"opt_level: expected 0, 1, 2 or 3, found {self.opt_level!r}")
        if not isinstance(self.signature, str | None):
            raise InputError(f"signature: expected a name, found {self.signature!r}")


def checked_threads(threads: Any) -> int:
    if not hasattr(threads, "__index__") or threads < 1:
        raise InputError(f"threads: expected an integer of 1 or more, found {threads!r}")
    return operator.index(threads)


def checked_shapes(input_shapes: Any) -> dict[str | int, tuple[int, ...]]:
    """A copy made of plain strings and integers."""
    try:
        return {
            key if isinstance(key, str) else operator.index(key): tuple(map(operator.index, shape))
            for key, shape in ({} if input_shapes is None else input_shapes).items()
        }
    except (TypeError, AttributeError):
        expected = "a mapping from names or positions to lists of integers"
        raise InputError(f"input_shapes: expected {expected}, found {input_shapes!r}") from None
