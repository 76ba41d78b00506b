"""Machine code for finished kernels, made in other threads while Python generates the next ones."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mlir import ir

from tosajit.dialects.modules import declare_function, name_of
from tosajit.dialects.target import Target

from .codegen import Unit, to_llvm
from .system import cores

_BATCH = 4  # kernels in an object file, each of which has a fixed cost
_MOST_THREADS = 3  # more than Python can keep busy


class Emitter:
    """MLIR stays in the caller's thread, because its context has no locks. The others get LLVM IR as text.

    What goes into which file depends only on the order of the kernels, so the result is the same on every run.
    """

    def __init__(self, target: Target) -> None:
        self._target, self._threads = target, ThreadPoolExecutor(min(cores(), _MOST_THREADS), "tosajit-emitter")
        self._waiting: list[ir.Operation] = []
        self._objects: list[Callable[[], bytes]] = []

    def take(self, function: ir.Operation) -> None:
        """Sooner or later this may move the function out of its module, and leave a declaration in its place."""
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
        work = partial(self._emit, to_llvm(batch))
        try:
            self._objects.append(self._threads.submit(work).result)
        except RuntimeError:  # there are no more threads, or the interpreter is shutting down
            self._objects.append(work)

    def _emit(self, text: str) -> bytes:
        return Unit(text, self._target).object_code()

    def objects(self) -> list[bytes]:
        """Wait for all that was moved out."""
        return [result() for result in self._objects]

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
