"""Drawing a graph in rows, after Sugiyama: an edge that skips rows gets a narrow place of its own in each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

BOX = 188
WIRE = 14
"""The widths of a place, with its margins."""

_LIGHT = 0.001  # the weight of wires and constants, so that they make way and a chain of boxes stays straight
_RETURN = 0.9  # each box moves a little toward the middle, or a long graph would drift sideways


@dataclass(frozen=True)
class Layout:
    rows: list[int]
    centres: list[float]
    wires: dict[tuple[int, int], float]
    """Where the edges from a box pass a row, by box and row. They share one wire."""


def lay_out(parents: Sequence[Sequence[int]], inputs: int) -> Layout:
    """`parents` lists for each box the earlier ones that it reads. The first boxes are the graph's inputs."""
    constant: list[bool] = []
    for box, sources in enumerate(parents):
        constant.append(box >= inputs and all(constant[source] for source in sources))
    rows = _rows(parents, constant)
    members: dict[int, set[int]] = defaultdict(set)
    for box, sources in enumerate(parents):
        members[rows[box]].add(box)
        for source in sources:
            for row in range(rows[source] + 1, rows[box]):
                members[row].add(source)

    x: dict[tuple[int, int], float] = {}
    for row in sorted(members):
        places: dict[int, tuple[float, float, float]] = {}
        for box in members[row]:
            if rows[box] < row:
                places[box] = x[box, row - 1], WIRE, _LIGHT
            elif weights := {s: 1 if rows[s] == row - 1 and not constant[s] else _LIGHT for s in parents[box]}:
                mean = sum(x[source, row - 1] * weight for source, weight in weights.items()) / sum(weights.values())
                places[box] = mean * _RETURN, BOX, _LIGHT if constant[box] else 1
        left = min((wanted - 1 for wanted, _, _ in places.values()), default=0.0)
        places = {box: (left, BOX, _LIGHT) for box in members[row] if box not in places} | places
        order = sorted(places, key=lambda box: (round(places[box][0]), rows[box] < row, box))
        x |= zip(((box, row) for box in order), _spread([places[box] for box in order]), strict=True)
    return Layout(rows, [x.pop((box, row)) for box, row in enumerate(rows)], x)


def _rows(parents: Sequence[Sequence[int]], constant: Sequence[bool]) -> list[int]:
    """Each box just below all that it reads, but an input or a constant just above its first reader."""
    rows: list[int] = []
    for sources in parents:
        rows.append(1 + max((rows[source] for source in sources), default=-1))
    first_reader: dict[int, int] = {}
    for box in reversed(range(len(rows))):
        if box in first_reader and (constant[box] or not parents[box]):
            rows[box] = first_reader[box] - 1
        for source in parents[box]:
            first_reader[source] = min(first_reader.get(source, rows[box]), rows[box])
    return rows


def _spread(places: Sequence[tuple[float, float, float]]) -> list[float]:
    """From each place's wanted centre, width and weight, the nearest centres in that order with no overlap.

    Less the widths before it, each centre must be at least the last: isotonic regression, by pooling violators.
    """
    offsets = []
    pools: list[tuple[float, float, int]] = []
    edge = 0.0
    for wanted, width, weight in places:
        offsets.append(edge + width / 2)
        edge += width
        mean = wanted - offsets[-1]
        count = 1
        while pools and pools[-1][0] > mean:
            other, heavier, more = pools.pop()
            mean = (mean * weight + other * heavier) / (weight + heavier)
            weight += heavier
            count += more
        pools.append((mean, weight, count))
    shifts = [mean for mean, _, count in pools for _ in range(count)]
    return [offset + shift for offset, shift in zip(offsets, shifts, strict=True)]
