"""Depthwise convolutions. A task is one output row, and a tile is a few of its pixels by a few channels."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Rows, tiles
from tosajit.dialects.vector import Index, Memory, Vec, interleave, splat, unravel

from .code import Code, generates, taps_inside, tile_start, vectors
from .epilogue import finish
from .scratch import converted, fill

Cell = Callable[[Index], Memory | None]
"""For one row of the window: where the input is, this many columns into the tile. None for padding."""

_MOST_UNROLLED_GROUPS = 8


def _ranges(count: int, key: Callable[[int], object]) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of equal keys. A key that has changed never comes back."""
    start = 0

    def differs(i: int) -> bool:
        return key(i) != key(start)

    while start < count:
        stop = bisect_left(range(count), True, start, key=differs)
        yield start, stop
        start = stop


@generates(Rows)
def depthwise(code: Code, schedule: Rows) -> None:
    x = code.views[0]
    height = code.window.outputs[0]
    with code.tasks(x.shape[0] * height) as task:
        batch, y = unravel(task, [x.shape[0], height])
        compute = _row_from_ring if code.packing.copies_input else _row_in_place
        compute(code, schedule, code.operands[0] + batch * x.strides[0], task, y)


def _row_in_place(code: Code, schedule: Rows, image: Memory, task: Index, y: Index) -> None:
    """Rows of padding are skipped at run time. Tiles that touch the sides get code of their own."""
    window = code.window
    _, height, width, channels = code.views[0].shape
    down = code.views[0].strides[1]
    pixels, outputs = schedule.tile[0], window.outputs[1]
    rows = taps_inside(window, 0, y, height)

    def reach(tile: int) -> list[int]:
        """Where the input starts and ends among a tile's columns."""
        left = min(tile * pixels, outputs - pixels) * window.stride[1] - window.padding[1]
        return [min(max(edge - left, 0), window.span(1, pixels)) for edge in (0, width)]

    def window_row(x: Index, inside: range, ky: Index) -> Cell:
        line = image + (y * window.stride[0] + ky * window.dilation[0] - window.padding[0]) * down
        line += (x * window.stride[1] - window.padding[1]) * channels
        return lambda column: code.primitives.opaque(line + column * channels) if column.constant in inside else None

    for start, stop in _ranges(tiles(outputs, pixels), reach):
        with vector.loop(start, stop) as index:
            x = tile_start(index, outputs, pixels)
            _all_channels(code, schedule, task * outputs + x, rows, partial(window_row, x, range(*reach(start))))


