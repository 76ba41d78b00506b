"""Types and attributes are made and read once in a compilation, however many layers have them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from mlir import ir

F = TypeVar("F", bound=Callable[..., Any])

_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("results", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """The results keep their MLIR context alive, so they last no longer than this."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def remembered(function: F) -> F:
    """For a pure function of hashable values, whose result nobody changes."""

    @wraps(function)
    def recall(*arguments: Hashable) -> Any:
        if (results := _results.get()) is None:
            return function(*arguments)
        if (found := results.get(key := (function, ir.Context.current, arguments))) is None:
            found = results[key] = function(*arguments)
        return found

    return cast(F, recall)
