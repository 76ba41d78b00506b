"""Getting the compiler into the process, which is a third of a small model's compile time."""

import ctypes
import gc
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WITHOUT_MLIR = (".tflite.reader", ".dialects.schedules", ".dialects.views", ".llvm_settings")
"""What the compiler needs anyway, and can import before MLIR's libraries have loaded."""


@contextmanager
def importing() -> Iterator[None]:
    """Around an import of the compiler, which may be the first."""
    if "mlir.ir" in sys.modules:
        yield
        return
    with _collector_paused():
        _preload()
        yield


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Imports make many lasting objects, which it would search in vain. Other threads might make garbage."""
    if not gc.isenabled() or threading.active_count() > 1:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # thawing moves every object to the oldest generation, without a search
            gc.freeze()
            gc.unfreeze()
        gc.enable()


def _preload() -> None:
    """Import other modules while a thread loads MLIR's libraries. An `import` would hold the GIL for both."""
    if not (package := importlib.util.find_spec("mlir")):
        return
    for folder in package.submodule_search_locations or ():
        for library in Path(folder, "_mlir_libs").glob("_mlir.*so"):
            loader = threading.Thread(target=ctypes.CDLL(None).dlopen, args=(bytes(library), sys.getdlopenflags()))
            with suppress(RuntimeError):  # without a thread, MLIR's own import does the work
                loader.start()
                for name in _WITHOUT_MLIR:
                    importlib.import_module(name, __package__)
                loader.join()
