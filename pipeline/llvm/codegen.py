"""Stage `vector` to LLVM IR, assembly and object code."""

import ctypes
import weakref
from importlib import resources

import llvmlite.binding as llvm
from mlir import ir
from mlir._mlir_libs import _mlirDialectsLLVM

from tosajit.dialects.instruction_sets import X86_64
from tosajit.dialects.target import Target

from .private import PassManager, emit_object

# As `-fno-plt` does, for the calls of libc and libm that LLVM adds by itself.
_LIBRARY_CALLS_BY_TABLE = """
!llvm.module.flags = !{!0}
!0 = !{i32 7, !"RtLibUseGOT", i32 1}"""


def translate(module: ir.Module) -> str:
    """From MLIR's LLVM dialect to LLVM IR, by the C function behind the binding, which never frees the text."""
    library = ctypes.PyDLL(_mlirDialectsLLVM.__file__)
    pointer = ctypes.c_void_p
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    to_text = ctypes.PYFUNCTYPE(pointer, pointer)(("mlirTranslateModuleToLLVMIRToString", library))
    text = to_text(unwrap(module.operation._CAPIPtr, b"mlir.ir.Operation._CAPIPtr"))
    try:
        return ctypes.string_at(text).decode()
    finally:
        ctypes.CDLL(None).free(pointer(text))


def machine_for(target: Target, *, optimizes: bool = True) -> llvm.TargetMachine:
    """It takes as long to set up as a small kernel to compile, and serves one thread at a time."""
    features = ",".join([*(f"+{name}" for name in target.features), *(f"-{name}" for name in target.lacks)])
    return llvm.Target.from_triple(llvm_triple(target)).create_target_machine(
        cpu=target.cpu, features=features, opt=2 if optimizes else 0, reloc="pic", codemodel="small"
    )


class Unit:
    """One optimised LLVM module, in a context of its own."""

    def __init__(
        self, text: str, target: Target, machine: llvm.TargetMachine | None = None, *, threaded: bool = False
    ) -> None:
        self.target = target
        self._context = llvm.create_context()
        # In cyclic garbage, such as a traceback, the context could go before its modules, which it would free twice.
        weakref.finalize(self, lambda context: None, self._context)
        self._machine = machine or machine_for(target)
        self.code = self._parse(text)
        if threaded:
            self.link(resources.files(__package__).joinpath("pool.ll").read_text())
            self.link(f"define void @tosajit_relax() {{ {target.instruction_set.relax} ret void }}")
        # The kernels come tiled, unrolled and with their invariants lifted, so little else pays for its time.
        passes = PassManager()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(self.code, llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(1)))
        if target.instruction_set is X86_64:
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
        code.triple = llvm_triple(self.target)
        code.data_layout = str(self._machine.target_data)
        return code

    def link(self, text: str) -> None:
        self.code.link_in(self._parse(text))

    def assembly(self) -> str:
        return self._machine.emit_assembly(self.code.clone())

    def object_code(self, machine: llvm.TargetMachine | None = None) -> bytes:
        """This uses up the unit. No other thread may be using the machine, which by default is its own."""
        return emit_object(machine or self._machine, self.code)


def llvm_triple(target: Target) -> str:
    """With the vendor, without which LLVM would misread the rest."""
    parts = target.triple.split("-")
    return "-".join([parts[0], "unknown", *parts[1:]]) if parts[1] in ("linux", "none") else target.triple
