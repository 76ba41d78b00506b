"""The pass `vector-to-llvm`."""

from dataclasses import dataclass

from mlir import ir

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
            convert_to_llvm(module)
        except ir.MLIRError as error:
            raise ModelError(f"the pass {self.name()} failed: {describe(error)}") from None
        set_stage(module, "llvm")


def convert_to_llvm(module: ir.Module) -> None:
    if any(name.startswith("plain_") for name in functions(module)):
        passes = f"{_TO_LIBM}, {_TO_CALLS_AND_BRANCHES}, convert-to-llvm"
    else:  # no pattern for the ops of our own kernels gives up half way, so none needs a record to be undone
        passes = f"{_TO_CALLS_AND_BRANCHES}, convert-to-llvm{{allow-pattern-rollback=false}}"
    run_upstream(module.operation, f"{passes}, reconcile-unrealized-casts", verify_each=False)
