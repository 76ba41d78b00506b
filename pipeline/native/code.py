"""Loading machine code into this process."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm

from ..host.locks import compiling, hold_at_fork
from ..llvm import private

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # a call through it releases the GIL

hold_at_fork(private.LOCK)


class NativeCode:
    """Object files, linked in memory until this object goes.

    Code reaches its constants by 32-bit offsets, so each file's sections must lie together however full the address
    space is. llvmlite's memory manager maps them as one block, where LLVM's would map each kind apart. Calls out of a
    file work at any distance: on x86-64 by a table in that block (see `Unit`), and on AArch64 by a stub.
    """

    @compiling()
    def __init__(self, *objects: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(), use_lmm=True)
        for content in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
        self._engine.finalize_object()

    @classmethod
    @compiling()
    def of_text(cls, text: str) -> "NativeCode":
        """From LLVM IR that calls no function outside it."""
        return cls(_machine().emit_object(llvm.parse_assembly(text)))

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str) -> Callable[[int], int]:
        """A function from a pointer to an integer."""
        return _SIGNATURE(self.address(name))


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine()
