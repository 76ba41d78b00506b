"""A tile's inner loop over only those k that are live: at which one of its pixels is not 0."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

from tosajit.dialects import vector
from tosajit.dialects.elements import I32, Element
from tosajit.dialects.kernel import floor_power_of_two, tiles
from tosajit.dialects.vector import Index, Memory, Vec, concat

from .code import tile_start
from .strip import Strip
from .tile import CACHE_LINE, Tile


class Live:
    """For each tile of a strip and each run of its window, some words with a bit for each k."""

    def __init__(self, strip: Strip, tile: Tile) -> None:
        self._strip = strip
        self._tile = tile
        self._runs, self._length = strip.code.window.runs(strip.depth)
        self._bits = min(strip.code.target.index.bits, floor_power_of_two(self._length))
        self._count = tiles(self._length, self._bits)
        self._words = strip.code.scratch(Element.integer(self._bits), strip.tiles * self._runs * self._count)
        vector.branch(strip.is_new, self._find)

    def _place(self, index: Index, run: Index, word: Index) -> Memory:
        return self._words + (index * self._runs + run) * self._count + word

    def _find(self) -> None:
        strip = self._strip
        with vector.loop(strip.tiles) as index, vector.loop(self._runs) as run, vector.loop(self._count) as word:
            start = tile_start(word, self._length, self._bits)
            live = self._test([corner + strip.shift(run) + start for corner in strip.corners(index)])
            if self._length % self._bits:  # the last word overlaps the one before
                overlap = vector.broadcast(word * self._bits - start, live.element, 1)
                live = live.shift_in_zeros(overlap) << overlap
            self._place(index, run, word).store(live)

    def _test(self, rows: Sequence[Memory]) -> Vec:
        """One word. A NaN is live, and so is -0."""
        lanes = min(self._tile.lanes, self._bits)
        columns = ([(row + k).load(lanes).bitcast(I32) for row in rows] for k in range(0, self._bits, lanes))
        merged = concat([reduce(operator.or_, column) for column in columns])
        return merged.compare("ne", 0).bitcast(self._words.element)

    def multiply(
        self, index: Index, run: Index, totals: list[Vec], rows: Sequence[Memory], weights: Memory, ahead: Memory | None
    ) -> list[Vec]:
        """As `Tile.multiply`. `ahead` is the same run of the next panel, which will need the same k."""
        tile = self._tile
        # If k itself indexed the rows, LLVM would load them all before it scales k for the weights, and spill.
        origin = rows[0].start
        apart = [(row + origin * -1).anchored() for row in rows]

        def add_word(word: Index, totals: list[Vec]) -> list[Vec]:
            start = tile_start(word, self._length, self._bits)
            here = (weights + start * tile.columns).anchored()
            there = ahead and (ahead + start * tile.columns).anchored()

            def add_lowest(_: Index, state: list[Vec]) -> list[Vec]:
                live, *sums = state
                k = live.apply("math.cttz").index()
                if there:
                    for line in range(0, tile.columns, CACHE_LINE // there.element.bytes):
                        (there + k * tile.columns + line).prefetch()
                inputs = [row + origin + start + k for row in apart]
                sums = tile.add_group(sums, inputs, partial(tile.weights_at, here + k * tile.columns), 0)
                return [live & live - 1, *sums]

            live = self._place(index, run, word).load()
            return vector.fold(0, live.apply("math.ctpop").index(), [live, *totals], add_lowest)[1:]

        return vector.fold(0, self._count, totals, add_word)
