"""Shorter TOSA, for a compilation in which only our own passes will read it. They make the same kernels of it.

The idioms of hybrid layers are at once the ops that `find-idioms` would make of them, and ops share their shapes and
scalars. That spares a language model two thirds of its ops.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from mlir import ir


@dataclass
class Made:
    """What later ops of one block can use again."""

    constants: dict[Hashable, ir.Value] = field(default_factory=dict)
    shared: set[ir.Value] = field(default_factory=set)
    """The values of those."""
    repeats: dict[Hashable, object] = field(default_factory=dict)


_made: ContextVar[dict[ir.Block, Made] | None] = ContextVar("made", default=None)


@contextmanager
def abridged() -> Iterator[None]:
    token = _made.set({})
    try:
        yield
    finally:
        _made.reset(token)


def is_abridged() -> bool:
    return _made.get() is not None


def made_here() -> Made | None:
    """Only a function's own block has any, since a region may be a mere trial."""
    if (by_block := _made.get()) is None:
        return None
    block = ir.InsertionPoint.current.block
    if block not in by_block and block.owner.operation.name == "func.func":
        by_block[block] = Made()
    return by_block.get(block)


def shared(key: Hashable, make: Callable[[], ir.Value]) -> ir.Value:
    """A constant that `key` describes."""
    if (made := made_here()) is None:
        return make()
    if (value := made.constants.get(key)) is None:
        made.constants[key] = value = make()
        made.shared.add(value)
    return value