def _row_from_ring(code: Code, schedule: Rows, image: Memory, task: Index, y: Index) -> None:
    """The window's rows are kept in a ring. A cell of it holds, for each channel, one group of taps side by side."""
    window, dot = code.window, schedule.dot
    _, height, _, channels = code.views[0].shape
    down = code.views[0].strides[1]
    pixels, outputs = schedule.tile[0], window.outputs[1]
    groups = tiles(window.size[1], dot.group)
    reach = dot.group * window.dilation[1]  # input columns from one group to the next
    pitch = math.gcd(window.stride[1], reach) if groups > 1 else window.stride[1]  # and from one cell to the next
    cells = ((outputs - 1) * window.stride[1] + (groups - 1) * reach) // pitch + 1
    cell_size = channels * dot.group
    slots = window.span(0)
    ring = code.scratch(dot.operand, slots * cells * cell_size)

    def slot(row: Index) -> Memory:
        return ring + (y * window.stride[0] + row) % slots * cells * cell_size

    continued = (task - code.origin).at_most(y).at_most(1)
    with vector.loop(continued * max(slots - window.stride[0], 0), slots) as row:
        source = y * window.stride[0] + row - window.padding[0]
        line = slot(row)
        vector.branch(
            source.within(height),
            lambda: _copy_row(code, dot, image + source * down, line, cells, pitch),
            lambda: fill(code, line, cells * cell_size, code.packing.fill),
        )
    with vector.loop(tiles(outputs, pixels)) as index:
        x = tile_start(index, outputs, pixels)

        def window_row(ky: Index) -> Cell:
            line = slot(ky * window.dilation[0])
            return lambda column: code.primitives.opaque(line + (x * window.stride[1] + column) // pitch * cell_size)

        _all_channels(code, schedule, task * outputs + x, (Index(), Index.of(window.size[0])), window_row)


def _copy_row(code: Code, dot: Dot, source: Memory, line: Memory, cells: int, pitch: int) -> None:
    window, packing = code.window, code.packing
    _, _, width, channels = code.views[0].shape
    columns = [tap * window.dilation[1] - window.padding[1] for tap in range(dot.group)]
    padding = packing.fill - packing.input_offset
    flat = pitch == 1  # then neighbouring cells are as good as more channels

    def edges_passed(cell: int) -> list[int]:
        """By each of a cell's taps. After one, it is inside the input."""
        return [sum(cell * pitch + column >= edge for edge in (0, width)) for column in columns]

    for start, stop in _ranges(cells, edges_passed):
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
            destination = line + (cell * channels + channel) * dot.group
            destination.store(converted(interleave(taps), dot.operand, packing.input_offset))


def _all_channels(
    code: Code, schedule: Rows, pixel: Index, rows: tuple[Index, Index], window_row: Callable[[Index], Cell]
) -> None:
    """Of one tile of pixels, a panel at a time."""
    pixels, columns = schedule.tile
    with vector.loop(tiles(code.channels, columns)) as index:
        panel = _Panel(code, schedule, index, tile_start(index, code.channels, columns))
        bias = [(code.operands[2] + index * columns + start).load(panel.lanes) for start in panel.starts]

        def add_row(ky: Index, totals: list[Vec]) -> list[Vec]:
            return panel.add_row(totals, ky, window_row(ky))

        totals = vector.fold(*rows, bias * pixels, add_row, unroll=3 if code.packing.copies_input else 1)
        results = [totals[x * len(bias) : (x + 1) * len(bias)] for x in range(pixels)]
        finish(code, [pixel + x for x in range(pixels)], panel.channel, results)


@dataclass(frozen=True)
class _Panel:
    """The channels of one tile. Its accumulators are a flat list: the vectors of one pixel, then of the next."""

    code: Code
    schedule: Rows
    index: Index
    channel: Index

    @property
    def lanes(self) -> int:
        return min(self.code.target.lanes(self.schedule.dot.accumulator), self.schedule.tile[1])

    @property
    def starts(self) -> range:
        """The first channel of each vector, within the panel."""
        return range(0, self.schedule.tile[1], self.lanes)

    @property
    def groups(self) -> int:
        """Of taps, in a row of the window."""
        return tiles(self.code.window.size[1], self.schedule.dot.group)

    def add_row(self, totals: list[Vec], ky: Index, cell: Cell) -> list[Vec]:
        if self.code.packing.copies_input and self.groups > _MOST_UNROLLED_GROUPS:
            return vector.fold(0, self.groups, totals, lambda group, sums: self._add_groups(sums, ky, cell, group, 1))
        return self._add_groups(totals, ky, cell, Index(), self.groups)

    def _add_groups(self, totals: list[Vec], ky: Index, cell: Cell, first: Index, count: int) -> list[Vec]:
        """Column by column, so that each input is loaded, used for all its taps, and done with."""
        window, dot = self.code.window, self.schedule.dot
        reach = dot.group * window.dilation[1]
        pixels = range(self.schedule.tile[0])
        uses = sorted((group * reach + x * window.stride[1], group, x) for group in range(count) for x in pixels)
        places = {column: cell(first * reach + column) for column in {use[0] for use in uses}}
        for i, start in enumerate(self.starts):
            inputs: dict[int, Vec] = {}
            taps: dict[int, Vec] = {}
            for column, group, x in uses:
                if (place := places[column]) is None:
                    continue
                if column not in inputs:
                    inputs[column] = (place + (self.channel + start) * dot.group).read(self.lanes * dot.group)
                if group not in taps:
                    taps[group] = self._weights(ky, first + group, start)
                at = x * len(self.starts) + i
                totals[at] = self.code.primitives.dot(dot, totals[at], inputs[column], taps[group])
        return totals

    def _weights(self, ky: Index, group: Index, start: int) -> Vec:
        code, dot = self.code, self.schedule.dot
        if code.packing.at_run_time:
            down, along, _ = code.views[1].strides
            loaded = (code.operands[1] + ky * down + group * along + self.channel + start).load(self.lanes)
            return converted(loaded, dot.operand, code.packing.weight_offset)
        row = self.index * code.window.size[0] + ky
        place = (row * self.groups + group) * self.schedule.tile[1] + start
        loaded = (code.operands[1] + place * dot.group).load(self.lanes * dot.group)
        return converted(loaded, dot.operand, code.packing.weight_offset)
