"""Stage `vector` to LLVM IR, assembly and object code."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources

import llvmlite.binding as llvm
from mlir import ir
from mlir._mlir_libs import _mlirDialectsLLVM

from tosajit.dialects.modules import functions, run_upstream
from tosajit.dialects.target import Target

_TO_LIBM = "convert-math-to-llvm, convert-math-to-libm"  # for what plain loops call and LLVM has no intrinsic for
_TO_LLVM = """
    convert-scf-to-cf, convert-func-to-llvm{use-bare-ptr-memref-call-conv},
    convert-to-llvm, reconcile-unrealized-casts"""

# What a spinning thread does between looks.
_RELAX = {
    "x86_64": "define void @tosajit_relax() nounwind { call void @llvm.x86.sse2.pause() ret void }",
    "aarch64": "define void @tosajit_relax() nounwind { call void @llvm.aarch64.isb(i32 15) ret void }",
}

# Loop strength reduction would take most of the time, and x86-64's addressing modes leave it 1% to gain. A core that
# reorders gains nothing from scheduling after register allocation.
_OFF_ON_X86 = ("lsr", "post-ra")

_options = threading.Lock()


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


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


class Unit:
    """One optimised LLVM module, in a context of its own."""

    def __init__(self, module: ir.Module, target: Target) -> None:
        """This uses up the module."""
        _initialize()
        features = ",".join([*(f"+{name}" for name in target.features), *(f"-{name}" for name in target.lacks)])
        self.target, self._context = target, llvm.create_context()
        self._machine = llvm.Target.from_triple(llvm_triple(target)).create_target_machine(
            cpu=target.cpu, features=features, opt=2, reloc="pic", codemodel="small"
        )
        threaded = "tosajit_share" in functions(module)
        if any(name.startswith("plain_") for name in functions(module)):
            run_upstream(module.operation, _TO_LIBM, verify_each=False)
        run_upstream(module.operation, _TO_LLVM, verify_each=False)
        self.code = self._parse(_translate(module.operation))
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
        with self._emitting():
            return self._machine.emit_assembly(self.code.clone())

    def object_code(self) -> bytes:
        with self._emitting():
            return self._machine.emit_object(self.code.clone())

    @contextmanager
    def _emitting(self) -> Iterator[None]:
        """LLVM's switches are shared by the whole process, so they are put back."""
        switches = _OFF_ON_X86 if self.target.architecture == "x86_64" else ()
        with _options:
            try:
                for switch in switches:
                    llvm.set_option("tosajit", f"-disable-{switch}=true")
                yield
            finally:
                for switch in switches:
                    llvm.set_option("tosajit", f"-disable-{switch}=false")


def llvm_triple(target: Target) -> str:
    """With the vendor, without which LLVM would misread the rest."""
    parts = target.triple.split("-")
    return "-".join([parts[0], "unknown", *parts[1:]]) if parts[1] == "linux" else target.triple
