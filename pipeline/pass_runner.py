"""Running the passes that a user chose: ours by name, upstream's by name, and functions."""

from collections.abc import Callable, Iterable

from mlir import ir
from mlir.passmanager import PassManager

from tosajit.dialects.errors import InputError, ModelError
from tosajit.dialects.limits import budget
from tosajit.dialects.modules import describe, stage_of

from .options import Options
from .sources import read_source
from .stages import PASSES, Pass, verify_stage

Function = Callable[[ir.Module], object]


def run(module: ir.Module, passes: Iterable[str | Function], options: Options) -> None:
    if not isinstance(module, ir.Module):
        raise InputError(f"expected an mlir.ir.Module, such as `load` returns, found {type(module).__name__}")
    module.context.allow_unregistered_dialects = True  # the context may be the user's own
    with module.context, ir.Location.unknown(), budget(len(read_source(module).content)):
        steps = [(_label(step), _resolve(step, options)) for step in passes]  # a misspelt name changes nothing
        for label, step in steps:
            step(module)
            try:
                verify_stage(module)
            except ModelError as error:
                raise type(error)(f"after the pass {label}: {error}") from None


def _label(step: str | Function) -> str:
    return step if isinstance(step, str) else getattr(step, "__name__", type(step).__name__)


def _resolve(step: str | Function, options: Options) -> Function:
    if callable(step):
        return step
    if ours := next((known for known in PASSES if known.name == step), None):
        return lambda module: _run_ours(ours, module, options)
    try:
        manager = PassManager.parse(f"builtin.module({step})")
    except ValueError as error:
        expected = f"a function, an MLIR pass or one of {', '.join(known.name for known in PASSES)}"
        reason = str(error).partition("error: ")[2].partition("\n")[0] or str(error).strip()
        raise InputError(f"expected {expected}, found {step!r}: {reason}") from None
    return lambda module: _run_upstream(step, manager, module)


def _run_ours(step: Pass, module: ir.Module, options: Options) -> None:
    if (stage := stage_of(module)) != step.takes:
        raise InputError(f"the pass {step.name} expected IR at stage {step.takes}, found stage {stage}")
    step.admit(module, options)
    step.run(module, options)


def _run_upstream(name: str, manager: PassManager, module: ir.Module) -> None:
    try:
        manager.run(module.operation)
    except ir.MLIRError as error:
        raise ModelError(f"the pass {name} failed: {describe(error)}") from None
