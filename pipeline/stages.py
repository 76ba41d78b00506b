"""The passes, from a module at any saved stage down to stage `vector`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mlir import ir

from tosajit.dialects import boundary, kernel, tfl
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import InputError, UnsupportedError
from tosajit.dialects.modules import STAGES, functions, stage_of, to_text, verify
from tosajit.dialects.tosa.validation import violations
from tosajit.passes.kernels_to_vector import kernels_to_vector
from tosajit.passes.name_layers import name_layers
from tosajit.passes.plan_memory import plan_memory
from tosajit.passes.tfl_to_tosa import tfl_to_tosa
from tosajit.passes.tosa_to_kernels import tosa_to_kernels

from .options import Options

Observer = Callable[[str, str, Callable[[], str]], None]
"""Told of each pass that has run: its name, the stage that it leaves, and a function that prints the IR."""


@dataclass(frozen=True)
class Pass:
    name: str
    takes: str
    gives: str
    summary: str
    run: Callable[[ir.Module, Options], None]
    admit: Callable[[ir.Module, Options], None] = lambda *_: None
    """Refuses a module that the pass before would not have made."""


def _require_valid_tosa(module: ir.Module, options: Options) -> None:
    select_signature(module, options.signature)
    if found := violations(module):
        reasons = "".join(f"\n  {f'{layer}: ' if layer else ''}{reason}" for layer, reason in found[:20])
        raise UnsupportedError(f"expected valid TOSA 1.0 for the integer and float profiles, found:{reasons}")


def _to_kernels(module: ir.Module, options: Options) -> None:
    tosa_to_kernels(module, replace(options.target, threaded=options.threaded), options.opt_level)


def _require_offsets(module: ir.Module, _: Options) -> None:
    if "tosajit.arena_bytes" not in module.operation.attributes:
        raise InputError("the pass kernels-to-vector expected buffers with offsets: run plan-memory first")


def _to_vector(module: ir.Module, options: Options) -> None:
    kernels_to_vector(module, options.target, options.threaded, options.profiled)


PASSES = (
    Pass("name-layers", "tfl", "named", "Name each layer after its node's index", lambda m, _: name_layers(m)),
    Pass("tfl-to-tosa", "named", "tosa", "Lower each layer to TOSA 1.0", lambda m, _: tfl_to_tosa(m)),
    Pass(
        "tosa-to-kernels",
        "tosa",
        "kernels",
        "Fuse ops, choose tiles and pack weights",
        _to_kernels,
        admit=_require_valid_tosa,
    ),
    Pass("plan-memory", "kernels", "kernels", "Give each buffer its offset", lambda m, _: plan_memory(m)),
    Pass(
        "kernels-to-vector", "kernels", "vector", "Generate loops and vector code", _to_vector, admit=_require_offsets
    ),
)


def verify_stage(module: ir.Module) -> None:
    """MLIR's verifier, and ours for the dialects that are declared in Python."""
    verify(module)
    with module.context, ir.Location.unknown():
        if stage_of(module) in ("tfl", "named"):
            tfl.verify(module)
        elif stage_of(module) == "kernels":
            kernel.verify(module)


def select_signature(module: ir.Module, signature: str | None) -> None:
    """Leave one function to compile: that of the signature, or by default `@main`."""
    found = functions(module)
    keys = {s.key: name for name, function in found.items() for s in boundary.signatures(function)}
    if signature is not None and signature not in keys:
        raise InputError(f"expected one of the signatures {sorted(keys)}, found {signature!r}")
    if signature is None and "main" not in found:
        return
    with module.context:
        for name, function in found.items():
            if name == (keys[signature] if signature is not None else "main"):
                continue
            if stage_of(module) == "tosa":
                function.erase()
            else:  # a node may still call it
                function.attributes["sym_visibility"] = to_attribute("private")


def advance(
    module: ir.Module, to: str, options: Options, observe: Observer | None = None, *, ours: bool = False
) -> None:
    """Run the passes that take a module, in place, to an MLIR stage. It is `ours` if a pass here has just made it.

    To go past `tosa` from an earlier stage, call `select_signature` first.
    """
    start = STAGES.index(stage_of(module))
    for step in PASSES:
        if start < STAGES.index(step.gives) <= STAGES.index(to):
            if not ours:
                step.admit(module, options)
            step.run(module, options)
            ours = True
            if observe:
                observe(step.name, step.gives, lambda: to_text(module, elide=stage_of(module) == "kernels"))
