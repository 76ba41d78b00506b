"""Sharing work that needs no interpreter, such as hashing and copying, among a few cores."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from .system import cores

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # which use up the memory's bandwidth


def spread(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """As `map`. The caller works too, since there may be no more threads, or the interpreter may be shutting down."""
    if len(items) < 2:
        return list(map(function, items))
    waiting = enumerate(items)
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors and (job := next(waiting, None)):
                results[job[0]] = function(job[1])
        except BaseException as error:
            errors.append(error)

    helpers = []
    for _ in range(min(len(items), cores(), _MOST_THREADS) - 1):
        with suppress(RuntimeError):
            (helper := threading.Thread(target=work, name="tosajit-helper", daemon=True)).start()
            helpers.append(helper)
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]
