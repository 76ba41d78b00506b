"""Locks that a forked child never inherits held, and compilations that the end of the process never cuts short.

`os.fork` waits until it holds every lock made here, so the child finds each free, and what it guards whole.
"""

import atexit
import logging  # noqa: F401 (MLIR's import needs its lock, and hooks that are registered earlier run later)
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakKeyDictionary

_FIRST_PATIENCE = 0.05  # seconds

_registry = threading.RLock()
_locks: "WeakKeyDictionary[threading.RLock, bool]" = WeakKeyDictionary()
"""From the oldest to the newest, each with whether the process waits for it before it ends."""
_this_thread = threading.local()
_ending = threading.Event()


def hold_at_fork(lock: "threading.RLock", *, awaited_at_exit: bool = False) -> "threading.RLock":
    with _registry:
        _locks[lock] = awaited_at_exit
    return lock


def new_lock() -> "threading.RLock":
    return hold_at_fork(threading.RLock())


@contextmanager
def compiling() -> Iterator[None]:
    """Around work in MLIR and LLVM. They have locks of their own, and abort if their libraries are torn down in use."""
    if not hasattr(_this_thread, "lock"):
        _this_thread.lock = hold_at_fork(threading.RLock(), awaited_at_exit=True)
    with _this_thread.lock:
        stop_if_ending()
        yield


def stop_if_ending() -> None:
    """End a daemon thread quietly, where that is safe, if the process is waiting to end."""
    if _ending.is_set() and threading.current_thread() is not threading.main_thread():
        raise SystemExit


@atexit.register
def _await_compilations() -> None:
    _ending.set()
    with _registry:
        awaited = [lock for lock, is_awaited in _locks.items() if is_awaited]
    for lock in awaited:
        with lock:
            pass


def _hold_all() -> None:
    """A lock's holder may need one that we have taken already. So after a while we let go, and begin with that lock."""
    first = _registry
    patience = _FIRST_PATIENCE
    while True:
        with ExitStack() as held:
            held.enter_context(first)
            for lock in _in_likely_order():
                if not lock.acquire(timeout=patience):
                    first = lock
                    break
                held.callback(lock.release)
            else:
                _this_thread.held = held.pop_all()
                return
        patience *= 2


def _in_likely_order() -> Iterator["threading.RLock"]:
    """The registry, after which no lock is added, and then the newest first: a model's before a library's."""
    yield _registry
    yield from reversed(list(_locks))


def _release_all() -> None:
    vars(_this_thread).pop("held", ExitStack()).close()


os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
