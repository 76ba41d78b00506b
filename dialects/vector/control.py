"""Loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from mlir import ir

from .indices import Index
from .values import defined, effect, inside, scalar
from .vectors import Vec


@contextmanager
def loop(start: Index | int, stop: Index | int | None = None) -> Iterator[Index]:
    """Like `range`. A loop of one turn is no loop."""
    first, end = (Index(), Index.of(start)) if stop is None else (Index.of(start), Index.of(stop))
    if end - first == Index.of(1):
        yield first
        return
    op = ir.Operation.create("scf.for", (), [first.value, end.value, scalar(1)], regions=1)
    block = op.regions[0].blocks.append(scalar(0).type)
    with inside(op, block, is_loop=True):
        yield Index.of(block.arguments[0])
        effect("scf.yield", ())


def fold(
    start: Index | int,
    stop: Index | int,
    initial: Sequence[Vec],
    body: Callable[[Index, list[Vec]], Sequence[Vec]],
    unroll: int = 1,
) -> list[Vec]:
    """A loop that carries vectors. With a known count of at most `unroll` turns it is written out."""
    first, end = Index.of(start), Index.of(stop)
    values = list(initial)
    if not (end - first).terms and (end - first).constant <= unroll:
        for turn in range((end - first).constant):
            values = list(body(first + turn, values))
        return values

    types = [vector.value.type for vector in values]
    op = ir.Operation.create(
        "scf.for", types, [first.value, end.value, scalar(1), *(v.value for v in values)], regions=1
    )
    block = op.regions[0].blocks.append(scalar(0).type, *types)
    with inside(op, block, is_loop=True):
        turn_index, *carried = block.arguments
        effect("scf.yield", [vector.value for vector in body(Index.of(turn_index), _typed(carried, initial))])
    return _typed(defined(op).results, initial)


def branch(condition: ir.Value, then: Callable[[], object], otherwise: Callable[[], object] | None = None) -> None:
    op = ir.Operation.create("scf.if", (), [condition], regions=2)
    for place, build in zip(op.regions, (then, otherwise), strict=True):
        if build:
            with inside(op, place.blocks.append()):
                build()
                effect("scf.yield", ())


def when(
    condition: ir.Value, then: Callable[[], Sequence[Vec]], otherwise: Callable[[], Sequence[Vec]], like: Sequence[Vec]
) -> list[Vec]:
    """A branch that gives vectors, of the types that `like` has."""
    op = ir.Operation.create("scf.if", [vector.value.type for vector in like], [condition], regions=2)
    for place, build in zip(op.regions, (then, otherwise), strict=True):
        with inside(op, place.blocks.append()):
            effect("scf.yield", [vector.value for vector in build()])
    return _typed(defined(op).results, like)


def _typed(values: Sequence[ir.Value], models: Sequence[Vec]) -> list[Vec]:
    return [Vec(value, model.element, model.lanes) for value, model in zip(values, models, strict=True)]


def repeat_while(condition: Callable[[], ir.Value], body: Callable[[], object]) -> None:
    op = ir.Operation.create("scf.while", (), (), regions=2)
    with inside(op, op.regions[0].blocks.append()):
        effect("scf.condition", [condition()])
    with inside(op, op.regions[1].blocks.append()):
        body()
        effect("scf.yield", ())
