"""Integer depthwise convolutions that read their input in place. A task is one output row.

The taps of one dot lie below one another, and are interleaved in registers. Where a tap is padding, its address is that
of some zero points in scratch, so one tile's code serves the borders too.
"""

from collections.abc import Sequence

from tosajit.dialects import vector
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Columns, tiles
from tosajit.dialects.vector import Index, Memory, Vec, concat, interleave, unravel

from .code import Code, generates, tile_start
from .epilogue import finish
from .scratch import converted, fill


@generates(Columns)
def depthwise(code: Code, schedule: Columns) -> None:
    x, window, packing = code.views[0], code.window, code.packing
    pixels, columns = schedule.tile
    height, width = window.outputs
    padding = None
    if window.is_padded(x.shape):
        size = window.span(1, pixels) * code.channels
        padding = code.scratch(x.element, size)
        fill(code, padding, size, packing.fill - packing.input_offset)

    with code.tasks(x.shape[0] * height) as task, vector.loop(tiles(width, pixels)) as index:
        batch, y = unravel(task, [x.shape[0], height])
        left = tile_start(index, width, pixels)
        cells = _cells(code, code.operands[0] + batch * x.strides[0], padding, y, left, pixels)
        with vector.loop(tiles(code.channels, columns)) as panel:
            channel = tile_start(panel, code.channels, columns)
            starts = range(0, columns, _at_once(code, schedule.dot))
            sums = [part for start in starts for part in _sums(code, schedule, cells, panel, channel, start)]
            finish(code, [task * width + left + i for i in range(pixels)], channel, list(zip(*sums, strict=True)))


def _cells(
    code: Code, image: Memory, padding: Memory | None, y: Index, left: Index, pixels: int
) -> dict[int, list[Memory]]:
    """For each column of input under a tile, from its first on, where each row of the window is."""
    x, window = code.views[0], code.window
    _, height, width, channels = x.shape
    first = left * window.stride[1] - window.padding[1]
    last_first = (window.outputs[1] - pixels) * window.stride[1] - window.padding[1]
    rows = [y * window.stride[0] + tap * window.dilation[0] - window.padding[0] for tap in range(window.size[0])]
    lines = [image + row * x.strides[1] + first * channels for row in rows]
    if padding:
        lines = [line.if_else(row.within(height), padding) for row, line in zip(rows, lines, strict=True)]
    cells = {}
    for column in range(window.span(1, pixels)):
        cells[column] = [line + column * channels for line in lines]
        if padding and (column < window.padding[1] or last_first + column >= width):
            cells[column] = [cell.if_else((first + column).within(width), padding) for cell in cells[column]]
    return cells


def _at_once(code: Code, dot: Dot) -> int:
    """The channels that are read together. Two registers hold a group's rows for two vectors of them."""
    return code.target.sums(dot) * (2 if code.target.permutes_for(dot) else 1)


def _sums(
    code: Code, schedule: Columns, cells: dict[int, list[Memory]], panel: Index, channel: Index, start: int
) -> list[list[Vec]]:
    """For each vector of channels, that of each pixel. Each input is loaded, used for all its taps, and done with."""
    window, dot = code.window, schedule.dot
    pixels, columns = schedule.tile
    count = min(_at_once(code, dot), columns - start)
    lanes = min(code.target.sums(dot), count)
    firsts = range(start, start + count, lanes)
    groups = tiles(window.size[0], dot.group)
    totals = [[(code.operands[2] + panel * columns + first).load(lanes)] * pixels for first in firsts]
    taps = range(window.size[1])
    uses = sorted((tap * window.dilation[1] + i * window.stride[1], tap, i) for tap in taps for i in range(pixels))
    grouped = _permuted if code.target.permutes_for(dot) else _interleaved
    for group in range(groups):
        for column, tap, i in uses:
            rows = [(row + channel + start).load(count) for row in cells[column][group * dot.group :][: dot.group]]
            inputs = grouped(code, rows, dot).split(lanes * dot.group)
            filters = code.operands[1] + ((panel * len(taps) + tap) * groups + group) * columns * dot.group
            for sums, part, first in zip(totals, inputs, firsts, strict=True):
                sums[i] = code.primitives.dot(dot, sums[i], part, (filters + first * dot.group).load(part.lanes))
    return totals


def _interleaved(code: Code, rows: Sequence[Vec], dot: Dot) -> Vec:
    """The weights of the rows that a group lacks are 0, so those lanes may hold anything."""
    offset = code.packing.input_offset
    if len(rows) == 1 < dot.group:
        return converted(rows[0], dot.operand, offset).to(dot.accumulator).bitcast(dot.operand)
    return converted(interleave([*rows, *[rows[-1]] * (dot.group - len(rows))]), dot.operand, offset)


def _permuted(code: Code, rows: Sequence[Vec], dot: Dot) -> Vec:
    """The same, by one permute for each result, of the one or two registers that hold the rows side by side."""
    size, count = code.target.lanes(dot.operand), rows[0].lanes
    held = [concat(rows[first : first + size // count]) for first in range(0, len(rows), size // count)]
    registers = [converted(each.repeat(size), dot.operand, code.packing.input_offset) for each in held]
    order = [min(row, len(rows) - 1) * count + channel for channel in range(count) for row in range(dot.group)]
    return concat([registers[0].shuffle(order[i : i + size], registers[-1]) for i in range(0, len(order), size)])
