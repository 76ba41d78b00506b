"""The first import of MLIR's extension modules, which abort the process if an exception interrupts them."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .locks import compiling

_EXTENSIONS = ("mlir.ir", "mlir._mlir_libs._mlirDialectsQuant", "mlir._mlir_libs._mlirDialectsLLVM")


@contextmanager
def in_use() -> Iterator[None]:
    """Around the import of a module that imports MLIR, and the work that it does."""
    load()
    with compiling():
        yield


def load() -> None:
    """Python raises KeyboardInterrupt only in the main thread, so that one leaves the import to another and waits."""
    if _EXTENSIONS[-1] in sys.modules or threading.current_thread() is not threading.main_thread():
        return
    importer = threading.Thread(target=_import, name="tosajit-import")
    with suppress(RuntimeError):  # there are no more threads
        importer.start()
        importer.join()


def _import() -> None:
    with suppress(Exception), compiling():  # the caller's own import will meet the same error
        for name in _EXTENSIONS:
            importlib.import_module(name)
