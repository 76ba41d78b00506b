"""Shorter TOSA, for a compilation in which only our own passes will read it. They make the same kernels of it.

The idioms of hybrid layers are at once the ops that `find-idioms` would make of them, and ops share their shapes and
shifts. That spares a language model two thirds of its ops.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mlir import ir

_made: ContextVar[dict[Hashable, ir.Value] | None] = ContextVar("made", default=None)


@contextmanager
def abridged() -> Iterator[None]:
    token = _made.set({})
    try:
        yield
    finally:
        _made.reset(token)


def is_abridged() -> bool:
    return _made.get() is not None


def shared(key: Hashable, make: Callable[[], ir.Value]) -> ir.Value:
    """A constant that `key` describes. Only a function's own block shares them, since a region may be a mere trial."""
    if (made := _made.get()) is None:
        return make()
    block = ir.InsertionPoint.current.block
    if (value := made.get((block, key))) is None:
        value = make()
        if block.owner.operation.name == "func.func":
            made[block, key] = value
    return value
