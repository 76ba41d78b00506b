"""The cost model for depthwise convolutions: the cycles of one output row with each register tile."""

from collections.abc import Iterator

from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Window, floor_power_of_two, tiles
from tosajit.dialects.target import Target

from .costs import LATENCY, PIPES, START_TILE, Candidate

_MOST_PIXELS = 12
_MOST_HELD_TAPS = 5
_FINISH_FLOAT = 0.5
_FINISH_INTEGER = 2
_LOAD_PARAMETERS = 3  # for each vector of a tile
_INTERLEAVE = 0.5  # for each input vector that is read in place
_PERMUTING = 4  # registers: two of rows and two of orders
_FIND_CELLS = 7  # for each tile that reads in place


def row_candidates(window: Window, channels: int, dot: Dot, target: Target) -> Iterator[Candidate]:
    """Integers go two vectors at a time, which narrow into one store."""
    taps = min(tiles(window.size[1], dot.group), _MOST_HELD_TAPS)
    chained = taps * LATENCY if dot.instructions == 1 else 0
    finish = _FINISH_FLOAT if dot is Dot.FMA else _FINISH_INTEGER
    for pixels, vectors, columns, count in _tiles(window, channels, dot, target):
        registers = (pixels + taps) * vectors + 1 + dot.instructions
        if registers <= target.registers or pixels * vectors == 1:
            inputs = min(pixels * taps, (pixels - 1) * window.stride[1] + taps)
            products = pixels * taps * vectors
            loads = (taps + inputs) * vectors
            window_row = max(products / PIPES, loads / PIPES, chained) + 1
            finishing = pixels * (vectors + 1) * finish + _LOAD_PARAMETERS * vectors + START_TILE
            yield Candidate(count * (window.size[0] * window_row + finishing), (pixels, columns))


def column_candidates(window: Window, channels: int, dot: Dot, target: Target) -> Iterator[Candidate]:
    """One vector of channels is summed at a time, or two by permutes, so only their taps are held."""
    height, width = window.size
    dots = tiles(height, dot.group) * width
    taps = min(width, _MOST_HELD_TAPS)
    held = 2 * taps + _PERMUTING if target.permutes_for(dot) else taps
    for pixels, vectors, columns, count in _tiles(window, channels, dot, target):
        if pixels * vectors + held < target.registers or pixels * vectors == 1:
            inputs = min(window.span(1, pixels), pixels * width) * height * _INTERLEAVE
            products = (pixels + 1) * dots * dot.instructions / (PIPES + 1)
            finishing = pixels * (vectors + 1 / 4) * _FINISH_INTEGER + _LOAD_PARAMETERS * vectors
            yield Candidate(count * ((inputs + products) * vectors + finishing + _FIND_CELLS), (pixels, columns))


def _tiles(window: Window, channels: int, dot: Dot, target: Target) -> Iterator[tuple[int, int, int, int]]:
    """The pixels, vectors and channels of each, and how many cover a row."""
    width = window.outputs[1]
    for vectors in (1, 2, 4):
        columns = min(vectors * target.lanes(dot.accumulator), floor_power_of_two(channels))
        for pixels in range(1, min(width, _MOST_PIXELS) + 1):
            yield pixels, vectors, columns, tiles(width, pixels) * tiles(channels, columns)
