"""The cost model: the cycles of each register tile and cache strip, from a kernel's shapes and the target."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Window, tiles
from tosajit.dialects.kernel.computations import Pair
from tosajit.dialects.target import Target

WORTH_CHANGING = 0.9
"""Another method must take less than this share of the plain one's cycles."""

# The core. All times are in cycles.
LATENCY = 4.3  # of a multiply-add
PIPES = 2  # multiply-adds in a cycle, and as many loads
_TWO_PART_PIPES = 3  # for the instructions of a primitive that multiplies and adds apart
_LOADS_TO_A_STALL = 12  # so many loads lose a cycle beside multiply-adds
_VECTORS_TO_A_TIE = 50  # of two equal tiles, the narrower wins
_NEON_BYTES = 16

# Bytes that arrive in a cycle.
_L2_RATE_BESIDE_PRODUCTS = 20  # as timed on Ice Lake
_L2_RATE = 32
_CACHED_WEIGHTS_RATE = 256  # next to nothing: they stay from the strip before
_SPILL_RATE = 16
_L3_RATE = 12
_MEMORY_RATE = 5

# Overheads.
_FINISH_FLOAT = 1  # for each vector of results
_FINISH_INTEGER = 3
START_TILE = 4
_FIND_PIXEL = 2  # for each pixel of a tile that does not lie in one image row
_START_STRIP = 20
_SHARE_PIXEL = 20  # for each pixel of a strip that threads divide
_TRANSFORM = 3  # for each vector at each of Winograd's points
_STRIDED_TRANSFORM = 0.5  # most of its points are inputs as they are

_THREAD_COUNTS = (2, 2, 2, 2, 4, 4, 8)  # threaded code serves any number; these are the likely ones
_MOST_ROWS = 8  # each may need an address register
_MOST_VECTORS = 12
_WHOLE_RUN = 3  # groups that need no loop
_WHOLE_FLOAT_RUN = 9  # likewise, where a loop could not be unrolled by two
_FEW_REGISTERS = 16  # there, LLVM would spill the inputs that the overlapping windows of such a run share
_MOST_PATCHES_IN_A_ROW = 12


class Candidate(NamedTuple):
    """Ordered by its cycles."""

    cycles: float
    tile: Pair
    strip: int = 1


