"""Loading machine code into this process."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm
import numpy as np

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # a call through it releases the GIL


def aligned_bytes(size: int, alignment: int = 64) -> np.ndarray:
    block = np.zeros(size + alignment, np.uint8)
    start = -block.ctypes.data % alignment
    return block[start : start + size]


class NativeCode:
    """Object files, linked in memory until this object goes.

    Callers come first: LLVM reaches a symbol that it has not seen yet through a stub, which works at any distance.
    """

    def __init__(self, *objects: bytes) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for content in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str) -> Callable[[int], int]:
        """A function from a pointer to an integer."""
        return _SIGNATURE(self.address(name))
