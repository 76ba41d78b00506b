"""Machine code for finished kernels, made in other threads while Python generates the next ones."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

from mlir import ir

from tosajit.dialects.modules import declare_function, name_of
from tosajit.dialects.target import Target
from tosajit.passes.vector_to_llvm import convert_to_llvm

from ..host.locks import stop_if_ending
from ..host.system import cores
from .codegen import Unit, translate

_BATCH = 4  # kernels in an object file, each of which has a fixed cost
_MOST_THREADS = 3  # more than Python can keep busy


class Emitter:
    """MLIR stays in the caller's thread, because its context has no locks. The others get LLVM IR as text.

    What goes into which file depends only on the order of the kernels, so the result is the same on every run.
    The threads are our own, since Python's executors take no work once the main thread has returned.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._waiting: list[ir.Operation] = []
        self._objects: list[Future[bytes]] = []
        self._jobs: SimpleQueue[tuple[str, Future[bytes]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._most_threads = min(cores(), _MOST_THREADS)

    def take(self, function: ir.Operation) -> None:
        """Sooner or later this may move the function out of its module, and leave a declaration in its place."""
        stop_if_ending()
        self._waiting.append(function)
        if self._objects and len(self._waiting) < _BATCH:  # the first goes alone, to start the other core early
            return
        batch = ir.Module.create()
        for each in self._waiting:
            with ir.InsertionPoint(each):
                declare_function(name_of(each), each.attributes["function_type"].value)
            del each.attributes["llvm.linkage"]
            batch.body.append(each)
        self._waiting.clear()
        self._objects.append(Future())
        convert_to_llvm(batch)
        self._jobs.put((translate(batch), self._objects[-1]))
        if len(self._threads) < self._most_threads:
            thread = threading.Thread(target=self._work, name="tosajit-emitter", daemon=True)
            with suppress(RuntimeError):  # there are no more threads, or the interpreter is shutting down
                thread.start()
                self._threads.append(thread)

    def _work(self) -> None:
        for text, result in iter(self._jobs.get, None):
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(Unit(text, self._target).object_code())
                except BaseException as error:
                    result.set_exception(error)
        self._jobs.put(None)  # for the next thread

    def objects(self) -> list[bytes]:
        """Wait for all that was moved out."""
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
