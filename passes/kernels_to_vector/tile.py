"""The register tile: a few rows of activations times a panel of packed weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.elements import Element
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import View
from tosajit.dialects.vector import Index, Memory, Vec, concat

from .code import Code
from .scratch import converted

CACHE_LINE = 64


@dataclass(frozen=True)
class Ahead:
    """Weights to prefetch: where to start, and how many elements to go on by in each turn."""

    start: Memory
    stride: int


@dataclass(frozen=True)
class Tile:
    """Its accumulators are a flat list: all the vectors of one row, or of one pair of rows, then the next."""

    code: Code
    dot: Dot
    rows: int
    columns: int
    unroll: int
    """Groups of k in one turn of the loop."""
    weight_offset: int = 0

    @property
    def lanes(self) -> int:
        return self.code.target.sums(self.dot)

    @property
    def across(self) -> int:
        return self.columns * self.dot.rows // self.lanes

    def start(self, bias: Memory | None) -> list[Vec]:
        each = self.lanes // self.dot.rows
        if bias is None:
            return [vector.splat(0, self.dot.accumulator, self.lanes)] * (self.across * self.rows // self.dot.rows)
        row = [(bias + column * each).load(each).repeat(self.lanes) for column in range(self.across)]
        return row * (self.rows // self.dot.rows)

    def ahead(self, weights: View, current: Memory, size: int, block: Index, blocks: int) -> Ahead | None:
        """While `blocks` tiles use the `size` weights at `current`, each fetches its share of the next as many."""
        target = self.code.target
        if target.small_memory or weights.bytes_reached < target.l1_bytes * 4 or blocks < 2:
            return None
        turn = self.unroll * self.dot.group * self.columns
        return Ahead(current + size + block * (size // blocks), -(-turn // blocks))

    def multiply(
        self, totals: list[Vec], rows: Sequence[Memory], weights: Memory, groups: int, ahead: Ahead | None
    ) -> list[Vec]:
        """Add the products of `groups` groups of k, which are contiguous in each row and in the weights."""
        group = self.dot.group
        rows = [self.code.primitives.opaque(row).anchored() for row in rows]
        weights = self.code.primitives.opaque(weights).anchored()

        def turn(index: Index, totals: list[Vec]) -> list[Vec]:
            k = index * self.unroll * group
            if ahead:
                (ahead.start + index * ahead.stride).prefetch()
            for part in range(self.unroll):
                load = partial(self.weights_at, weights + (k + part * group) * self.columns)
                totals = self.add_group(totals, [row + k for row in rows], load, part)
            return totals

        return vector.fold(0, groups // self.unroll, totals, turn)

    def weights_at(self, weights: Memory, column: int) -> Vec:
        size = self.columns * self.dot.group // self.across
        both = 2 if self.dot is Dot.SMLAL and column | 1 < self.across else 1  # it reads half a register
        place = weights + column * size
        # With few registers, what is lifted out of a loop only moves to the stack.
        loaded = place.read(size) if self.code.target.small_memory else place.load(size * both)
        return converted(loaded, self.dot.operand, self.weight_offset)

    def add_group(self, totals: list[Vec], rows: Sequence[Memory], load: Callable[[int], Vec], part: int) -> list[Vec]:
        """`load` gives the weights for a column of accumulators, and perhaps for the next ones.

        The side with fewer vectors stays in registers while the other streams past, each loaded where first used.
        """
        down = self.rows // self.dot.rows
        size = self.columns * self.dot.group // self.across
        pairs = [(row, column) for row in range(down) for column in range(self.across)]
        if self.code.target.by_lane or down < self.across:
            pairs.sort(key=lambda pair: pair[::-1])
        a: dict[int, Vec] = {}
        b: dict[int, Vec] = {}
        totals = list(totals)
        for row, column in pairs:
            if column not in b:
                b |= enumerate(load(column).split(size), column)
            if row not in a:
                a[row] = self._activations(rows[row * self.dot.rows : (row + 1) * self.dot.rows], part)
            position = row * self.across + column
            totals[position] = self.code.primitives.dot(self.dot, totals[position], a[row], b[column])
        return totals

    def _activations(self, rows: Sequence[Memory], part: int) -> Vec:
        """One group of k in every lane, or for a 2 x 2 primitive, one group of each of two rows."""
        dot = self.dot
        if self.code.target.by_lane:
            loaded = [row.read(self.unroll * dot.group) for row in rows]
        else:
            loaded = [(row + part * dot.group).load(dot.group) for row in rows]
            part = 0
        if dot.is_scalar:
            return loaded[0]
        if dot.group == 1:
            return loaded[0].shuffle([part] * self.lanes)
        units = [row.bitcast(Element.integer(dot.group * dot.operand.bits)) for row in loaded]
        if dot.rows == 2:
            return units[0].shuffle([part, units[0].lanes + part], units[1]).bitcast(dot.operand)
        return units[0].shuffle([part] * self.lanes).bitcast(dot.operand)

    def results(self, totals: list[Vec]) -> list[list[Vec]]:
        """The vectors of each row."""
        bands = [totals[start : start + self.across] for start in range(0, len(totals), self.across)]
        if self.dot.rows == 1:
            return bands
        return [
            [
                concat(band[column : column + 2]).shuffle([row, row + 1, row + 4, row + 5])
                for column in range(0, self.across, 2)
            ]
            for band in bands
            for row in (0, 2)
        ]
