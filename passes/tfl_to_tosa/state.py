"""Tensors that live from call to call."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.boundary import State
from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend
from tosajit.dialects.tosa import Tensor

from .operands import Format, hold


class Variables:
    """Each variable becomes one more argument of the function, and its last value one more result."""

    def __init__(self, entry: ir.Block) -> None:
        self._entry = entry
        self._first_values: dict[str, Tensor] = {}
        self._arguments: dict[str, Tensor] = {}
        self._resources: list[str] = []
        self._initializing = False
        self._current: dict[str, Tensor] = {}
        self.writes: list[str] = []
        """The name in each write so far."""

    @property
    def declared(self) -> list[State]:
        return [State(name, np.asarray(self._first_values[name].data)) for name in self._arguments]

    def handle(self, name: str) -> Tensor:
        """A resource variable's number, which is always a constant."""
        if name not in self._resources:
            self._resources.append(name)
        return tosa.constant(self._resources.index(name), "i32")

    def name_of(self, handle: Tensor) -> str:
        known = handle.data is not None and handle.size == 1 and 0 <= handle.data.item() < len(self._resources)
        require(known, "expected a handle from VAR_HANDLE, found one that is only known at run time")
        return self._resources[np.asarray(handle.data).item()]

    def exists(self, name: str) -> bool:
        return name in self._first_values

    def declare(self, name: str, shape: Sequence[int], format: Format, first: int = 0) -> None:
        """Add a variable, unless it exists. After a reset TFLite stores `first` in each element."""
        require(math.prod(shape), f"the variable '{name}' is empty")
        if not self.exists(name):
            fill = np.asarray(hold(np.array(first), format).data)
            spend("generated_bytes", math.prod(shape) * fill.itemsize, f"the first value of the variable '{name}'")
            self._first_values[name] = tosa.constant(np.broadcast_to(fill, shape), format.element)

    def read(self, name: str) -> Tensor:
        first = self._first_values[name]
        if self._initializing:
            return first
        if name not in self._arguments:
            self._arguments[name] = tosa.wrap(self._entry.add_argument(first.type, ir.Location.unknown()))
        return self._current.get(name, self._arguments[name])

    def write(self, name: str, value: Tensor) -> None:
        self.writes.append(name)
        before = self.read(name).type
        found = f"the variable '{name}' is {before}, then {value.type}"
        require(value.type == before, f"a size that depends on data: {found}")
        if self._initializing:
            require(value.data is not None, f"the first value of the variable '{name}' is only known at run time")
            self._first_values[name] = value
        else:  # never a constant, which a loop's body would take for its value at every step
            self._current[name] = tosa.wrap(value.use())

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """Inside, reads and writes go to the first values, at compile time."""
        before, self._initializing = self._initializing, True
        try:
            with tosa.folding_everything():
                yield
        finally:
            self._initializing = before

    @contextmanager
    def region(self) -> Iterator[None]:
        """What is written inside a branch or a loop's body is not visible outside it."""
        before = dict(self._current)
        try:
            yield
        finally:
            self._current = before
