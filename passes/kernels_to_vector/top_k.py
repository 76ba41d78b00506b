"""The places of the k largest elements of each row.

A row is dealt into 2k groups. The kth largest of their maxima is a floor that at least k elements reach, and most
often about 1.4 k. Only those are sorted. Nothing but the search for them branches on the data.
"""

import math
from dataclasses import dataclass
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.elements import I32, I64, Element
from tosajit.dialects.kernel import TopK, tiles
from tosajit.dialects.vector import Index, Memory, Vec, broadcast, select, splat

from .code import Code, generates, vectors
from .scratch import copy, fill


@dataclass(frozen=True)
class _Entries:
    """Keys in memory, each with the place that it has in its row."""

    keys: Memory
    places: Memory

    def __add__(self, elements: Index | int) -> "_Entries":
        return _Entries(self.keys + elements, self.places + elements)

    def store(self, key: Vec, place: Vec) -> None:
        self.keys.store(key)
        self.places.store(place)


@generates(TopK)
def top_k(code: Code, _: TopK) -> None:
    x, output = code.views
    rows, length = x.shape
    count = output.shape[1]
    element = Element.integer(x.element.bits)
    lanes = 4 * code.target.lanes(element)
    groups = tiles(min(2 * count, length), lanes) * lanes
    padded = tiles(length, groups) * groups
    room = padded + 2  # `_sift` and `_merge` touch an entry beyond the ends
    keys = code.scratch(element, padded)
    maxima = code.scratch(element, groups)
    entries = _Entries(code.scratch(element, 2 * room), code.scratch(I32, 2 * room)) + 1
    with code.tasks(rows) as row:
        with vectors(length, lanes) as (start, width):
            (keys + start).store(_key((code.operands[0] + row * x.strides[0] + start).load(width)))
        fill(code, keys + length, padded - length, element.bounds[0])

        fill(code, maxima, groups, element.bounds[0])
        with vector.loop(padded // groups) as deal, vectors(groups, lanes) as (start, _lanes):
            (maxima + start).store((maxima + start).load(lanes).at_least((keys + deal * groups + start).load(lanes)))

        floor = _kth_largest(code, maxima, groups, count)
        found = _sift(code, keys, length, floor, count, entries)
        copy(code, _sort(entries, found, room).places, code.operands[1] + row * output.strides[0], count)


def _key(x: Vec) -> Vec:
    """Integers in the order of the elements. Both zeros have one key, and NaN has that of -inf."""
    if not x.is_float:
        return x
    bits = (select(x > -math.inf, x, -math.inf) + 0.0).bitcast(I32)
    return bits ^ (bits >> 31).shift_in_zeros(1)


def _kth_largest(code: Code, keys: Memory, length: int, k: int) -> Vec:
    """Bit by bit from the top, the largest number that k keys reach."""
    element = keys.element
    lanes = code.target.lanes(element)

    def try_bit(turn: Index, floor: list[Vec]) -> list[Vec]:
        trial = floor[0] + (floor[0].like(1) << broadcast(element.bits - 1 - turn, element, lanes))

        def count_below(piece: Index, counts: list[Vec]) -> list[Vec]:
            return [counts[0] + ((keys + piece * lanes).load(lanes) < trial).to(element)]

        (below,) = vector.fold(0, length // lanes, [trial.like(0)], count_below, unroll=4)
        return [select(below.across(Vec.__add__) > length - k, floor[0], trial)]

    return vector.fold(0, element.bits, [splat(element.bounds[0], element, lanes)], try_bit)[0]


def _sift(code: Code, keys: Memory, length: int, floor: Vec, k: int, entries: _Entries) -> Vec:
    """Append the keys above the floor, and those on it until there are k. Returns their number."""
    lanes = floor.lanes

    def wanted(key: Vec, found: Vec) -> Vec:
        bar = floor.slice(0, key.lanes)
        return (key > bar) | key.compare("eq", bar) & (found < k).repeat(key.lanes)

    def append(so_far: Vec, place: Index, found: list[Vec]) -> list[Vec]:
        key = (keys + place).load()
        (entries + found[0].index()).store(key, broadcast(place, I32, 1))
        return [found[0] + wanted(key, so_far).to(I64)]

    def sift_vector(piece: Index, found: list[Vec]) -> list[Vec]:
        start = piece * lanes

        def append_all() -> list[Vec]:
            return vector.fold(start, start + lanes, found, partial(append, found[0]), unroll=lanes)

        is_any = wanted((keys + start).load(lanes), found[0]).any()
        return vector.when(is_any, append_all, lambda: found, like=found)

    return vector.fold(0, tiles(length, lanes), [splat(0, I64, 1)], sift_vector)[0]


def _sort(entries: _Entries, count: Vec, room: int) -> _Entries:
    """A stable merge sort, largest first, back and forth between two halves. Returns the half that has the result."""
    levels = (64 - (count - 1).apply("math.ctlz")).index()
    with vector.loop(levels) as level:
        source = entries + level % 2 * room
        destination = entries + (level + 1) % 2 * room
        shift = broadcast(level, I64, 1)
        run = count.like(1) << shift
        with vector.loop(((count - 1) >> shift + 1).index() + 1) as pair:
            start = broadcast(pair, I64, 1) << shift + 1
            _merge(source, destination, start, (start + run).at_most(count), (start + run + run).at_most(count))
    return entries + levels % 2 * room


def _merge(source: _Entries, destination: _Entries, start: Vec, middle: Vec, end: Vec) -> None:
    """From both ends at once, since each choice has to wait for the one before it."""

    def take(place: Index, heads: list[Vec], lasts: list[Vec], direction: int) -> list[Vec]:
        """Move the better of two runs' heads, or in a tie the first. Signs keep LLVM from making a branch of it."""
        first, second = heads
        keys = [(source.keys + head.index()).load() for head in heads]
        is_better = (keys[1] > keys[0] if direction > 0 else keys[1] < keys[0]).to(I64) << 63
        first_has_ended = (lasts[0] - first) * direction
        second_goes_on = (second - lasts[1]) * direction - 1
        of_second = (first_has_ended | second_goes_on & is_better) >> 63
        taken = source + (first + (second - first & of_second)).index()
        (destination + place).store(taken.keys.load(), taken.places.load())
        return [first + (of_second + 1) * direction, second - of_second * direction]

    def both_ends(turn: Index, heads: list[Vec]) -> list[Vec]:
        front = take(start.index() + turn, heads[:2], [middle - 1, end - 1], direction=1)
        back = take(end.index() - 1 - turn, heads[2:], [middle, start], direction=-1)
        return front + back

    vector.fold(0, (end - start + 1 >> 1).index(), [start, middle, end - 1, middle - 1], both_ends)
