"""Stage `vector` to LLVM IR, assembly and object code."""

from functools import cache
from importlib import resources

import llvmlite.binding as llvm
from mlir import ir
from mlir.dialects.llvm import translate_module_to_llvmir

from tosajit.dialects.modules import functions, run_upstream
from tosajit.dialects.target import Target

_TO_LLVM = """
    convert-scf-to-cf, convert-vector-to-llvm, convert-math-to-llvm, convert-math-to-libm, arith-expand,
    finalize-memref-to-llvm, convert-func-to-llvm{use-bare-ptr-memref-call-conv}, convert-arith-to-llvm,
    convert-index-to-llvm, convert-cf-to-llvm, convert-ub-to-llvm, reconcile-unrealized-casts"""

_RELAX = {
    "x86_64": "define void @tosajit_relax() nounwind { call void @llvm.x86.sse2.pause() ret void }",
    "aarch64": "define void @tosajit_relax() nounwind { call void @llvm.aarch64.isb(i32 15) ret void }",
}


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def machine(target: Target) -> llvm.TargetMachine:
    _initialize()
    features = ",".join(f"+{feature}" for feature in target.features)
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=features, opt=2, reloc="pic", codemodel="small"
    )


def to_llvm(module: ir.Module, target: Target) -> llvm.ModuleRef:
    """Optimised LLVM IR. This uses up the module."""
    threaded = "tosajit_share" in functions(module)
    run_upstream(module.operation, _TO_LLVM, verify_each=False)
    text = translate_module_to_llvmir(module.operation)
    code, cpu = llvm.parse_assembly(text, llvm.create_context()), machine(target)
    code.triple, code.data_layout = target.triple, str(cpu.target_data)
    if threaded:
        for part in (resources.files(__package__).joinpath("pool.ll").read_text(), _RELAX[target.architecture]):
            library = llvm.parse_assembly(part, code._context)
            library.triple, library.data_layout = code.triple, code.data_layout
            code.link_in(library)
    _optimise(code, cpu)
    return code


def _optimise(code: llvm.ModuleRef, cpu: llvm.TargetMachine) -> None:
    import os
    builder = llvm.create_pass_builder(cpu, llvm.create_pipeline_tuning_options(speed_level=1))
    if os.environ.get("PP") == "O1":
        return builder.getModulePassManager().run(code, builder)
    passes = llvm.create_new_module_pass_manager()
    for p in os.environ.get("PP", "instruction_combine simplify_cfg loop_rotate").split():
        getattr(passes, f"add_{p}_pass")()
    passes.run(code, builder)
