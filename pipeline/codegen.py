"""Stage `vector` to LLVM IR, assembly and object code."""

import ctypes
import weakref
from importlib import resources

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from mlir import ir
from mlir._mlir_libs import _mlirDialectsLLVM

from tosajit.dialects.modules import functions, run_upstream
from tosajit.dialects.target import Target

_TO_LIBM = "convert-math-to-llvm, convert-math-to-libm"  # for what plain loops call and LLVM has no intrinsic for
_TO_CALLS_AND_BRANCHES = "convert-scf-to-cf, convert-func-to-llvm{use-bare-ptr-memref-call-conv}"

# What a spinning thread does between looks.
_RELAX = {
    "x86_64": "define void @tosajit_relax() nounwind { call void @llvm.x86.sse2.pause() ret void }",
    "aarch64": "define void @tosajit_relax() nounwind { call void @llvm.aarch64.isb(i32 15) ret void }",
}


def to_llvm(module: ir.Module) -> str:
    """LLVM IR, not yet optimised. This uses up the module."""
    if any(name.startswith("plain_") for name in functions(module)):
        passes = f"{_TO_LIBM}, {_TO_CALLS_AND_BRANCHES}, convert-to-llvm"
    else:  # no pattern for the ops of our own kernels gives up half way, so none needs a record to be undone
        passes = f"{_TO_CALLS_AND_BRANCHES}, convert-to-llvm{{allow-pattern-rollback=false}}"
    run_upstream(module.operation, f"{passes}, reconcile-unrealized-casts", verify_each=False)
    return _translate(module.operation)


def _translate(op: ir.Operation) -> str:
    """What `translate_module_to_llvmir` does, by the C function behind it, since the binding never frees the text."""
    library, pointer = ctypes.PyDLL(_mlirDialectsLLVM.__file__), ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    translate = ctypes.PYFUNCTYPE(pointer, pointer)(("mlirTranslateModuleToLLVMIRToString", library))
    text = translate(unwrap(op._CAPIPtr, b"mlir.ir.Operation._CAPIPtr"))
    try:
        return ctypes.string_at(text).decode()
    finally:
        ctypes.CDLL(None).free(pointer(text))


class _PassManager(llvm.ModulePassManager):  # type: ignore[misc]
    """llvmlite's own is never freed, because the base class with an empty `_dispose` comes first."""

    _dispose = llvm.NewPassManager._dispose


def _emit_object(machine: llvm.TargetMachine, code: llvm.ModuleRef) -> bytes:
    """What `machine.emit_object` does, without llvmlite's one lock: units share neither context nor machine."""
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    emit = ctypes.CFUNCTYPE(locked.restype, *locked.argtypes)(("LLVMPY_TargetMachineEmitToMemory", ffi.lib))
    with ffi.OutputString() as error:
        if not (buffer := emit(machine, code, True, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)


class Unit:
    """One optimised LLVM module, in a context of its own."""

    def __init__(self, text: str, target: Target, *, threaded: bool = False) -> None:
        features = ",".join([*(f"+{name}" for name in target.features), *(f"-{name}" for name in target.lacks)])
        self.target, self._context = target, llvm.create_context()
        # In cyclic garbage, such as a traceback, the context could go before its modules, which it would free twice.
        weakref.finalize(self, lambda context: None, self._context)
        self._machine = llvm.Target.from_triple(llvm_triple(target)).create_target_machine(
            cpu=target.cpu, features=features, opt=2, reloc="pic", codemodel="small"
        )
        self.code = self._parse(text)
        if threaded:
            self.link(resources.files(__package__).joinpath("pool.ll").read_text())
            self.link(_RELAX[target.architecture])
        # The kernels come tiled, unrolled and with their invariants lifted, so little else pays for its time.
        passes = _PassManager()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(self.code, llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(1)))

    def _parse(self, text: str) -> llvm.ModuleRef:
        code = llvm.parse_assembly(text, self._context)
        code.triple, code.data_layout = llvm_triple(self.target), str(self._machine.target_data)
        return code

    def link(self, text: str) -> None:
        self.code.link_in(self._parse(text))

    def assembly(self) -> str:
        return self._machine.emit_assembly(self.code.clone())

    def object_code(self) -> bytes:
        """This uses up the unit."""
        return _emit_object(self._machine, self.code)


def llvm_triple(target: Target) -> str:
    """With the vendor, without which LLVM would misread the rest."""
    parts = target.triple.split("-")
    return "-".join([parts[0], "unknown", *parts[1:]]) if parts[1] == "linux" else target.triple
