"""Verifying a module of any stage."""

from mlir import ir

from . import tfl
from .kernel.parsing import from_ir
from .kernel.verification import verify as verify_graph
from .modules import stage_of, verify
from .origins import target_of


def verify_stage(module: ir.Module) -> None:
    """MLIR's verifier, and ours for the dialects that are declared in Python."""
    verify(module)
    with module.context, ir.Location.unknown():
        if stage_of(module) in ("tfl", "named"):
            tfl.verify(module)
        elif stage_of(module) == "kernels":
            verify_graph(from_ir(module, target_of(module)))
