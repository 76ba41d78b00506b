"""Taking a source down the pipeline, with dumps and progress. The public functions import this only to compile."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.attributes import borrowing
from tosajit.dialects.errors import InputError, ModelError, NodeSupport
from tosajit.dialects.limits import budget
from tosajit.dialects.locations import layers_of
from tosajit.dialects.memo import remembering
from tosajit.dialects.modules import SAVED_STAGES, STAGES, stage_of, walk
from tosajit.dialects.names import node_of
from tosajit.dialects.options import Options
from tosajit.dialects.origins import target_of
from tosajit.passes.base import Compilation
from tosajit.passes.lookup import is_ours
from tosajit.passes.manager import Observer, PassManager, Printed
from tosajit.passes.tap_layers import entry_of

from ..host.cpus import host, runnable
from ..host.locks import compiling, stop_if_ending
from ..options import InputShapes
from ..program import Program
from ..sources import Source, read_source
from . import building
from .excerpts import excerpts, key_of
from .loading import load_module
from .progress import progress
from .support import TosaTarget, node_support
from .taps import named_module


@compiling()
def build(
    source: Source, shapes: InputShapes | None, options: Options, observers: Sequence[Observer], cached: bool
) -> Program:
    """`cached` is whether kernels come from the cache and go to it."""
    # Observers, upstream's patterns and users' passes read constants from the IR.
    unseen = not observers and options.opt_level and all(map(is_ours, options.passes))
    with borrowing() if unseen else nullcontext(), _managed(source, shapes, options, "asm", observers) as manager:
        compilation = manager.compilation
        compilation.may_abridge = bool(unseen and not options.passes)
        if compilation.stage not in SAVED_STAGES:
            _require_buildable(source, compilation.stage)
            if not options.exported:
                compilation.options = replace(compilation.options, target=runnable(compilation.options.target))
        return building.program(manager, watched=bool(observers), cached=cached)


def _require_buildable(source: Source, stage: str) -> None:
    """The offsets in a file cannot be trusted, and stage `vector` no longer has the weights."""
    if stage != "kernels" or not source.verified:
        advice = ": to run IR at stage kernels, pass the module that `load` gives" if stage == "kernels" else ""
        with source.blamed():
            raise ModelError(f"expected IR at one of the stages {', '.join(SAVED_STAGES)}, found stage {stage}{advice}")


@compiling()
def lower(
    source: Source, to: str, shapes: InputShapes | None, options: Options, observers: Sequence[Observer] = ()
) -> ir.Module | str:
    return _lowered(source, to, shapes, options, observers, lossless=to in SAVED_STAGES)


def _lowered(
    source: Source, to: str, shapes: InputShapes | None, options: Options, observers: Sequence[Observer], lossless: bool
) -> ir.Module | str:
    if to not in STAGES:
        raise InputError(f"expected one of the stages {', '.join(STAGES)}, found {to!r}")
    with _managed(source, shapes, options, to, observers, lossless) as manager:
        if to in ("llvm", "asm"):
            return building.listings(manager, to)[to]
        manager.advance(to)
        return manager.compilation.published()


def each_stage(source: Source, shapes: InputShapes | None, options: Options) -> Iterator[tuple[str, ir.Module | str]]:
    """Each stage with what `lower` would give for it. A module is the same one each time, so use it at once."""
    with compiling(), _managed(source, shapes, options, "asm", ()) as manager:
        for stage in STAGES[STAGES.index(manager.compilation.stage) : STAGES.index("llvm")]:
            manager.advance(stage)
            yield stage, manager.compilation.published()
        yield from building.listings(manager, "asm").items()


@compiling()
def run_passes(module: ir.Module, options: Options, observers: Sequence[Observer] = ()) -> None:
    """In place."""
    if not isinstance(module, ir.Module):
        raise InputError(f"expected an mlir.ir.Module, such as `load` returns, found {type(module).__name__}")
    module.context.allow_unregistered_dialects = True  # the context may be the user's own
    with budget(len(read_source(module).content)):
        compilation = Compilation(module, _for_module(options, module))
        try:
            PassManager(compilation, observers).run_listed()
        finally:
            compilation.published()


@compiling()
def lower_node(
    source: Source,
    to: str,
    node: int | str,
    shapes: InputShapes | None,
    options: Options,
    observers: Sequence[Observer] = (),
) -> str:
    """The text of what one node became. An index counts in the subgraph that the signature runs."""
    module = load_module(source, shapes, options.signature)
    entry = 0
    if stage_of(module) not in ("tfl", "named"):
        known = {node_of(layer) for op in walk(module.operation) for layer in layers_of(op)}
    else:
        known = {(i, tfl.index_of(op)) for i, function in tfl.subgraphs(module).items() for op in tfl.nodes(function)}
        entry = entry_of(module, options.signature)[0]
    if (key := key_of(node, entry)) not in known:
        indices = [other[1] for other in known if other and other[0] == key[0]]
        expected = f"a node from {min(indices)} to {max(indices)}" if indices else "a node of this model"
        raise InputError(f"expected {expected}, found {node!r}")
    lowered = _lowered(source, to, shapes, options, observers, lossless=False)
    found = excerpts(to, lowered).get(key)
    comment = {"llvm": ";", "asm": "#"}.get(to, "//")
    return "\n".join(found or [f"{comment} Node {node} has no code at stage {to}: it is folded away, or unused.\n"])


@compiling()
def check(source: Source, shapes: InputShapes, options: Options, target: TosaTarget | None = None) -> list[NodeSupport]:
    with borrowing(), budget(len(source.content)), remembering():
        nodes = node_support(named_module(source, shapes, options.signature), target, options)
    return [replace(node, backend="jit") if node.supported else node for node in nodes]


@contextmanager
def _managed(
    source: Source,
    shapes: InputShapes | None,
    options: Options,
    to: str,
    observers: Sequence[Observer],
    lossless: bool = False,
) -> Iterator[PassManager]:
    """What only the TFLite writer needs is kept on request, and wherever a dump or a pass could hand the IR on."""
    with progress(to) as shown, budget(len(source.content)), remembering():
        is_seen = lossless or bool(observers or options.passes)
        module = load_module(source, shapes, options.signature, lossless=is_seen)
        if STAGES.index(stage_of(module)) > STAGES.index(to):
            raise InputError(f"expected a stage from {stage_of(module)} on, where this IR is, found {to}")
        yield PassManager(Compilation(module, _for_module(options, module)), [_StopAtExit(), shown, *observers])


class _StopAtExit(Observer):
    def after_pass(self, name: str, seconds: float, printed: Printed) -> None:
        stop_if_ending()


def _for_module(options: Options, module: ir.Module) -> Options:
    """IR below `tosa` has its own target."""
    if stage_of(module) in SAVED_STAGES or (recorded := target_of(module)) == options.target.essentials:
        return options
    if options.target != host() and options.target.cpu != recorded.cpu:
        raise InputError(f"target: expected {recorded.cpu}, for which this IR is tiled, found {options.target.cpu}")
    return replace(options, target=recorded)
