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
def collector_paused() -> Iterator[None]:
    """Importing and running the compiler makes many objects and little cyclic garbage. Other threads might."""
    if not gc.isenabled() or threading.active_count() > 1:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def preload() -> None:
    """Import TFLite's schema while another thread loads MLIR's libraries. An `import` would hold the GIL for both."""
    if "mlir.ir" in sys.modules or not (package := importlib.util.find_spec("mlir")):
        return
    for folder in package.submodule_search_locations or ():
        for library in Path(folder, "_mlir_libs").glob("_mlir.*so"):
            loader = threading.Thread(target=ctypes.CDLL(None).dlopen, args=(bytes(library), sys.getdlopenflags()))
            with suppress(RuntimeError):  # without a thread, MLIR's own import does the work
                loader.start()
                importlib.import_module("tflite")
                loader.join()
