"""Stage `vector` to LLVM IR, assembly and object code."""

import ctypes
import weakref
from importlib import resources

import llvmlite.binding as llvm
from mlir import ir
from mlir._mlir_libs import _mlirDialectsLLVM

from tosajit.dialects.modules import functions, run_upstream
from tosajit.dialects.target import Target

from .llvmlite_private import PassManager, emit_object

_TO_LIBM = "convert-math-to-llvm, convert-math-to-libm"  # for what plain loops call and LLVM has no intrinsic for
_TO_CALLS_AND_BRANCHES = "convert-scf-to-cf, convert-func-to-llvm{use-bare-ptr-memref-call-conv}"

# What a spinning thread does between looks.
_RELAX = {
    "x86_64": "define void @tosajit_relax() { call void @llvm.x86.sse2.pause() ret void }",
    "aarch64": "define void @tosajit_relax() { call void @llvm.aarch64.isb(i32 15) ret void }",
}

# As `-fno-plt` does, for the calls of libc and libm that LLVM adds by itself.
_LIBRARY_CALLS_BY_TABLE = """
!llvm.module.flags = !{!0}
!0 = !{i32 7, !"RtLibUseGOT", i32 1}"""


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
        passes = PassManager()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(self.code, llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(1)))
        if target.architecture == "x86_64":
            self._call_by_table()

    def _call_by_table(self) -> None:
        """Read the address of each outside function from the global offset table, so that it may be at any distance.

        The JIT's linker would add stubs that do the same, but reserves no memory for their entries in the table.
        """
        self.link(_LIBRARY_CALLS_BY_TABLE)
        for function in self.code.functions:
            if function.is_declaration and not function.name.startswith("llvm."):
                function.add_function_attribute("nonlazybind")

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
        return emit_object(self._machine, self.code)


def llvm_triple(target: Target) -> str:
    """With the vendor, without which LLVM would misread the rest."""
    parts = target.triple.split("-")
    return "-".join([parts[0], "unknown", *parts[1:]]) if parts[1] == "linux" else target.triple
