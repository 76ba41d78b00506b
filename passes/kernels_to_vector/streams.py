"""Dense layers whose weights stay as narrow as their values. A task is a few panels on one strip of rows."""

from dataclasses import dataclass
from functools import partial

from tosajit.dialects import vector
from tosajit.dialects.elements import F32, Element
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import Blockwise, PackedGather, Streams, tiles
from tosajit.dialects.kernel.schedules import SPAN
from tosajit.dialects.vector import Index, Memory, Vec, unravel

from .body import checked
from .code import Code, generates, tile_start
from .epilogue import finish
from .scratch import copy, fill
from .tile import CACHE_LINE, Tile

# Operands, by their place.
_BIAS = 2
_SCALES = 3

Sums = list[Vec]


@dataclass(frozen=True)
class _Panels:
    """Neighbouring panels of weights. A word is the `width` * `group` elements that hold `fields` groups of k."""

    start: Memory
    count: int
    words: int
    """In each panel."""
    width: int
    group: int
    fields: int

    @property
    def size(self) -> int:
        return self.count * self.words * self.width * self.group

    def place(self, panel: Index | int, word: Index) -> Memory:
        return self.start + (word + panel * self.words) * self.width * self.group

    def load(self, panel: Index | int, word: Index, field: int, element: Element) -> Vec:
        return _field(self.place(panel, word).read(self.width * self.group), field, self.fields).to(element)


def _field(word: Vec, field: int, fields: int) -> Vec:
    if fields == 1:
        return word
    bits = 8 // fields
    return (word.shift_in_zeros(field * bits) & (1 << bits) - 1) - (1 << bits - 1)


@generates(Streams)
def streams(code: Code, schedule: Streams) -> None:
    height = code.window.outputs[0]
    panels, blocks, words, width, group = code.views[1].shape
    fields = 8 // schedule.bits
    tile = Tile(code, schedule.dot, *schedule.tile, schedule.unroll)
    count = tile.columns // width
    counts = [tiles(height, schedule.strip), tiles(panels, count)]
    length = blocks * words * fields * group

    with code.tasks(counts[0] * counts[1]) as task:
        strip, part = unravel(task, counts)
        top = tile_start(strip, height, schedule.strip)
        panel = tile_start(part, panels, count)
        source = code.scratch(tile.dot.operand, schedule.strip * length)
        vector.branch(code.begins_strip(task, part), lambda: _copy_rows(code, source, top, schedule.strip, length))
        start = (code.operands[1] + panel * code.views[1].strides[0]).anchored()
        stored = _Panels(start, count, blocks * words, width, group, fields)
        weights = _widened(code, stored, tile.dot.operand) if code.packing.widens_panel else stored
        passes = tiles(schedule.strip, tile.rows)
        share = tiles(stored.size, passes)

        with vector.loop(passes) as index:
            first = tile_start(index, schedule.strip, tile.rows)
            members = [first + min(row, schedule.strip - 1) for row in range(tile.rows)]
            rows = [(source + row * length).anchored() for row in members]
            ahead = (start + stored.size + index * share).anchored()
            results = _Product(tile, rows, weights, panel, ahead, share).results()
            _finish(code, [top + row for row in members], panel, results)


def _copy_rows(code: Code, destination: Memory, top: Index, rows: int, length: int) -> None:
    """In the dot's type, and with each block padded as its weights are."""
    x, blocks = code.views[0], code.views[1].shape[1]
    if length == x.shape[3]:
        blocks = 1
    real, padded = x.shape[3] // blocks, length // blocks
    with vector.loop(rows) as row, vector.loop(blocks) as block:
        place = destination + row * length + block * padded
        copy(code, code.operands[0] + (top + row) * x.strides[1] + block * real, place, real, code.packing.input_offset)
        fill(code, place + real, padded - real, 0)


def _widened(code: Code, stored: _Panels, element: Element) -> _Panels:
    scratch = code.scratch(element, stored.size * stored.fields)
    wide = _Panels(scratch, stored.count, stored.words * stored.fields, stored.width, stored.group, 1)
    with vector.loop(stored.count * stored.words) as word:
        for field in range(stored.fields):
            wide.place(0, word * stored.fields + field).store(stored.load(0, word, field, element))
    return wide


