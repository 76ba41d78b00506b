"""The tensors that `state=` keeps inside a model from call to call."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tosajit.dialects.arrays import aligned_bytes
from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo, Tie

from .host.locks import new_lock


class State(Mapping[str, np.ndarray]):
    """By input name, the arrays that a model updates in place. They start as zeros, and you may write to them.

    Models that are compiled with one `State` share its memory, and their calls take turns.
    """

    def __init__(self, ties: Sequence[Tie] = (), infos: Sequence[TensorInfo] = ()) -> None:
        self._ties = tuple(ties)
        self._infos = tuple(infos)
        self._lock = new_lock()
        self._arrays = {
            tie.input: aligned_bytes(info.bytes).view(info.dtype).reshape(info.shape)
            for tie, info in zip(ties, infos, strict=True)
        }

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<tosajit.State of {len(self)} tensors, {sum(array.nbytes for array in self.values()):,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return _restore, (self._ties, self._infos, [array.copy() for array in self.values()])

    def _require_fit(self, infos: Sequence[TensorInfo]) -> None:
        for name, held, found in zip(self, self._infos, infos, strict=True):
            if (found.shape, found.dtype, found.quantization) != (held.shape, held.dtype, held.quantization):
                other = "another scale or zero point" if str(found) == str(held) else found
                raise InputError(f"state '{name}': expected the shared {held}, found {other}")


def checked_ties(state: Any) -> tuple[Tie, ...] | bool:
    """As `Options.state` has them."""
    if isinstance(state, State):
        return state._ties
    if state is None or isinstance(state, bool):
        return bool(state)
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for pair in state.items() for name in pair):
        expected = "True, a dictionary from inputs' names to outputs' names, or another model's state"
        raise InputError(f"state: expected {expected}, found {state!r:.200}")
    return tuple(Tie(*pair) for pair in state.items())


def _restore(ties: Sequence[Tie], infos: Sequence[TensorInfo], values: Sequence[np.ndarray]) -> State:
    state = State(ties, infos)
    for array, saved in zip(state.values(), values, strict=True):
        array[...] = saved
    return state
