"""The cost model that chooses each kernel's register tile and cache strip from its shapes and the target."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tosajit.dialects.schedules import Sliding, floor_power_of_two, tiles
from tosajit.dialects.target import Dot, Target, width

_FMA_LATENCY = 4.3
_L2_BYTES_PER_CYCLE = 20  # sustained beside multiply-adds, as timed on Ice Lake
_THREAD_COUNTS = (2, 2, 2, 2, 4, 4, 8)  # threaded code serves any number; these are the likely ones
_MOST_ROWS = 8  # each may need an address register


def runs(sliding: Sliding, channels: int) -> tuple[int, int]:
    """The number and the length of a window's contiguous pieces."""
    height, wide = sliding.window
    return (height, wide * channels) if sliding.dilation[1] == 1 else (height * wide, channels)


@dataclass(frozen=True)
class Product:
    """A convolution or matrix product, as the cost model sees it."""

    sliding: Sliding
    depth: int
    """Input channels."""
    channels: int
    dot: Dot
    target: Target

    def tile_shapes(self, pixels: int) -> Iterator[tuple[int, int]]:
        """The rows and vectors that fit in the registers. One side is held while the other streams past it."""
        dot, target = self.dot, self.target
        spare = dot.instructions + (dot.name == "fma" and not target.by_lane and not target.has("fma"))
        for vectors in range(1, min(tiles(self.channels, target.lanes(dot.accumulator)), 12) + 1):
            for rows in range(dot.rows, min(pixels + dot.rows - 1, _MOST_ROWS) + 1, dot.rows):
                if not target.by_lane:
                    held = min(vectors, rows + (dot.instructions > 1))
                else:  # the activations of a whole turn, and their pairs or the weights of one group
                    held = rows + (rows // 2 + 1 if dot.rows == 2 else min(vectors, rows))
                if rows * vectors + held + spare <= target.registers:
                    yield rows, vectors

    def turn_cycles(self, rows: int, vectors: int) -> float:
        """For one group of k: the slowest of the arithmetic, the loads and the accumulators' latency."""
        dot, products = self.dot, rows * vectors
        if self.target.by_lane:  # a load fills a register on either side, and an in-order core waits for it
            share = dot.group * width(dot.operand) / 16
            loads, pairings = rows * share + vectors * 4 * share, rows / 2 * (dot.rows - 1)
            return max((products + 2 * pairings) / 2, _FMA_LATENCY) + loads / 2 + 1
        loads = vectors + rows
        if dot.instructions == 1:
            return max(products / 2, loads / 2, _FMA_LATENCY) + loads / 12 + vectors / 50
        return max(products * 2 / 3, loads / 2) + loads / 12 + vectors / 50

    def step(self, groups: int, rows: int) -> int:
        """The groups in one turn of the inner loop. By lane, that many are loaded at once."""
        if self.target.by_lane:
            most = self.target.lanes(self.dot.operand) // self.dot.group
        else:
            most = groups if groups <= 3 else 4 if rows == 1 else 2
        return next(step for step in (most, 4, 2, 1) if step <= most and groups % step == 0)

    def choose(self) -> tuple[float, int, int, int]:
        """The cycles, the pixels and channels of the tile, and the output rows of the strip."""
        (height, wide), lanes = self.sliding.outputs, self.target.lanes(self.dot.accumulator)
        count, length = runs(self.sliding, self.depth)
        groups = count * tiles(length, self.dot.group)
        candidates = []
        for rows, vectors in self.tile_shapes(height * wide):
            # A tile that does not lie in one image row works out each pixel's address on its own.
            scattered = wide > 1 and wide % rows
            finish = rows * vectors * (1 if self.dot.name == "fma" else 3) + 4 + 2 * rows * bool(scattered)
            finish += rows * (vectors.bit_count() - 1) * (self.dot.name != "fma")
            products = groups * self.turn_cycles(rows, vectors)
            panel = groups * vectors * self.target.vector_bits // 8
            if panel > self.target.l1_bytes and height * wide > _MOST_ROWS:  # every tile fetches it again
                products = max(products, panel / _L2_BYTES_PER_CYCLE)
            per_tile = (products + finish) * tiles(self.channels, vectors * lanes)
            for strip, overhead in self._strips(rows):
                each = tiles(strip * wide, rows) * per_tile + overhead
                cost = self.shared(each, tiles(height, strip), tiles(self.channels, vectors * lanes), strip)
                candidates.append((cost, rows, vectors * lanes, strip))
        return min(candidates)

    def alone(self) -> "Product":
        """Choices that change how floats round are made for one thread, whatever the number."""
        return replace(self, target=replace(self.target, threaded=False))

    def shared(self, cycles: float, strips: int, panels: int, height: int) -> float:
        """The cycles of all threads, if each strip of `height` output rows takes `cycles`, and the slowest decides."""
        if not self.target.threaded:
            return strips * cycles
        # Threads that divide a strip each stage all of it, and take each pixel's cache lines from one another.
        divided = height * self.sliding.outputs[1] * (20 + self.depth * width(self.dot.operand) / 16)
        costs = [
            threads * (tiles(strips * panels, threads) * cycles / panels + divided * bool(strips % threads))
            for threads in _THREAD_COUNTS
        ]
        return sum(costs) / len(costs)

    def _strips(self, rows: int) -> list[tuple[int, float]]:
        """Heights that keep a strip's input and output in cache, each with the cycles to fetch what it reads."""
        sliding, target, operand = self.sliding, self.target, width(self.dot.operand)
        (height, wide), row_bytes = sliding.outputs, sliding.span(1, sliding.outputs[1]) * self.depth * operand
        weights = math.prod(sliding.window) * self.depth * self.channels * operand
        streamed = weights > target.l2_bytes // 2
        room = target.l1_bytes // 2 if wide == 1 and weights <= target.l2_bytes // 4 else target.l2_bytes // 2
        per_row = row_bytes * sliding.stride[0] + (0 if streamed else wide * self.channels * operand)
        least = min(height, tiles(rows, wide))
        most = min(height, max(least * (4 if wide == 1 else 1), room // per_row))
        fewest = tiles(height, most)
        counts = [fewest, fewest + 1, fewest + 2, *(tiles(fewest, n) * n for n in _THREAD_COUNTS if target.threaded)]
        even = [tiles(height, count) for count in counts]
        heights = {*even, *(min(tiles(h, least) * least, height) for h in even), max(most // least * least, least)}
        heights = {h for h in heights if h >= least}
        return [(h, sliding.span(0, h) * row_bytes / 32 + weights / (32 if streamed else 256) + 20) for h in heights]


def depthwise_tile(sliding: Sliding, channels: int, dot: Dot, target: Target) -> tuple[int, int]:
    """Pixels along a row, and channels. Integers go two vectors at a time, which narrow into one store."""
    lanes, wide = target.lanes(dot.accumulator), sliding.outputs[1]
    taps = min(tiles(sliding.window[1], dot.group), 5)
    candidates = []
    for vectors in (1, 2, 4):
        columns = min(vectors * lanes, floor_power_of_two(channels))
        for pixels in range(1, min(wide, 12) + 1):
            if (pixels + taps) * vectors + 1 + dot.instructions <= target.registers or pixels == vectors == 1:
                products = pixels * taps * vectors
                loads = (taps + min(pixels * taps, (pixels - 1) * sliding.stride[1] + taps)) * vectors
                turn = max(products / 2, loads / 2, taps * _FMA_LATENCY * (dot.instructions == 1)) + 1
                finish = pixels * (vectors + 1) * (0.5 if dot.name == "fma" else 2) + 3 * vectors + 4
                cost = tiles(wide, pixels) * tiles(channels, columns) * (sliding.window[0] * turn + finish)
                candidates.append((cost, pixels, columns))
    return min(candidates)[1:]
