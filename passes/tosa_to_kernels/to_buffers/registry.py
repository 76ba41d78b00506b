"""The TOSA ops that become kernels or views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosajit.dialects.errors import require
from tosajit.dialects.kernel import Ref, View


@dataclass(frozen=True)
class Op:
    """A TOSA op, or a `tosa.custom` of ours under its own name."""

    name: str
    attributes: dict[str, Any]
    results: list[View]

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def result(self) -> View:
        return self.results[0]

    def for_nan(self, name: str, x: Ref) -> str:
        """The body's op of that name, or its twin that ignores NaN if this op does."""
        ignores_nan = self.attributes.get("nan_mode") == "IGNORE" and x.element.is_float
        return f"{name}_number" if ignores_nan else name


Reader = Callable[..., Ref | Sequence[Ref]]
READERS: dict[str, Reader] = {}


def reads(*names: str) -> Callable[[Reader], Reader]:
    """Register a function from a builder, an op and its operands to its results. A shape operand is a tuple."""

    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def known(ref: Ref, what: str) -> np.ndarray:
    require(ref.is_constant, f"expected a constant for {what}")
    return ref.values


def zero_point(ref: Ref, unsigned: bool = False) -> int:
    values = known(ref, "a zero point")
    return int((values.view(f"u{values.itemsize}") if unsigned else values).flat[0])
