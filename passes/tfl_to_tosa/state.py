"""Tensors that live from call to call."""

import numpy as np
from mlir import ir

from tosajit.dialects import tosa
from tosajit.dialects.boundary import State
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor


class Variables:
    """Each variable becomes one more argument of the function, and its last value one more result."""

    def __init__(self, entry: ir.Block) -> None:
        self._entry = entry
        self.declared: list[State] = []
        self.current: dict[str, Tensor] = {}

    def declare(self, name: str, initial: Tensor) -> None:
        """Add a variable, unless it exists. `initial` is a constant: its value after a reset."""
        if name not in self.current:
            require(initial.data is not None, f"the first value of the variable '{name}' is only known at run time")
            self.declared.append(State(name, np.asarray(initial.data)))
            self.current[name] = tosa.wrap(self._entry.add_argument(initial.type, ir.Location.unknown()))

    def write(self, name: str, value: Tensor) -> None:
        before = self.current[name].type
        require(
            value.type == before, f"a size that depends on data: the variable '{name}' is {before}, then {value.type}"
        )
        self.current[name] = value
