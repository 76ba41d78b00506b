"""The cost model where memory is small. Such a core runs its instructions one by one, so this counts them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Window, floor_power_of_two, tiles
from tosajit.dialects.kernel.computations import Pair
from tosajit.dialects.target import Target

from .costs import Candidate, Product

_STRIP_BYTES = 1024  # of input, unless one tile needs more
_TURN = 96  # instructions in a turn of the inner loop, beyond which flash is better spent otherwise
_MOST_UNROLLED = 8
_MOST_ROWS = 4
_POINTERS = 3  # to the input and the weights, and a count
_SCALAR_SUMS = 4  # beside Helium's vectors, which add only into even registers

# In instructions.
_UNPACK_BYTES = 2  # for each word
_FINISH = 12  # for each register of results
_START_TILE = 10
_START_PANEL = 40
_FIND_PIXEL = 6


@dataclass(frozen=True)
class SmallProduct(Product):
    def unroll(self, length: int, rows: int) -> int:
        groups = tiles(length, self.dot.group)
        vectors = max(count for each, count in self._tiles(self.window.pixels) if each == rows)
        most = min(max(int(_TURN // self._turn_cycles(rows, vectors)), 1), _MOST_UNROLLED)
        return next(count for count in range(most, 0, -1) if groups % count == 0)

    def _tiles(self, pixels: int) -> Iterator[Pair]:
        if self.tile:
            yield self.tile[0], self.tile[1] // self.lanes
        elif self.widths:
            yield 1, self.widths[0] // self.lanes
        else:
            most = min(tiles(self.channels, self.lanes), self.target.registers)
            rows = range(1, min(pixels, _MOST_ROWS) + 1)
            yield from ((down, across) for down in rows for across in range(1, most + 1) if self._fits(down, across))

    def _fits(self, rows: int, vectors: int) -> bool:
        """One side is held while the other streams past it."""
        has_vectors = self.target.vector_bits > 32
        if has_vectors and self.dot.is_scalar:
            return rows * vectors <= _SCALAR_SUMS
        each = 2 if self.dot is Dot.SMLAD_BYTES else max(self.dot.accumulator.bits // 32, 1)
        sums = rows * vectors * max(self.dot.accumulator.bits // 32, 1)
        others = 1 if has_vectors else _POINTERS
        return rows * vectors == 1 or sums + (min(rows, vectors) + 1) * each + others <= self.target.registers

    def _turn_cycles(self, rows: int, vectors: int) -> float:
        if self.dot is Dot.SMLAD_BYTES:
            return (rows + vectors) * (1 + _UNPACK_BYTES) + 2 * rows * vectors
        return rows + vectors + rows * vectors * self.dot.instructions

    def _tile_cycles(self, rows: int, vectors: int) -> float:
        runs, length = self.window.runs(self.depth)
        products = runs * tiles(length, self.dot.group) * self._turn_cycles(rows, vectors)
        width = self.window.outputs[1]
        finding = _FIND_PIXEL * rows if width > 1 and width % rows else 0
        registers = rows * tiles(vectors * self.lanes, self.target.lanes(self.dot.accumulator))
        return products + _START_TILE + finding + registers * _FINISH

    def _strips(self, rows: int) -> Iterable[int]:
        if self.strip:
            return [self.strip]
        height, width = self.window.outputs
        least = min(height, tiles(rows, width))
        fitting = (_STRIP_BYTES // self._row_bytes - self.window.span(0)) // self.window.stride[0] + 1
        return range(least, min(height, max(least, fitting)) + 1)

    def _fetch_cycles(self, strip: int) -> float:
        copies = 2 * self.window.span(0, strip) * self._row_bytes * 8 / self.target.vector_bits
        return copies + _START_PANEL * tiles(self.channels, _SCALAR_SUMS)


def small_row_candidates(window: Window, channels: int, dot: Dot, target: Target) -> Iterator[Candidate]:
    """For a depthwise convolution: one register of channels, with a row of its taps held for a few pixels."""
    columns = min(target.sums(dot), floor_power_of_two(channels))
    height, taps = window.size
    room = target.registers - min(taps, _MOST_ROWS) - (2 if target.vector_bits > 32 else 2 * _POINTERS)
    for pixels in range(1, min(window.outputs[1], max(room, 1)) + 1):
        loads = taps + min(pixels * taps, window.span(1, pixels))
        tile = height * (loads + pixels * taps) + pixels * _FINISH + _START_TILE
        yield Candidate(tiles(window.outputs[1], pixels) * tile, (pixels, columns))