@dataclass(frozen=True)
class _Product:
    """A tile's rows times its panels. The sums are settled after each span of k: scaled, or freed from 16 bits."""

    tile: Tile
    rows: list[Memory]
    weights: _Panels
    panel: Index
    """The first one's number."""
    ahead: Memory
    share: int
    """The bytes from `ahead` on that it prefetches, for the next task."""

    def results(self) -> list[Sums]:
        """The vectors of each row."""
        tile, code = self.tile, self.tile.code
        blocks = code.views[1].shape[1]
        block_turns = self._turns // blocks
        turns = SPAN // (tile.unroll * tile.dot.group) if tile.dot is Dot.PMADDUBSW else block_turns

        def add_span(span: Index, totals: Sums) -> Sums:
            raw = vector.fold(0, turns, tile.start(None), lambda turn, sums: self._turn(span * turns + turn, sums))
            sums = [code.primitives.settle(tile.dot, part) for row in tile.results(raw) for part in row]
            if self._is_scaled:
                return self._add_scaled(totals, sums, span // (block_turns // turns))
            return [total + part for total, part in zip(totals, sums, strict=True)]

        totals = vector.fold(0, self._turns // turns, self._by_channel(_BIAS, Index()), add_span)
        across = tile.columns // tile.lanes
        return [totals[start : start + across] for start in range(0, len(totals), across)]

    @property
    def _is_scaled(self) -> bool:
        return isinstance(self.tile.code.form.computation, Blockwise)

    @property
    def _turns(self) -> int:
        return self.weights.words * self.weights.fields // self.tile.unroll

    def _place(self, operand: int, panel: int, block: Index) -> Memory:
        code = self.tile.code
        start = (code.operands[operand] + self.panel * code.views[operand].strides[0]).anchored()
        return start + panel * code.views[operand].strides[0] + block * self.weights.width

    def _by_channel(self, operand: int, block: Index) -> Sums:
        """A vector for each of the tile's."""
        loaded = [self._place(operand, i, block).load(self.weights.width) for i in range(self.weights.count)]
        return [part for panel in loaded for part in panel.split(self.tile.lanes)] * self.tile.rows

    def _add_scaled(self, totals: Sums, sums: Sums, block: Index) -> Sums:
        self._place(_SCALES, self.weights.count, block * self.weights.count).prefetch()
        scales = self._by_channel(_SCALES, block)
        return [part.to(F32).fma(scale.to(F32), total) for part, scale, total in zip(sums, scales, totals, strict=True)]

    def _turn(self, turn: Index, sums: Sums) -> Sums:
        tile, weights = self.tile, self.weights
        self._prefetch(turn)
        rows = [row + turn * tile.unroll * weights.group for row in self.rows]
        for part in range(tile.unroll):
            word = turn * (tile.unroll // weights.fields) + part // weights.fields
            sums = tile.add_group(sums, rows, partial(self._columns, word, part % weights.fields), part)
        return sums

    def _prefetch(self, turn: Index) -> None:
        """Memory serves two streams faster than one or four. Scales are a stream too."""
        streams = 1 if self._is_scaled or self.share <= self._turns * CACHE_LINE else 2
        stride = tiles(self.share, streams * self._turns)
        for stream in range(streams):
            for line in range(0, stride, CACHE_LINE):
                (self.ahead + (turn + stream * self._turns) * stride + line).prefetch()

    def _columns(self, word: Index, field: int, column: int) -> Vec:
        """The weights of the panel that starts at this accumulator."""
        panel = column * self.weights.count // self.tile.across
        return self.weights.load(panel, word, field, self.tile.dot.operand)


def _finish(code: Code, pixels: list[Index], panel: Index, results: list[Sums]) -> None:
    """If the last panel overlaps the one before, a tile's channels are not contiguous."""
    width = code.views[1].shape[3]
    each = width // results[0][0].lanes if code.channels % width else len(results[0])
    for i, start in enumerate(range(0, len(results[0]), each)):
        finish(
            code, pixels, tile_start(panel + i, code.channels, width), [row[start : start + each] for row in results]
        )


@generates(PackedGather)
def packed_gather(code: Code, computation: PackedGather) -> None:
    values, indices, output = code.operands
    panels, _, words, width, group = code.views[0].shape
    table = _Panels(values, panels, words, width, group, 8 // computation.bits)
    with code.tasks(code.views[1].shape[1]) as row:
        index = checked(code, (indices + row * code.views[1].strides[1]).load(), computation.rows).index()
        panel = index // width
        channel = index - tile_start(panel, computation.rows, width)
        with vector.loop(words) as word:
            packed = (table.place(panel, word) + channel * group).load(group)
            for field in range(table.fields):
                place = output + row * code.form.output.strides[1] + (word * table.fields + field) * group
                place.store(_field(packed, field, table.fields))
