"""The memory and the threads of the process's one pool, whose code is in pool.ll."""

import ctypes
import os
import weakref

import numpy as np

from ..host.locks import new_lock
from .code import NativeCode

MOST_THREADS = 1024

# Positions of 64-bit words in pool.ll's %Pool and %Seat.
_MUTEX = 48
_CONDITION = 64
_SEATS = 80
_SEAT_WORDS = 16
_WORDS = _SEATS + MOST_THREADS * _SEAT_WORDS

_libc = ctypes.CDLL(None)
_libc.aligned_alloc.restype = ctypes.POINTER(ctypes.c_uint64)
_joining = new_lock()
_living: "weakref.WeakSet[_Pool]" = weakref.WeakSet()
"""The pool, for as long as a team has it."""


class Team:
    """A model's part of the pool: the caller and the first `threads - 1` workers. `code` is the model's."""

    def __init__(self, code: NativeCode, threads: int) -> None:
        with _joining:
            self._pool = next(iter(_living), None) or _Pool(code)
            self._pool.grow(threads)
        self._words = np.array([self._pool.address, threads], np.uint64)
        self.address = self._words.ctypes.data
        self.share = code.address("tosajit_share")


class _Pool:
    """Native workers, which end when this object does."""

    def __init__(self, code: NativeCode) -> None:
        self._code = code
        self._work = ctypes.c_void_p(code.address("tosajit_work"))
        # Not Python's memory, which an exit would free while the workers may still spin on it.
        self._words = np.ctypeslib.as_array(_libc.aligned_alloc(128, 8 * _WORDS), (_WORDS,))
        self._words[:] = 0
        self._workers: list[ctypes.c_void_p] = []
        self._threads = 1
        self.address = self._words.ctypes.data
        self.restart()
        _living.add(self)
        weakref.finalize(self, _stop, code, self._words, self._workers).atexit = False

    def restart(self) -> None:
        """For memory in any state, and with no threads."""
        threads = self._threads
        self._threads = 1
        self._words[: _SEATS + threads * _SEAT_WORDS] = 0
        self._workers.clear()
        _libc.pthread_mutex_init(self._pointer(_MUTEX), None)
        _libc.pthread_cond_init(self._pointer(_CONDITION), None)
        self.grow(threads)

    def grow(self, threads: int) -> None:
        for number in range(self._threads, threads):
            self._threads = number + 1
            seat = _SEATS + number * _SEAT_WORDS
            worker = ctypes.c_void_p()
            self._words[seat + 1 : seat + 3] = self.address, number
            if _libc.pthread_create(ctypes.byref(worker), None, self._work, self._pointer(seat)) == 0:
                self._workers.append(worker)  # without it, the caller does its share

    def _pointer(self, word: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.address + 8 * word)


def _stop(code: NativeCode, words: np.ndarray, workers: list[ctypes.c_void_p]) -> None:
    code.function("tosajit_stop")(words.ctypes.data)
    for worker in workers:
        _libc.pthread_join(worker, None)
    _libc.free(ctypes.c_void_p(words.ctypes.data))


def _restart() -> None:
    """A forked child has the pool's memory and none of its threads."""
    for pool in _living:
        pool.restart()


os.register_at_fork(after_in_child=_restart)
