"""Taking a source down the pipeline, with dumps and progress. The public functions import this only to compile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from mlir import ir

from tosajit.dialects.attributes import borrowing
from tosajit.dialects.errors import InputError, NodeSupport, UnsupportedError
from tosajit.dialects.limits import budget
from tosajit.dialects.modules import STAGES, stage_of, to_text
from tosajit.dialects.names import node_of
from tosajit.passes.tfl_to_tosa import try_lowering

from . import stages
from .loading import load_module
from .options import InputShapes, Options
from .program import Program
from .progress import progress
from .sources import Source
from .stages import Observer


def build(source: Source, shapes: InputShapes | None, options: Options, observers: Sequence[Observer] = ()) -> Program:
    unseen = not observers and options.opt_level  # upstream's patterns, like observers, read constants from the IR
    with (
        borrowing() if unseen else nullcontext(),
        _loaded(source, shapes, options, "asm", observers) as (module, observe),
    ):
        return stages.build(module, options, observe)


def lower(
    source: Source, to: str, shapes: InputShapes | None, options: Options, observers: Sequence[Observer] = ()
) -> ir.Module | str:
    if to not in STAGES:
        raise InputError(f"expected one of the stages {', '.join(STAGES)}, found {to!r}")
    if to in ("llvm", "asm"):
        printers: dict[str, Callable[[], str]] = {}
        build(source, shapes, options, [*observers, lambda _, stage, printed: printers.update({stage: printed})])
        return printers[to]()
    with _loaded(source, shapes, options, to, observers) as (module, observe):
        if options.signature is not None or to in ("kernels", "vector"):
            stages.select_signature(module, options.signature)
        stages.advance(module, to, options, observe)
    return module


def check(source: Source, shapes: InputShapes | None, options: Options) -> list[NodeSupport]:
    """A model whose nodes all lower goes on as far as LLVM, so that it meets every refusal that `build` would."""
    with borrowing(), _loaded(source, shapes, options, "vector", ()) as (module, observe):
        if stage_of(module) == "tosa":
            raise InputError("expected a TFLite model or IR at stage tfl or named, found TOSA, which has no nodes")
        stages.select_signature(module, options.signature)
        stages.advance(module, "named", options, observe)
        lowered, nodes = try_lowering(module)
        if all(node.supported for node in nodes):
            try:
                stages.advance(lowered, "vector", options, observe)
            except UnsupportedError as error:
                keys = [(node.subgraph, node.index) for node in nodes]
                if (key := node_of(error.layer or "")) not in keys:
                    raise
                at = keys.index(key)
                nodes[at] = replace(nodes[at], supported=False, reason=str(error))
        return nodes


@contextmanager
def _loaded(
    source: Source, shapes: InputShapes | None, options: Options, to: str, observers: Sequence[Observer]
) -> Iterator[tuple[ir.Module, Observer]]:
    with progress(to) as show, budget(len(source.content)):

        def observe(name: str, stage: str, printed: Callable[[], str]) -> None:
            for observer in (show, *observers):
                observer(name, stage, printed)

        module = load_module(source, shapes, options.signature)
        if STAGES.index(stage_of(module)) > STAGES.index(to):
            raise InputError(f"expected a stage from {stage_of(module)} on, where this IR is, found {to}")
        observe("load", stage_of(module), lambda: to_text(module))
        yield module, observe
