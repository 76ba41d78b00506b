"""What we use of llvmlite beyond its documented interface. A failure here means that a new release changed it."""

import ctypes
import re
import threading
from pathlib import Path

import llvmlite.binding as llvm

import tosajit
from tosajit.host import cpus
from tosajit.llvm import codegen
from tosajit.llvm import private as llvmlite_private
from tosajit.llvm import settings as llvm_settings


def test_the_lock_is_the_one_that_calls_take():
    done = threading.Event()
    with llvmlite_private.LOCK:
        threading.Thread(target=lambda: (llvm.get_process_triple(), done.set())).start()
        assert not done.wait(0.1)
    assert done.wait(60)


def test_only_our_pass_manager_is_freed(monkeypatch):
    freed, library = [], llvm.ffi.lib
    dispose = library.LLVMPY_DisposeNewModulePassManger
    monkeypatch.setitem(library._fntab, "LLVMPY_DisposeNewModulePassManger", lambda p: freed.append(dispose(p)))
    llvm.ModulePassManager().close()
    assert not freed, "llvmlite frees its own now, so ours can go"
    llvmlite_private.PassManager().close()
    assert len(freed) == 1


def test_emitting_without_the_lock_gives_the_same_file():
    types = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory.argtypes
    assert types[:3] == [llvm.ffi.LLVMTargetMachineRef, llvm.ffi.LLVMModuleRef, ctypes.c_int] and len(types) == 4
    with llvm_settings.generating(cpus.host()):
        ours, theirs = (codegen.Unit("define i32 @f() { ret i32 7 }", cpus.host()) for _ in range(2))
        assert ours.object_code() == theirs._machine.emit_object(theirs.code)


def test_no_other_file_reaches_into_llvmlite():
    files = Path(tosajit.__file__).parent.rglob("*.py")
    reaching = [file.name for file in files if re.search(r"\bffi\b|\bllvm(\.[A-Z]\w*)?\._", file.read_text())]
    assert reaching == ["private.py"]
