"""The pass `vector-to-llvm`."""

from dataclasses import dataclass

from mlir import ir

from tosajit.dialects.elements import I64, Element
from tosajit.dialects.errors import ModelError
from tosajit.dialects.modules import describe, functions, run_upstream, set_stage

from .base import Compilation, Pass

_TO_LIBM = "convert-math-to-llvm, convert-math-to-libm"  # for what plain loops call and LLVM has no intrinsic for
_TO_CALLS_AND_BRANCHES = "convert-scf-to-cf, convert-func-to-llvm{use-bare-ptr-memref-call-conv}"


@dataclass(frozen=True)
class VectorToLlvm(Pass):
    """Convert to MLIR's LLVM dialect, with upstream's passes."""

    takes = ("vector",)
    required = True

    def run(self, compilation: Compilation) -> None:
        module = compilation.module
        try:
            convert_to_llvm(module, compilation.options.target.index)
        except ir.MLIRError as error:
            raise ModelError(f"the pass {self.name()} failed: {describe(error)}") from None
        set_stage(module, "llvm")


def convert_to_llvm(module: ir.Module, index: Element = I64) -> None:
    if index is not I64:  # only the dynamic conversion reads the module's layout
        module.operation.attributes["dlti.dl_spec"] = ir.Attribute.parse(f"#dlti.dl_spec<index = {index.bits}>")
    dynamic = f"dynamic={index is not I64}".lower()
    if any(name.startswith("plain_") for name in functions(module)):
        passes = f"{_TO_LIBM}, {_TO_CALLS_AND_BRANCHES}, convert-to-llvm{{{dynamic}}}"
    else:  # no pattern for the ops of our own kernels gives up half way, so none needs a record to be undone
        passes = f"{_TO_CALLS_AND_BRANCHES}, convert-to-llvm{{{dynamic} allow-pattern-rollback=false}}"
    run_upstream(module.operation, f"{passes}, reconcile-unrealized-casts", verify_each=False)
