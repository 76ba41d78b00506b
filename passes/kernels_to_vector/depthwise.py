"""Depthwise convolutions. A task is one output row, and a tile is a few of its pixels by a few channels."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator

from tosajit.dialects import vector
from tosajit.dialects.schedules import Depthwise, Sliding, tiles
from tosajit.dialects.target import DOTS
from tosajit.dialects.vector import Index, Memory, Vec, interleave, splat, unravel

from . import instructions
from .code import Code, generates, tile_start, vectors
from .epilogue import finish
from .staging import converted, fill

Cell = Callable[[int | Index], Memory | None]
"""For one row of the window: where the input is, this many columns into the tile. None for padding."""


def taps_inside(s: Sliding, axis: int, output: Index, size: int) -> tuple[Index, Index]:
    """The range of a window's taps that are not padding."""
    before, dilation, taps = s.padding[axis] - output * s.stride[axis], s.dilation[axis], s.window[axis]
    first = (before.at_least(0) + dilation - 1) // dilation if s.padding[axis] else Index()
    if s.span(axis, s.outputs[axis]) <= s.padding[axis] + size:
        return first, Index.of(taps)
    return first, (((before + size).at_least(0) + dilation - 1) // dilation).at_most(taps)


def _ranges(count: int, key: Callable[[int], object]) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of equal keys. A key that has changed never comes back."""
    start = 0

    def differs(i: int) -> bool:
        return key(i) != key(start)

    while start < count:
        stop = bisect_left(range(count), True, start, key=differs)
        yield start, stop
        start = stop


@generates(Depthwise)
def depthwise(code: Code, s: Depthwise) -> None:
    x = code.views[0]
    with code.tasks(x.shape[0] * s.outputs[0]) as task:
        batch, y = unravel(task, [x.shape[0], s.outputs[0]])
        (_staged_row if s.staged else _direct_row)(code, s, code.operands[0] + batch * x.strides[0], task, y)


def _direct_row(code: Code, s: Depthwise, image: Memory, task: Index, y: Index) -> None:
    """Rows of padding are skipped at run time. Tiles that touch the sides get code of their own."""
    (_, height, wide, channels), down, (pixels, _) = code.views[0].shape, code.views[0].strides[1], s.tile
    rows = taps_inside(s, 0, y, height)

    def reach(tile: int) -> list[int]:
        """Where the input starts and ends among a tile's columns."""
        left = min(tile * pixels, s.outputs[1] - pixels) * s.stride[1] - s.padding[1]
        return [min(max(edge - left, 0), s.span(1, pixels)) for edge in (0, wide)]

    for start, stop in _ranges(tiles(s.outputs[1], pixels), reach):
        with vector.loop(start, stop) as index:
            x, inside = tile_start(index, s.outputs[1], pixels), range(*reach(start))

            def row(ky: Index, x: Index = x, inside: range = inside) -> Cell:
                line = image + (y * s.stride[0] + ky * s.dilation[0] - s.padding[0]) * down
                line += (x * s.stride[1] - s.padding[1]) * channels
                return lambda column: (
                    line + Index.of(column) * channels if Index.of(column).constant in inside else None
                )

            _tiles(code, s, task * s.outputs[1] + x, rows, row)


def _staged_row(code: Code, s: Depthwise, image: Memory, task: Index, y: Index) -> None:
    """The window's rows are kept in a ring. A cell of it holds, for each channel, one group of taps side by side."""
    (_, height, _, channels), down = code.views[0].shape, code.views[0].strides[1]
    dot, slots = DOTS[s.dot], s.span(0)
    groups, reach = tiles(s.window[1], dot.group), dot.group * s.dilation[1]
    pitch = math.gcd(s.stride[1], reach) if groups > 1 else s.stride[1]  # input columns from one cell to the next
    cells = ((s.outputs[1] - 1) * s.stride[1] + (groups - 1) * reach) // pitch + 1
    cell_size = channels * dot.group
    ring = code.scratch(dot.operand, slots * cells * cell_size)

    def slot(row: Index) -> Memory:
        return ring + (y * s.stride[0] + row) % slots * cells * cell_size

    continued = (task - code.origin).at_most(y).at_most(1)
    with vector.loop(continued * max(slots - s.stride[0], 0), slots) as row:
        source, line = y * s.stride[0] + row - s.padding[0], slot(row)
        vector.branch(
            source.within(height),
            lambda: _stage(code, s, image + source * down, line, cells, pitch),
            lambda: fill(code, line, cells * cell_size, s.fill),
        )
    with vector.loop(tiles(s.outputs[1], s.tile[0])) as index:
        x = tile_start(index, s.outputs[1], s.tile[0])

        def window_row(ky: Index) -> Cell:
            line, left = slot(ky * s.dilation[0]), x * s.stride[1]
            return lambda column: line + (left + column) // pitch * cell_size

        _tiles(code, s, task * s.outputs[1] + x, (Index(), Index.of(s.window[0])), window_row)


def _stage(code: Code, s: Depthwise, source: Memory, line: Memory, cells: int, pitch: int) -> None:
    (_, _, wide, channels), dot = code.views[0].shape, DOTS[s.dot]
    columns = [tap * s.dilation[1] - s.padding[1] for tap in range(dot.group)]
    padding = s.fill - s.input_offset

    def edges_passed(cell: int) -> list[int]:
        """By each of a cell's taps. After one, it is inside the input."""
        return [sum(cell * pitch + column >= edge for edge in (0, wide)) for column in columns]

    for start, stop in _ranges(cells, edges_passed):
        flat = pitch == 1  # then neighbouring cells are as good as more channels
        with (
            vector.loop(start, start + 1 if flat else stop) as cell,
            vectors(channels * (stop - start if flat else 1), code.target.lanes(dot.operand)) as (channel, lanes),
        ):
            taps = [
                (source + (cell * pitch + column) * channels + channel).load(lanes)
                if passed == 1
                else splat(padding, source.element, lanes)
                for column, passed in zip(columns, edges_passed(start), strict=True)
            ]
            (line + (cell * channels + channel) * dot.group).store(
                converted(interleave(taps), dot.operand, s.input_offset)
            )


def _tiles(code: Code, s: Depthwise, pixel: Index, rows: tuple[Index, Index], row: Callable[[Index], Cell]) -> None:
    """All the channels of one tile of pixels."""
    (pixels, columns), dot, channels = s.tile, DOTS[s.dot], code.views[0].shape[3]
    lanes, groups = min(code.target.lanes(dot.accumulator), columns), tiles(s.window[1], dot.group)
    starts = range(0, columns, lanes)
    with vector.loop(tiles(channels, columns)) as block:
        channel = tile_start(block, channels, columns)

        def weights(ky: Index, group: Index, start: int) -> Vec:
            if s.packed:
                place = (((block * s.window[0] + ky) * groups + group) * columns + start) * dot.group
                return (code.operands[1] + place).load(lanes * dot.group)
            down, along, _ = code.views[1].strides
            loaded = (code.operands[1] + ky * down + group * along + channel + start).load(lanes)
            return converted(loaded, dot.operand, s.weight_offset)

        def add_row(ky: Index, totals: list[Vec]) -> list[Vec]:
            cell = row(ky)

            def add_groups(first: Index, totals: list[Vec], count: int = 1) -> list[Vec]:
                """Column by column, so that each input is loaded, used for all its taps, and done with."""
                reach = dot.group * s.dilation[1]
                uses = sorted((g * reach + x * s.stride[1], g, x) for g in range(count) for x in range(pixels))
                places = {column: cell(first * reach + column) for column in {use[0] for use in uses}}
                for i, start in enumerate(starts):
                    inputs: dict[int, Vec] = {}
                    taps: dict[int, Vec] = {}
                    for column, g, x in uses:
                        if (place := places[column]) is None:
                            continue
                        if column not in inputs:
                            inputs[column] = (place + (channel + start) * dot.group).read(lanes * dot.group)
                        if g not in taps:
                            taps[g] = weights(ky, first + g, start)
                        at = x * len(starts) + i
                        totals[at] = instructions.dot(code.target, dot, totals[at], inputs[column], taps[g])
                return totals

            if s.staged and groups > 8:
                return vector.fold(0, groups, totals, add_groups)
            return add_groups(Index(), totals, groups)

        bias = [(code.operands[2] + block * columns + start).load(lanes) for start in starts]
        totals = vector.fold(*rows, bias * pixels, add_row, unroll=3 if s.staged else 1)
        results = [totals[x * len(starts) : (x + 1) * len(starts)] for x in range(pixels)]
        finish(code, [pixel + x for x in range(pixels)], channel, results)
