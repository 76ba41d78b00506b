"""The cost model where memory is small. Such a core runs its instructions one by one, so this counts them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tosajit.dialects.elements import I32
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Window, floor_power_of_two, tiles
from tosajit.dialects.kernel.computations import Pair
from tosajit.dialects.target import Target

from .costs import Candidate, Product

_STRIP_BYTES = 1024  # of input, unless one tile needs more
_TURN = 96  # instructions in a turn of the inner loop, beyond which flash is better spent otherwise
_MOST_UNROLLED = 8
_HELIUM_REACH = 8  # registers that can be loaded from one address, with offsets
_MOST_ROWS = 4
_MOST_HELD_TAPS = 4
_USUAL_PANEL = 4  # channels
_POINTERS = 3  # to the input and the weights, and a count
_SCALAR_SUMS = 4  # the other registers hold unpacked bytes, or are odd ones, which Helium cannot add to

# In instructions.
_UNPACK_BYTES = 2  # for each word
_FINISH = 12  # for each register of results
_START_TILE = 10
_START_PANEL = 40
_FIND_PIXEL = 6


def _is_helium(target: Target) -> bool:
    """Otherwise sums and addresses share one set of registers."""
    return target.lanes(I32) > 1


@dataclass(frozen=True)
class SmallProduct(Product):
    """Its cycles are instructions, and its strips are low enough for a little scratch."""

    def unroll(self, length: int, rows: int) -> int:
        groups = tiles(length, self.dot.group)
        vectors = max(count for each, count in self._tiles(self.window.pixels) if each == rows)
        most = min(max(int(_TURN // self._turn_cycles(rows, vectors)), 1), _MOST_UNROLLED)
        if _is_helium(self.target) and groups * vectors > 2 * _HELIUM_REACH:
            most = min(most, max(_HELIUM_REACH // vectors, 1))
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
        if self.dot.is_scalar:
            return rows * vectors <= _SCALAR_SUMS
        sums = rows * vectors * self.dot.accumulator.bits // 32
        others = 1 if _is_helium(self.target) else _POINTERS
        return rows * vectors == 1 or sums + min(rows, vectors) + 1 + others <= self.target.registers

    def _turn_cycles(self, rows: int, vectors: int) -> float:
        if self.dot is Dot.SMLAD_BYTES:
            return (rows + vectors) * (1 + _UNPACK_BYTES) + 2 * rows * vectors
        return rows + vectors + rows * vectors * self.dot.instructions

    def _tile_cycles(self, rows: int, vectors: int) -> float:
        runs, length = self.window.runs(self.depth)
        products = runs * tiles(length, self.dot.group) * self._turn_cycles(rows, vectors)
        registers = rows * tiles(vectors * self.lanes, self.target.lanes(self.dot.accumulator))
        return products + _START_TILE + registers * _FINISH

    def _strips(self, rows: int) -> Iterable[int]:
        if self.strip:
            return [self.strip]
        height, width = self.window.outputs
        least = min(height, tiles(rows, width))
        fitting = (_STRIP_BYTES // self._row_bytes - self.window.span(0)) // self.window.stride[0] + 1
        return range(least, min(height, max(least, fitting)) + 1)

    def _fetch_cycles(self, strip: int) -> float:
        copies = 2 * self.window.span(0, strip) * self._row_bytes * 8 / self.target.vector_bits
        width = self.window.outputs[1]
        finding = _FIND_PIXEL * strip * width if strip > 1 and width > 1 else 0
        return copies + (_START_PANEL + finding) * tiles(self.channels, _USUAL_PANEL)


def small_row_candidates(window: Window, channels: int, dot: Dot, target: Target) -> Iterator[Candidate]:
    """For a depthwise convolution: one register of channels, with a row of its taps held for a few pixels."""
    columns = min(target.sums(dot), floor_power_of_two(channels))
    height, taps = window.size
    others = 2 if _is_helium(target) else _POINTERS + height  # an input and its product, or an address for each row
    room = target.registers - min(taps, _MOST_HELD_TAPS) - others
    for pixels in range(1, min(window.outputs[1], max(room, 1)) + 1):
        loads = taps + min(pixels * taps, window.span(1, pixels))
        tile = height * (loads + pixels * taps) + pixels * _FINISH + _START_TILE
        yield Candidate(tiles(window.outputs[1], pixels) * tile, (pixels, columns))
