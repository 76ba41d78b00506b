"""Copying input to scratch, padded and in the form that the dot primitive reads, so that tiles need no edge cases."""

from tosajit.dialects import vector
from tosajit.dialects.schedules import Weighted
from tosajit.dialects.target import DOTS
from tosajit.dialects.vector import Index, Memory, Vec, splat

from .code import Code, vectors


def converted(x: Vec, element: str, offset: int) -> Vec:
    return x.to(element) + offset if offset else x.to(element)


def fill(code: Code, destination: Memory, count: int, value: int) -> None:
    if count > 0:
        with vectors(count, 2 * code.target.lanes(destination.element)) as (start, lanes):
            (destination + start).store(splat(value, destination.element, lanes))


def copy(code: Code, source: Memory, destination: Memory, count: int, offset: int = 0) -> None:
    if count > 0:
        with vectors(count, 2 * code.target.lanes(destination.element)) as (start, lanes):
            (destination + start).store(converted((source + start).load(lanes), destination.element, offset))


def stage_rows(
    code: Code, schedule: Weighted, image: Memory, staged: Memory, top: Index, rows: int, cells: int, end: int
) -> None:
    """`rows` by `cells` pixels of the padded image, from its row `top` on. No row from `end` on is asked for."""
    assert staged.element == DOTS[schedule.dot].operand
    (_, height, wide, depth), down = code.views[0].shape, code.views[0].strides[1]
    left = min(schedule.padding[1], cells)
    inside = min(wide, cells - left)
    reaches_out = schedule.padding[0] or end > height
    if not reaches_out and inside == cells and (down == cells * depth or rows == 1):
        copy(code, image + top * down, staged, rows * cells * depth, schedule.input_offset)
        return
    with vector.loop(rows) as row:
        y, line = top + row - schedule.padding[0], staged + row * cells * depth

        def real() -> None:
            fill(code, line, left * depth, schedule.fill)
            copy(code, image + y * down, line + left * depth, inside * depth, schedule.input_offset)
            fill(code, line + (left + inside) * depth, (cells - left - inside) * depth, schedule.fill)

        if reaches_out:
            vector.branch(y.within(height), real, lambda: fill(code, line, cells * depth, schedule.fill))
        else:
            real()
