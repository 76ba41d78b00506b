"""The pass itself."""

from dataclasses import dataclass

from mlir import ir

from tosajit.dialects.errors import UnsupportedError
from tosajit.dialects.modules import entry_function, operations, set_stage
from tosajit.dialects.tosa.validation import violations
from tosajit.passes.base import Compilation, Pass
from tosajit.passes.select_signature import select_signature

from .plain import PlainFunctions
from .reading import FunctionReader


@dataclass(frozen=True)
class TosaToBuffers(Pass):
    """Make a kernel of each op, or a view of one that only moves elements.

    At `opt_level=0` most kernels call a function with the op itself, which stays in the module.
    """

    takes = ("tosa",)
    required = True

    def run(self, compilation: Compilation) -> None:
        module, options = compilation.module, compilation.options
        select_signature(module, options.signature)
        if not compilation.is_valid_tosa:
            _require_valid_tosa(module)
        callees = ir.Module.create()
        reader = FunctionReader(options.target, None if options.opt_level else PlainFunctions(callees))
        graph = reader.function(entry_function(module))
        for op in operations(module.body):
            op.erase()
        for op in operations(callees.body):
            module.body.append(op)
        set_stage(module, "kernels")
        compilation.graph = graph


def _require_valid_tosa(module: ir.Module) -> None:
    if found := violations(module):
        reasons = "".join(f"\n  {f'{layer}: ' if layer else ''}{reason}" for layer, reason in found[:20])
        raise UnsupportedError(f"expected valid TOSA 1.0 for the integer and float profiles, found:{reasons}")
