"""Integer depthwise convolutions that read their input in place. A task is one output row.

The taps of one dot lie below one another, and are interleaved in registers. Where a tap is padding, its address is that
of some zero points in scratch, so one tile's code serves the borders too.
"""

from collections.abc import Sequence

from tosajit.dialects import vector
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Columns, tiles
from tosajit.dialects.vector import Index, Memory, Vec, interleave, unravel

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
            lanes = min(code.target.lanes(schedule.dot.accumulator), columns)
            sums = [_sums(code, schedule, cells, panel, channel, start, lanes) for start in range(0, columns, lanes)]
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


def _sums(
    code: Code, schedule: Columns, cells: dict[int, list[Memory]], panel: Index, channel: Index, start: int, lanes: int
) -> list[Vec]:
    """One vector for each pixel. Each input is loaded, used for all its taps, and done with."""
    window, dot = code.window, schedule.dot
    pixels, columns = schedule.tile
    groups = tiles(window.size[0], dot.group)
    totals = [(code.operands[2] + panel * columns + start).load(lanes)] * pixels
    taps = range(window.size[1])
    uses = sorted((tap * window.dilation[1] + i * window.stride[1], tap, i) for tap in taps for i in range(pixels))
    for group in range(groups):
        for column, tap, i in uses:
            rows = cells[column][group * dot.group :][: dot.group]
            inputs = _grouped([(row + channel + start).load(lanes) for row in rows], dot, code.packing.input_offset)
            place = ((panel * len(taps) + tap) * groups + group) * columns + start
            weights = (code.operands[1] + place * dot.group).load(lanes * dot.group)
            totals[i] = code.primitives.dot(dot, totals[i], inputs, weights)
    return totals


def _grouped(rows: Sequence[Vec], dot: Dot, offset: int) -> Vec:
    """The weights of the rows that a group lacks are 0, so those lanes may hold anything."""
    if len(rows) == 1 < dot.group:
        return converted(rows[0], dot.operand, offset).to(dot.accumulator).bitcast(dot.operand)
    return converted(interleave([*rows, *[rows[-1]] * (dot.group - len(rows))]), dot.operand, offset)
