"""Taking a source down the pipeline, with dumps and progress. The public functions import this only to compile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.attributes import borrowing
from tosajit.dialects.errors import InputError, NodeSupport
from tosajit.dialects.limits import budget
from tosajit.dialects.locations import layers_of
from tosajit.dialects.modules import STAGES, stage_of, to_text, walk
from tosajit.dialects.names import node_of

from . import building, stages
from .excerpts import excerpts, key_of
from .loading import load_module
from .locks import compiling, stop_if_ending
from .options import InputShapes, Options
from .program import Program
from .progress import progress
from .sources import Source
from .stages import Observer
from .support import TosaTarget, node_support
from .taps import entry_of, named_module


@compiling()
def build(source: Source, shapes: InputShapes | None, options: Options, observers: Sequence[Observer] = ()) -> Program:
    unseen = not observers and options.opt_level  # upstream's patterns, like observers, read constants from the IR
    make = building.in_one_piece if observers or options.exported else building.in_batches
    with (
        borrowing() if unseen else nullcontext(),
        _loaded(source, shapes, options, "asm", observers) as (module, observe),
    ):
        return make(module, options, observe)


@compiling()
def lower(
    source: Source, to: str, shapes: InputShapes | None, options: Options, observers: Sequence[Observer] = ()
) -> ir.Module | str:
    if to not in STAGES:
        raise InputError(f"expected one of the stages {', '.join(STAGES)}, found {to!r}")
    with _loaded(source, shapes, options, to, observers) as (module, observe):
        if options.signature is not None or STAGES.index(to) > STAGES.index("tosa"):
            stages.select_signature(module, options.signature)
        stages.advance(module, to, options, observe)
        if to == "kernels":  # the next pass would have checked each kernel
            stages.verify_stage(module)
        return building.listing(module, to, options, observe) if to in ("llvm", "asm") else module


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
    module, entry = load_module(source, shapes, options.signature), 0
    if stage_of(module) == "tosa":
        known = {node_of(layer) for op in walk(module.operation) for layer in layers_of(op)}
    else:
        known = {(i, tfl.index_of(op)) for i, function in tfl.subgraphs(module).items() for op in tfl.nodes(function)}
        entry = entry_of(module, options.signature)[0]
    if (key := key_of(node, entry)) not in known:
        indices = [other[1] for other in known if other and other[0] == key[0]]
        expected = f"a node from {min(indices)} to {max(indices)}" if indices else "a node of this model"
        raise InputError(f"expected {expected}, found {node!r}")
    lowered = lower(source, to, shapes, options, observers)
    found = excerpts(to, lowered).get(key)
    comment = {"llvm": ";", "asm": "#"}.get(to, "//")
    return "\n".join(found or [f"{comment} Node {node} has no code at stage {to}: it is folded away, or unused.\n"])


@compiling()
def check(
    source: Source, shapes: InputShapes, signature: str | None, target: TosaTarget | None = None
) -> list[NodeSupport]:
    with borrowing(), budget(len(source.content)):
        nodes = node_support(named_module(source, shapes, signature), target)
    return [replace(node, backend="jit") if node.supported else node for node in nodes]


@contextmanager
def _loaded(
    source: Source, shapes: InputShapes | None, options: Options, to: str, observers: Sequence[Observer]
) -> Iterator[tuple[ir.Module, Observer]]:
    with progress(to) as show, budget(len(source.content)):

        def observe(name: str, stage: str, printed: Callable[[], str]) -> None:
            stop_if_ending()
            for observer in (show, *observers):
                observer(name, stage, printed)

        module = load_module(source, shapes, options.signature)
        if STAGES.index(stage_of(module)) > STAGES.index(to):
            raise InputError(f"expected a stage from {stage_of(module)} on, where this IR is, found {to}")
        observe("load", stage_of(module), lambda: to_text(module))
        yield module, observe
