"""What users and tools may ask of a model that can run, whether as one program or in partitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.signature import Signature, TensorInfo

from .state import State

Variables = Mapping[str, np.ndarray]
"""The bytes of variables, by name."""

REMEMBERED_SHAPES = 16
"""Where inputs are resized, the models for this many sets of shapes stay loaded, however large they are."""


def checked_input(value: ArrayLike, expected: TensorInfo) -> np.ndarray:
    """The value as a contiguous, aligned array in this machine's byte order. It is never cast or reshaped."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"input '{expected.name}': expected {expected}, found no array: {error}") from None
    if expected.dtype == object and array.dtype.kind in "SU":
        array = array.astype(object)
    if array.shape != expected.shape or array.dtype.newbyteorder("=") != expected.dtype:
        raise InputError(f"input '{expected.name}': expected {expected}, found {array.dtype.name}{list(array.shape)}")
    flags = array.flags
    return (
        array
        if flags.c_contiguous and flags.aligned and array.dtype.isnative
        else array.astype(expected.dtype, order="C")
    )


class Runner(ABC):
    """Runs a model again and again on memory that the caller keeps."""

    call: Callable[[], int]
    """Run, and return the status. Any but 0 goes to `failure`."""
    resized: Mapping[int, np.ndarray] = MappingProxyType({})
    """By position, the last run's outputs that did not fit their memory, because their sizes depend on data."""

    @abstractmethod
    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        """The caller has checked the arrays."""

    def run(self) -> None:
        if status := self.call():
            raise self.failure(status)

    def failure(self, status: int) -> ExecutionError:
        """The error to raise. After this it can run again."""
        return ExecutionError(f"the run ended with status {status}")


class CompiledModel(ABC):
    """A model as native code. Call it with its inputs, by position or by name, to get a tuple of new arrays.

    Several threads may call it at once. If it has state, their calls take turns. It pickles as its source and its
    state, and is compiled for the machine where it lands, or found in that machine's cache.
    """

    def __init__(
        self,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        signatures: Sequence[Signature],
        variables: Variables,
        first_values: Variables,
        state: State,
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self._variables = variables
        self._first_values = first_values
        self.state = state
        """The tensors that `state=` has tied."""
        self._turn = state._lock if variables or state else nullcontext()
        self._positions = {name: i for signature in signatures for name, i in signature.inputs}
        self._positions |= {info.name: i for i, info in reversed(list(enumerate(inputs)))}

    @abstractmethod
    def __call__(self, /, *positional: ArrayLike, **named: ArrayLike) -> tuple[np.ndarray, ...]: ...

    @abstractmethod
    def tap(self, *layers: str | int) -> "CompiledModel":
        """A new model with the same inputs, whose outputs are the results of these layers, by name or node index.

        An index gives all of the node's results, after its fused activation. Variables start from their first values.
        """

    @abstractmethod
    def _frame(self) -> Runner: ...

    @property
    @abstractmethod
    def _bytes(self) -> int:
        """About the memory that it takes with one runner."""

    def reset(self) -> None:
        """Give every variable its first value again, and every tied tensor zeros."""
        with self._turn:
            for name, memory in self._variables.items():
                memory[:] = self._first_values[name]
            for array in self.state.values():
                array[...] = 0

    def _saved(self) -> Variables:
        with self._turn:
            return {name: memory.copy() for name, memory in self._variables.items()}

    def _checked(self, positional: Sequence[ArrayLike], named: dict[str, ArrayLike]) -> list[np.ndarray]:
        values = self._in_order(positional, named) if named or len(positional) != len(self.inputs) else positional
        return [*map(checked_input, values, self.inputs), *self.state._arrays.values()]

    def _in_order(self, positional: Sequence[ArrayLike], named: dict[str, ArrayLike]) -> list[ArrayLike]:
        expected = ", ".join(f"'{info.name}' {info}" for info in self.inputs)
        values = dict(enumerate(positional))
        for name, value in named.items():
            if name not in self._positions or self._positions[name] in values:
                problem = "twice" if name in self._positions else "instead"
                raise InputError(f"expected the inputs {expected}, found '{name}' {problem}")
            values[self._positions[name]] = value
        if len(values) != len(self.inputs):
            raise InputError(
                f"expected {len(self.inputs)} input{'s' * (len(self.inputs) != 1)} ({expected}), found {len(values)}"
            )
        return [values[i] for i in range(len(values))]

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<tosajit.CompiledModel ({inputs}) -> ({outputs})>"
