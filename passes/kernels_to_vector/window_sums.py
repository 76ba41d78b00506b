"""What lets uint8 weights take a primitive for bytes, although they need 9 bits once their zero point is subtracted.

    sum(x * w) = sum(x * (w - factor)) + factor * sum(x)

The last sum is the same for every channel, so it is taken once for each pixel of a strip.
"""

import operator
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.elements import I8, I32
from tosajit.dialects.kernel import floor_power_of_two
from tosajit.dialects.vector import Index, Memory, Vec, constant, splat

from .strip import Strip

_MOST_UNROLLED = 4


def window_sums(strip: Strip) -> Memory:
    """For each pixel, the last term above."""
    code = strip.code
    sums = code.scratch(I32, strip.pixels)
    width = code.window.outputs[1]

    def take() -> None:
        with vector.loop(strip.schedule.strip) as y, vector.loop(width) as x:
            (sums + y * width + x).store(_sum(strip, strip.corner(y, x)) * code.packing.window_factor)

    vector.branch(strip.is_new, take)
    return sums


def _sum(strip: Strip, corner: Memory) -> Vec:
    code, dot = strip.code, strip.schedule.dot.for_one_row
    runs, length = code.window.runs(strip.depth)
    lanes = min(code.target.lanes(I8), floor_power_of_two(length))
    whole, rest = divmod(length, lanes)

    def add(start: Memory, weights: Vec, turn: Index, totals: list[Vec]) -> list[Vec]:
        return [code.primitives.dot(dot, totals[0], (start + turn * lanes).load(lanes), weights)]

    def add_run(run: Index, totals: list[Vec]) -> list[Vec]:
        start = corner + strip.shift(run)
        totals = vector.fold(0, whole, totals, partial(add, start, splat(1, I8, lanes)), _MOST_UNROLLED)
        if not rest:
            return totals
        fresh = constant([0] * (lanes - rest) + [1] * rest, I8)  # the last vector overlaps the one before
        return add(start + (length - lanes), fresh, Index(), totals)

    (total,) = vector.fold(0, runs, [splat(0, I32, lanes // dot.group)], add_run)
    return total.across(operator.add).slice(0, 1)
