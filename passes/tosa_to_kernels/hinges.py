"""Tables of bytes that are two straight lines, as a leaky ReLU's is, computed in 16 bits instead of looked up.

Each line is ((256 x + offset) * multiplier >> 16) + addend, shifted right and clamped to the table's extremes.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from tosajit.dialects.elements import I8, I16
from tosajit.dialects.kernel import Expr, Ref
from tosajit.dialects.kernel.expressions import constant

_BYTES = np.arange(-128, 128)
_NEAR = np.arange(-48, 49)  # the multipliers to try, around that of a fitted slope
_OFFSETS = range(0, 256, 15)


@dataclass(frozen=True)
class _Line:
    multiplier: int
    addend: int
    reach: int
    """The number of entries that it gives exactly, from its end of the table on."""


def as_hinge(entries: np.ndarray, x: Expr) -> Expr | None:
    """`entries[x + 128]`, if two lines are found that give all 256 between them."""
    table = entries.astype(np.int64)
    if (slopes := _slopes(table)) is None:
        return None
    shifts = [shift for shift in range(8, 0, -1) if max(map(abs, slopes)) * 2 ** (8 + shift) < 2**15]
    for shift, offset in itertools.product(shifts[:2], _OFFSETS):
        left = _longest_line(table, _BYTES, slopes[0], offset, shift)
        right = _longest_line(table[::-1], _BYTES[::-1], slopes[1], offset, shift)
        if left.reach and left.reach + right.reach >= table.size:
            break
    else:
        return None
    bend = 256 * (left.reach - 128) - 1  # the last 256 x + offset on the left
    numbers = np.array([left.multiplier, left.addend, right.multiplier, right.addend, bend, offset])
    hinge = Expr("hinge", I8, (x, constant(shift, I8)), ref=Ref.constant(numbers, I16))
    lines = [(line.multiplier * (256 * _BYTES + offset) >> 16) + line.addend >> shift for line in (left, right)]
    unclamped = np.clip(np.concatenate([lines[0][: left.reach], lines[1][left.reach :]]), *I8.bounds)
    return hinge if (unclamped == table).all() else hinge.at_least(int(table.min())).at_most(int(table.max()))


def _slopes(table: np.ndarray) -> list[float] | None:
    """Of what is not clamped, on each side of its bend. None if it is not two lines."""
    inner = table[(table > table.min()) & (table < table.max())]
    left, right = _straight_part(inner), _straight_part(inner[::-1])
    if inner.size < 4 or left + right < inner.size:
        return None
    bend = np.clip((left + inner.size - right) // 2, 2, inner.size - 2)
    return [np.polyfit(np.arange(side.size), side, 1)[0] for side in (inner[:bend], inner[bend:])]


def _straight_part(entries: np.ndarray) -> int:
    """How many from the first on may be a rounded line, whose rises over any one distance differ by at most 1."""
    for distance in (1, 2, 3, 5, 8, 13, 21, 34):
        rises = entries[distance:] - entries[:-distance]
        entries = entries[: distance + np.sum(np.maximum.accumulate(rises) - np.minimum.accumulate(rises) <= 1)]
    return entries.size


def _longest_line(table: np.ndarray, bytes_: np.ndarray, slope: float, offset: int, shift: int) -> _Line:
    """Each entry bounds the addend from both sides, and so does the range of the sum. A line ends where they cross."""
    low, high = I16.bounds
    multipliers = np.clip(round(slope * 2 ** (8 + shift)) + _NEAR, low, high)
    products = multipliers[:, None] * (256 * bytes_ + offset) >> 16
    least = np.where(table > table.min(), table << shift, low) - products
    most = np.where(table < table.max(), (table + 1 << shift) - 1, high) - products
    least = np.maximum.accumulate(least.clip(min=low), axis=1)
    most = np.minimum.accumulate(most.clip(max=high), axis=1)
    reaches = (least <= most).sum(axis=1)
    best = reaches.argmax()
    return _Line(int(multipliers[best]), int(least[best, max(reaches[best] - 1, 0)]), int(reaches[best]))
