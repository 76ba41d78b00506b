"""All that we use of llvmlite beyond its documented interface. tests/test_llvmlite_private.py says when it changes."""

import ctypes

import llvmlite.binding as llvm
from llvmlite.binding import ffi

LOCK = ffi.lib._lock._lock
"""llvmlite holds it during each call into LLVM."""


class PassManager(llvm.ModulePassManager):  # type: ignore[misc]
    """llvmlite's own is never freed, because the base class with an empty `_dispose` comes first."""

    _dispose = llvm.NewPassManager._dispose


def emit_object(machine: llvm.TargetMachine, code: llvm.ModuleRef) -> bytes:
    """What `machine.emit_object` does, without the lock. No other thread may use this machine or the code's context."""
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    emit = ctypes.CFUNCTYPE(locked.restype, *locked.argtypes)(("LLVMPY_TargetMachineEmitToMemory", ffi.lib))
    with ffi.OutputString() as error:
        if not (buffer := emit(machine, code, True, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
