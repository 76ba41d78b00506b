"""From what a user wrote to passes: ours by name, MLIR's by name, and functions."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from mlir import ir, passmanager

from tosajit.dialects.errors import InputError, ModelError
from tosajit.dialects.modules import SAVED_STAGES, describe
from tosajit.dialects.options import PassLike
from tosajit.dialects.records import RecordError, decode, split_options
from tosajit.dialects.tosa import isolate_regions

from .base import Pass
from .sequence import BY_NAME, BY_STAGE


@dataclass(frozen=True)
class Foreign:
    """A pass that is not ours, after which nothing can be taken on trust."""

    label: str
    run: Callable[[ir.Module], object]

    def name(self) -> str:
        return self.label


def is_ours(stated: PassLike) -> bool:
    return bool(_kinds_of(stated))


def split_at_tosa(passes: Sequence[PassLike]) -> tuple[tuple[PassLike, ...], tuple[PassLike, ...]]:
    """Those before the first of ours that leads below stage `tosa`, and the rest."""
    lower = {kind for stage, kinds in BY_STAGE.items() if stage not in SAVED_STAGES for kind in kinds}
    upper = tuple(takewhile(lambda stated: lower.isdisjoint(_kinds_of(stated)), passes))
    return upper, tuple(passes[len(upper) :])


def _kinds_of(stated: PassLike) -> tuple[type[Pass], ...]:
    return BY_NAME.get(stated.partition("{")[0].strip(), ()) if isinstance(stated, str) else ()


def look_up(passes: Iterable[PassLike], context: ir.Context) -> list[Pass | Foreign]:
    found: list[Pass | Foreign] = []
    for stated in passes:
        if callable(stated):
            found.append(Foreign(getattr(stated, "__name__", type(stated).__name__), stated))
        else:
            found += _ours(stated) if is_ours(stated) else [_upstream(stated, context)]
    return found


def _ours(text: str) -> list[Pass]:
    try:
        name, options = split_options(text)
        return [decode(kind, options) for kind in BY_NAME[name]]
    except RecordError as error:
        raise InputError(f"the pass {text}: {error}") from None


def _upstream(text: str, context: ir.Context) -> Foreign:
    try:
        manager = passmanager.PassManager.parse(f"builtin.module({text})", context)
    except ValueError as error:
        nearest = ", ".join(difflib.get_close_matches(text, BY_NAME, cutoff=0))
        reason = str(error).partition("error: ")[2].partition("\n")[0] or str(error).strip()
        expected = f"a function, an MLIR pass or one of ours, such as {nearest}"
        raise InputError(f"expected {expected}, found {text!r}: {reason}") from None

    def run(module: ir.Module) -> None:
        try:
            manager.run(module.operation)
        except ir.MLIRError as error:
            raise ModelError(f"the pass {text} failed: {describe(error)}") from None
        isolate_regions(module)

    return Foreign(text, run)
