"""Finishing an anchor's results: the body runs on them while they are in registers, and stores what it gives."""

from collections.abc import Sequence

from tosajit.dialects.kernel import View, floor_power_of_two
from tosajit.dialects.vector import Index, Vec, concat, unravel

from .body import evaluate, natural_lanes
from .code import Code


def _offset(view: View, pixel: Index, channel: Index) -> Index:
    runs = view.select(range(len(view.shape) - 1)).runs
    if len(runs) == 1:
        return pixel * runs[0][1] + channel * view.strides[-1]
    coordinates = unravel(pixel, [size for size, _ in runs])
    return sum((c * stride for c, (_, stride) in zip(coordinates, runs, strict=True)), channel * view.strides[-1])


def finish(code: Code, pixels: Sequence[Index], channel: Index, rows: Sequence[Sequence[Vec]]) -> None:
    """`rows[i]` holds the results from `channel` on at `pixels[i]`, which counts through all the outer axes.

    Pieces of several rows are put side by side until they fill a register in the narrowest type.
    """
    each = rows[0][0].lanes
    most = natural_lanes(code)
    columns = min(each * len(rows[0]), code.channels)
    start = 0
    while start < columns:
        lanes = min(max(most, each), floor_power_of_two(columns - start)) if columns - start > each else columns - start
        first = 0
        while first < len(rows):
            count = floor_power_of_two(min(max(most // lanes, 1), len(rows) - first)) if lanes.bit_count() == 1 else 1
            results = [
                concat(row[start // each :][: -(-lanes // each)]).slice(0, lanes) for row in rows[first : first + count]
            ]
            _finish_pieces(code, pixels[first : first + count], channel + start, results)
            first += count
        start += lanes


def _finish_pieces(code: Code, pixels: Sequence[Index], channel: Index, results: Sequence[Vec]) -> None:
    lanes = results[0].lanes

    def load(operand: int) -> Vec:
        view = code.views[operand]
        places = [code.operands[operand] + _offset(view, pixel, channel) for pixel in pixels]
        return concat([place.load(lanes) if view.strides[-1] else place.load().repeat(lanes) for place in places])

    output = code.form.output
    value = evaluate(code, lanes * len(pixels), load, concat(results)).to(output.element.in_memory)
    for pixel, piece in zip(pixels, value.split(lanes), strict=True):
        (code.operands[-1] + _offset(output, pixel, channel)).store(piece)
