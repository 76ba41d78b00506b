"""Getting the compiler into the process, which is a third of a small model's compile time."""

import ctypes
import gc
import importlib.util
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def importing() -> Iterator[None]:
    """Around the compiler's first import, which makes many lasting objects for the collector to search in vain."""
    if "mlir.ir" in sys.modules:
        yield
        return
    with _collector_paused():
        _preload()
        yield


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Unless the program has paused it, or has other threads, which might make garbage."""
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
    """Import TFLite's schema while another thread loads MLIR's libraries. An `import` would hold the GIL for both."""
    if not (package := importlib.util.find_spec("mlir")):
        return
    for folder in package.submodule_search_locations or ():
        for library in Path(folder, "_mlir_libs").glob("_mlir.*so"):
            loader = threading.Thread(target=ctypes.CDLL(None).dlopen, args=(bytes(library), sys.getdlopenflags()))
            with suppress(RuntimeError):  # without a thread, MLIR's own import does the work
                loader.start()
                importlib.import_module("tflite")
                loader.join()
