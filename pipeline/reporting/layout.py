"""Drawing a graph in rows, after Sugiyama: an edge that skips rows gets a narrow place of its own in each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

BOX, WIRE = 188, 14
"""The widths of a place, with its margins."""

_WIRE_WEIGHT = 0.001  # so that wires make way, and a chain of boxes stays straight


@dataclass(frozen=True)
class Layout:
    rows: list[int]
    centres: list[float]
    wires: dict[tuple[int, int], float]
    """Where the edges from a box pass a row, by box and row. They share one wire."""


def lay_out(parents: Sequence[Sequence[int]]) -> Layout:
    """`parents` lists for each box the earlier ones that it reads."""
    rows = _rows(parents)
    last = list(rows)
    for box, sources in enumerate(parents):
        for source in sources:
            last[source] = max(last[source], rows[box])
    members = defaultdict(list)
    for box, row in enumerate(rows):
        for passed in range(row, max(last[box], row + 1)):
            members[passed].append(box)

    x: dict[tuple[int, int], float] = {}
    for row in sorted(members):
        wanted = {}
        for box in members[row]:
            above = [box] if rows[box] < row else parents[box]
            if weights := {source: 1 if rows[source] == row - 1 else _WIRE_WEIGHT for source in above}:
                wanted[box] = sum(x[source, row - 1] * w for source, w in weights.items()) / sum(weights.values())
        placed = sorted(wanted, key=lambda box: (round(wanted[box]), rows[box] < row))
        fresh = [box for box in members[row] if box not in wanted]  # constants, which go to the left
        edge = wanted[placed[0]] if placed else 0.0
        places = [(edge, BOX, _WIRE_WEIGHT)] * len(fresh)
        places += [(wanted[box], BOX, 1) if rows[box] == row else (wanted[box], WIRE, _WIRE_WEIGHT) for box in placed]
        x |= zip(((box, row) for box in fresh + placed), _spread(places), strict=True)
    return Layout(rows, [x.pop((box, row)) for box, row in enumerate(rows)], x)


def _rows(parents: Sequence[Sequence[int]]) -> list[int]:
    """Each box below all that it reads, and one that reads nothing just above its first reader."""
    rows: list[int] = []
    for sources in parents:
        rows.append(1 + max((rows[source] for source in sources), default=-1))
    first_reader: dict[int, int] = {}
    for box, sources in enumerate(parents):
        for source in sources:
            first_reader[source] = min(first_reader.get(source, rows[box]), rows[box])
    return [row if parents[box] else first_reader.get(box, 1) - 1 for box, row in enumerate(rows)]


def _spread(places: Sequence[tuple[float, float, float]]) -> list[float]:
    """From each place's wanted centre, width and weight, the nearest centres in that order with no overlap.

    Less the widths before it, each centre must be at least the last: isotonic regression, by pooling violators.
    """
    offsets, pools, edge = [], list[tuple[float, float, int]](), 0.0
    for wanted, width, weight in places:
        offsets.append(edge + width / 2)
        edge, mean, count = edge + width, wanted - offsets[-1], 1
        while pools and pools[-1][0] > mean:
            other, heavier, more = pools.pop()
            mean, weight, count = (mean * weight + other * heavier) / (weight + heavier), weight + heavier, count + more
        pools.append((mean, weight, count))
    shifts = [mean for mean, _, count in pools for _ in range(count)]
    return [offset + shift for offset, shift in zip(offsets, shifts, strict=True)]