@dataclass(frozen=True)
class Product:
    """A convolution or matrix product, as the cost model sees it."""

    window: Window
    depth: int
    """Input channels."""
    channels: int
    dot: Dot
    target: Target
    threaded: bool = False
    """Choices that change how floats round are made for one thread, whatever the number."""
    tile: Pair | None = None
    """The only one to consider, if it is given."""
    strip: int | None = None
    packs: bool = False
    """Whether the weights are computed, so that each strip packs them again."""
    widths: range | None = None
    """The channels that a tile may have, if its weights' layout limits them."""

    @property
    def lanes(self) -> int:
        return self.target.sums(self.dot)

    def best(self) -> Candidate:
        return _best(self)

    def candidates(self) -> Iterator[Candidate]:
        height, width = self.window.outputs
        for rows, vectors in self._tiles(self.window.pixels):
            panels = tiles(self.channels, vectors * self.lanes)
            across_panels = self._tile_cycles(rows, vectors) * panels
            for strip in self._strips(rows):
                each = tiles(strip * width, rows) * across_panels + self._fetch_cycles(strip)
                yield Candidate(
                    self._shared(each, tiles(height, strip), panels, strip), (rows, vectors * self.lanes), strip
                )

    def winograd_candidates(self, patch: int) -> Iterator[Candidate]:
        """Tiles and strips count patches. There may be none for a given tile."""
        target, dot = self.target, self.dot
        height, width = (tiles(extent, patch) for extent in self.window.outputs)
        points = self.window.span(0, patch) ** 2
        patch_bytes = points * self.depth * dot.operand.bytes
        vectors_in = tiles(self.depth, target.lanes(dot.operand))
        transform = _TRANSFORM if self.window.stride == (1, 1) else _STRIDED_TRANSFORM
        transforms = points * transform * (vectors_in + tiles(self.channels, self.lanes))
        weight_bytes = patch_bytes * self.channels
        from_memory = weight_bytes > 12 * target.l2_bytes
        from_l3 = weight_bytes > 2 * target.l2_bytes and not from_memory
        fetch = weight_bytes / (_MEMORY_RATE if from_memory else _L3_RATE if from_l3 else _L2_RATE)
        # Each strip reads all the weights again. That costs more than a strip that has left the second cache too.
        cached = (weight_bytes if from_l3 else target.l2_bytes // 2) // (patch_bytes * width)
        enough = tiles(max(_MOST_PATCHES_IN_A_ROW, self.tile[0] if self.tile else 0), width)
        most = min(height, max(cached, enough))
        for strip in [self.strip] if self.strip else range(max(1, most // 8), most + 1):
            patches = strip * width
            spilled = patches * patch_bytes / _SPILL_RATE * (patches * patch_bytes > target.l1_bytes)
            for rows, vectors in self._tiles(patches):
                panels = tiles(self.channels, vectors * self.lanes)
                one_point = self.depth // dot.group * self._turn_cycles(rows, vectors) + rows * vectors + START_TILE
                products = tiles(patches, rows) * panels * points * one_point
                overlapped = max(products, fetch) + min(products, fetch) / 2
                each = overlapped + patches * transforms + spilled
                if rows <= patches:
                    cycles = self._shared(each, tiles(height, strip), panels, strip * patch)
                    yield Candidate(cycles, (rows, vectors * self.lanes), strip)

    def unroll(self, length: int, rows: int) -> int:
        """The groups of a run of this length to take in one turn of the inner loop. By lane, they are one load."""
        groups = tiles(length, self.dot.group)
        is_odd_float = self.dot is Dot.FMA and groups % 2
        if self.target.by_lane:
            most = self.target.lanes(self.dot.operand) // self.dot.group
        elif groups <= (_WHOLE_FLOAT_RUN if is_odd_float and self.target.registers > _FEW_REGISTERS else _WHOLE_RUN):
            most = groups
        else:
            most = 4 if rows == 1 else 2
        return next(count for count in (most, 4, 2, 1) if count <= most and groups % count == 0)

    def _tiles(self, pixels: int) -> Iterator[Pair]:
        """The rows and vectors that fit in the registers. One side is held while the other streams past it."""
        dot, target = self.dot, self.target
        if self.tile:
            yield self.tile[0], self.tile[1] // self.lanes
            return
        multiplies_apart = dot is Dot.FMA and not target.by_lane and not target.has("fma")
        spare = dot.instructions + multiplies_apart
        for vectors in range(1, min(tiles(self.channels, self.lanes), _MOST_VECTORS) + 1):
            if self.widths and vectors * self.lanes not in self.widths:
                continue
            for rows in range(dot.rows, min(pixels + dot.rows - 1, _MOST_ROWS) + 1, dot.rows):
                if not target.by_lane:
                    held = min(vectors, rows + (dot.instructions > 1))
                else:  # the activations of a whole turn, and their pairs or the weights of one group
                    held = rows + (rows // 2 + 1 if dot.rows == 2 else min(vectors, rows))
                if rows * vectors + held + spare <= target.registers:
                    yield rows, vectors

    def _turn_cycles(self, rows: int, vectors: int) -> float:
        """For one group of k: the slowest of the arithmetic, the loads and the accumulators' latency."""
        dot = self.dot
        products = rows * vectors
        if self.target.by_lane:  # a load fills a register on either side, and an in-order core waits for it
            share = dot.group * dot.operand.bytes / _NEON_BYTES
            loads = rows * share + vectors * 4 * share
            pairings = rows * (dot.rows - 1)
            return max((products + pairings) / PIPES, LATENCY) + loads / PIPES + 1
        loads = vectors + rows
        if dot.instructions == 1:
            busy = max(products / PIPES, loads / PIPES, LATENCY)
        else:
            busy = max(products * dot.instructions / _TWO_PART_PIPES, loads / PIPES)
        return busy + loads / _LOADS_TO_A_STALL + vectors / _VECTORS_TO_A_TIE

    def _tile_cycles(self, rows: int, vectors: int) -> float:
        target, is_float = self.target, self.dot is Dot.FMA
        runs, length = self.window.runs(self.depth)
        groups = runs * tiles(length, self.dot.group)
        products = groups * self._turn_cycles(rows, vectors)
        panel_bytes = groups * vectors * target.vector_bits // 8
        if panel_bytes > target.l1_bytes and self.window.pixels > _MOST_ROWS:  # every tile fetches it again
            products = max(products, panel_bytes / _L2_RATE_BESIDE_PRODUCTS)
        width = self.window.outputs[1]
        finding = _FIND_PIXEL * rows if width > 1 and width % rows else 0
        odd_stores = 0 if is_float else rows * (vectors.bit_count() - 1)
        finishing = rows * vectors * (_FINISH_FLOAT if is_float else _FINISH_INTEGER)
        return products + (START_TILE + finding + finishing + odd_stores)

    @property
    def _row_bytes(self) -> int:
        return self.window.span(1, self.window.outputs[1]) * self.depth * self.dot.operand.bytes

    @property
    def _weight_bytes(self) -> int:
        return self.window.cells * self.depth * self.channels * self.dot.operand.bytes

    @property
    def _streams_weights(self) -> bool:
        return self._weight_bytes > self.target.l2_bytes // (4 if self.packs else 2)

    def _strips(self, rows: int) -> Iterable[int]:
        """Heights that keep a strip's input and output in cache, and cut the image evenly."""
        if self.strip:
            return [self.strip]
        target = self.target
        height, width = self.window.outputs
        is_small_matrix = width == 1 and self._weight_bytes <= target.l2_bytes // 4
        room = (target.l1_bytes if is_small_matrix else target.l2_bytes) // 2
        output_bytes = 0 if self._streams_weights else width * self.channels * self.dot.operand.bytes
        cached = room // (self._row_bytes * self.window.stride[0] + output_bytes)
        least = min(height, tiles(rows, width))
        most = min(height, max(least * (4 if width == 1 else 1), cached))
        fewest = tiles(height, most)
        counts = [fewest, fewest + 1, fewest + 2]
        if self.threaded:
            counts += [tiles(fewest, threads) * threads for threads in _THREAD_COUNTS]
        even = [tiles(height, count) for count in counts]
        in_whole_tiles = [min(tiles(strip, least) * least, height) for strip in even]
        tallest = max(most // least * least, least)
        return {strip for strip in (*even, *in_whole_tiles, tallest) if strip >= least}

    def _fetch_cycles(self, strip: int) -> float:
        inputs = self.window.span(0, strip) * self._row_bytes / _L2_RATE
        weights = self._weight_bytes / (_L2_RATE if self._streams_weights else _CACHED_WEIGHTS_RATE)
        return inputs + weights + _START_STRIP

    def _shared(self, cycles: float, strips: int, panels: int, height: int) -> float:
        """The cycles of all threads, if each strip of `height` output rows takes `cycles`, and the slowest decides."""
        if not self.threaded:
            return strips * cycles
        # Threads that divide a strip each copy all of it, and take each pixel's cache lines from one another.
        pixel = _SHARE_PIXEL + self.depth * self.dot.operand.bytes / _SPILL_RATE
        divided = height * self.window.outputs[1] * pixel
        costs = [
            threads * (tiles(strips * panels, threads) * cycles / panels + divided * bool(strips % threads))
            for threads in _THREAD_COUNTS
        ]
        return sum(costs) / len(costs)


@lru_cache(256)
def _best(product: Product) -> Candidate:
    """Networks repeat their shapes."""
    return min(product.candidates())
