"""Machine code for finished kernels, made in other threads while Python generates the next ones."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue

import llvmlite.binding as llvm

from tosajit.dialects.target import Target

from ..host.system import cores
from .codegen import Unit, machine_for

Job = Callable[[llvm.TargetMachine], bytes]

_MOST_THREADS = 3  # more than Python can keep busy


class Emitter:
    """Its threads get optimised modules. They could wait 5 ms for the interpreter after each call, so they make few.

    The threads are our own, since Python's executors take no work once the main thread has returned.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._objects: list[Future[bytes]] = []
        self._jobs: SimpleQueue[tuple[Job, Future[bytes]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._most_threads = min(cores(), _MOST_THREADS)

    @cached_property
    def _machine(self) -> llvm.TargetMachine:
        """The caller's, which needs none if all kernels are in the cache."""
        return machine_for(self._target)

    def submit(self, text: str) -> None:
        self._start(Unit(text, self._target, self._machine).object_code)

    def submit_unit(self, unit: Unit) -> None:
        """With a machine of its own. The caller must leave it alone from now on."""
        self._start(lambda _: unit.object_code())

    def _start(self, job: Job) -> None:
        self._objects.append(Future())
        self._jobs.put((job, self._objects[-1]))
        if len(self._threads) < self._most_threads:
            thread = threading.Thread(target=self._work, name="tosajit-emitter", daemon=True)
            with suppress(RuntimeError):  # there are no more threads, or the interpreter is shutting down
                thread.start()
                self._threads.append(thread)

    def _work(self) -> None:
        machine = machine_for(self._target)
        for job, result in iter(self._jobs.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(job(machine))
                except BaseException as error:
                    result.set_exception(error)
        self._jobs.put(None)  # for the next thread

    def objects(self) -> list[bytes]:
        """Wait for the object file of each, in order."""
        self._jobs.put(None)
        if not self._threads:
            self._work()
        return [result.result() for result in self._objects]

    def close(self) -> None:
        for result in self._objects:
            result.cancel()
        self._jobs.put(None)
        for thread in self._threads:
            thread.join()
