"""Copying input to scratch, padded and in the form that the dot primitive reads, so that tiles need no edge cases."""

from tosajit.dialects import vector
from tosajit.dialects.elements import Element
from tosajit.dialects.vector import Index, Memory, Vec, splat

from .code import Code, vectors


def converted(x: Vec, element: Element, offset: int) -> Vec:
    return x.to(element) + offset if offset else x.to(element)


def fill(code: Code, destination: Memory, count: int, value: int) -> None:
    if count > 0:
        with vectors(count, 2 * code.target.lanes(destination.element)) as (start, lanes):
            (destination + start).store(splat(value, destination.element, lanes))


def copy(code: Code, source: Memory, destination: Memory, count: int, offset: int = 0) -> None:
    if count > 0:
        with vectors(count, 2 * code.target.lanes(destination.element)) as (start, lanes):
            (destination + start).store(converted((source + start).load(lanes), destination.element, offset))


def copy_rows(code: Code, image: Memory, destination: Memory, top: Index, rows: int, cells: int, end: int) -> None:
    """`rows` by `cells` pixels of the padded image, from its row `top` on. No row from `end` on is asked for."""
    packing, padding = code.packing, code.window.padding
    _, height, width, depth = code.views[0].shape
    down = code.views[0].strides[1]
    left = min(padding[1], cells)
    inside = min(width, cells - left)
    reaches_out = padding[0] or end > height
    if not reaches_out and inside == cells and (down == cells * depth or rows == 1):
        copy(code, image + top * down, destination, rows * cells * depth, packing.input_offset)
        return
    with vector.loop(rows) as row:
        y = top + row - padding[0]
        line = destination + row * cells * depth

        def real() -> None:
            fill(code, line, left * depth, packing.fill)
            copy(code, image + y * down, line + left * depth, inside * depth, packing.input_offset)
            fill(code, line + (left + inside) * depth, (cells - left - inside) * depth, packing.fill)

        if reaches_out:
            vector.branch(y.within(height), real, lambda: fill(code, line, cells * depth, packing.fill))
        else:
            real()
