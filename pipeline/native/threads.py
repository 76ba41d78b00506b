"""The memory and the threads of the pool whose code is in pool.ll."""

import ctypes
import os
import weakref

import numpy as np

from .code import NativeCode, aligned_bytes

# Positions of 64-bit words in pool.ll's %Pool and %Seat.
_THREADS = 4
_STOPPING = 5
_MUTEX = 48
_CONDITION = 64
_SEATS = 80
_SEAT_WORDS = 16

_libc = ctypes.CDLL(None)
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Pool:
    """The caller and `threads - 1` native workers, which end when this object does."""

    def __init__(self, code: NativeCode, threads: int) -> None:
        self._code = code
        self._threads = threads
        self._words = aligned_bytes(8 * (_SEATS + threads * _SEAT_WORDS), 128).view(np.uint64)
        self._workers: list[ctypes.c_void_p] = []
        self.address = self._words.ctypes.data
        self._start()
        _pools.add(self)
        weakref.finalize(self, _stop, code, self._words, self._workers).atexit = False

    def _start(self) -> None:
        words = self._words
        words[:] = 0
        words[_THREADS] = self._threads
        self._workers.clear()
        _libc.pthread_mutex_init(self._pointer(_MUTEX), None)
        _libc.pthread_cond_init(self._pointer(_CONDITION), None)
        work = ctypes.c_void_p(self._code.address("tosajit_work"))
        for number in range(1, self._threads):
            seat = _SEATS + number * _SEAT_WORDS
            worker = ctypes.c_void_p()
            words[seat + 1 : seat + 3] = self.address, number
            if _libc.pthread_create(ctypes.byref(worker), None, work, self._pointer(seat)) == 0:
                self._workers.append(worker)  # without it, the caller does its share

    def _pointer(self, word: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.address + 8 * word)


def _stop(code: NativeCode, words: np.ndarray, workers: list[ctypes.c_void_p]) -> None:
    words[_STOPPING] = 1
    code.function("tosajit_publish")(words.ctypes.data)
    for worker in workers:
        _libc.pthread_join(worker, None)


def _restart_all() -> None:
    """A forked child has the pools' memory, in any state, and none of their threads."""
    for pool in _pools:
        pool._start()


os.register_at_fork(after_in_child=_restart_all)
