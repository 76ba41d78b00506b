"""3x3 convolutions by Winograd's minimal filtering.

A patch of input is evaluated at a few points, each point is one matrix product over the channels, and the products
are interpolated back. The points are 0, pairs of opposite sign, and infinity.

With stride 2, the outer taps are a filter of two over the even inputs, which takes three products for two outputs.
The middle tap meets the odd inputs as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tosajit.dialects import vector
from tosajit.dialects.elements import Element
from tosajit.dialects.kernel import Winograd, tiles
from tosajit.dialects.kernel.schedules import Transform
from tosajit.dialects.vector import Index, Memory, Vec, unravel

from .code import Code, generates, tile_start, vectors
from .epilogue import finish
from .repair import any_not_finite, repair
from .scratch import copy_rows
from .tile import Tile

_SKEW = 32  # elements between the planes of two points, so that they fall in different cache sets


@dataclass(frozen=True)
class _Planes:
    """Scratch with one plane for each of `side` by `side` points."""

    memory: Memory
    side: int
    pitch: int

    @staticmethod
    def new(code: Code, element: Element, side: int, size: int) -> "_Planes":
        return _Planes(code.scratch(element, side**2 * (size + _SKEW)), side, size + _SKEW)

    def __add__(self, elements: Index) -> "_Planes":
        return _Planes(self.memory + elements, self.side, self.pitch)

    def at(self, point: Index | int) -> Memory:
        return self.memory + point * self.pitch


def _to_points(transform: Transform, d: Sequence[Vec]) -> list[Vec]:
    """For each point, the inputs times the coefficients of the polynomial that vanishes at the other points."""
    if len(d) == 4:
        return [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]]
    if len(d) == 5:
        return [d[0] - d[2], d[2], d[4] - d[2], d[1], d[3]]
    a, b = transform.points
    ends = [d[i].fma(a * a * b * b, d[i + 2].fma(-a * a - b * b, d[i + 4])) for i in (0, 1)]
    pairs = []
    for point, other in ((a, b), (b, a)):
        even, odd = d[2].fma(-other * other, d[4]), d[1].fma(-other * other, d[3])
        pairs += [odd.fma(point, even), odd.fma(-point, even)]
    return [ends[0], *pairs, ends[1]]


def _from_points(transform: Transform, m: Sequence[Vec]) -> list[Vec]:
    """Output i is the sum of each product times its point to the power i."""
    if len(m) == 4:
        return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]
    if len(m) == 5:
        return [m[0] + m[1] + m[3], m[1] + m[2] + m[4]]
    a, b = transform.points
    even, odd = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    return [
        m[0] + even[0] + even[1],
        odd[0].fma(a, odd[1] * b),
        even[0].fma(a**2, even[1] * b**2),
        odd[0].fma(a**3, odd[1].fma(b**3, m[5] * transform.late)),
    ]


def _unscaled(transform: Transform, total: Vec) -> Vec:
    """An exact division: by the odd part of the factor through its inverse, and by the rest with a shift."""
    if total.is_float:
        return total
    factor = transform.scale**2
    even = factor & -factor
    return total * pow(factor // even, -1, 1 << 32) >> even.bit_length() - 1


@generates(Winograd)
def winograd(code: Code, schedule: Winograd) -> None:
    """A task is one panel of channels on one strip of rows of patches."""
    x, dot, patch = code.views[0], schedule.dot, schedule.patch
    batches, _, _, depth = x.shape
    height, width = code.window.outputs
    down, across = tiles(height, patch), tiles(width, patch)
    side = code.window.span(0, patch)
    cells = code.window.span(1, width)
    end = code.window.span(0, down * patch)
    stride = code.window.stride[0]
    patches = schedule.strip * across
    tile = Tile(code, dot, *schedule.tile, schedule.unroll)
    counts = [batches, tiles(down, schedule.strip), tiles(code.channels, tile.columns)]
    rows = code.scratch(dot.operand, side * cells * depth)
    inputs = _Planes.new(code, dot.operand, side, patches * depth)
    products = _Planes.new(code, dot.accumulator, side, patches * tile.columns)

    with code.tasks(counts[0] * counts[1] * counts[2]) as task:
        batch, strip, panel = unravel(task, counts)
        top = tile_start(strip, down, schedule.strip) * patch

        def evaluate_strip() -> None:
            with vector.loop(schedule.strip) as row:
                image = code.operands[0] + batch * x.strides[0]
                copy_rows(code, image, rows, (top + row * patch) * stride, side, cells, end)
                with vector.loop(across) as column:
                    corner = rows + tile_start(column, width, patch) * stride * depth
                    _evaluate(code, schedule.transform, corner, inputs + (row * across + column) * depth)

        vector.branch(code.begins_strip(task, panel), evaluate_strip)

        with vector.loop(side**2) as point, vector.loop(blocks := tiles(patches, tile.rows)) as block:
            first = tile_start(block, patches, tile.rows)
            factors = [inputs.at(point) + (first + row) * depth for row in range(tile.rows)]
            weights = code.operands[1] + (panel * side**2 + point) * depth * tile.columns
            ahead = tile.ahead(code.views[1], weights, depth * tile.columns, block, blocks)
            totals = tile.multiply(tile.start(None), factors, weights, depth // dot.group, ahead)
            for i, results in enumerate(tile.results(totals)):
                for j, result in enumerate(results):
                    (products.at(point) + (first + i) * tile.columns + j * tile.lanes).store(result)

        with vector.loop(schedule.strip) as row, vector.loop(across) as column:
            y = top + row * patch
            pixel = (batch * height + y) * width + tile_start(column, width, patch)
            inside = (height - y).at_most(patch) if height % patch else Index.of(patch)
            points = products + (row * across + column) * tile.columns
            _interpolate(tile, schedule.transform, points, pixel, inside, panel)


def _evaluate(code: Code, transform: Transform, corner: Memory, points: _Planes) -> None:
    """One patch of the copied rows: down each column, and then along each row."""
    side, depth = points.side, code.views[0].shape[3]
    down = code.window.span(1, code.window.outputs[1]) * depth
    with vectors(depth, code.target.lanes(corner.element)) as (channel, lanes):
        columns = [
            _to_points(transform, [(corner + channel + (i * down + j * depth)).load(lanes) for i in range(side)])
            for j in range(side)
        ]
        for i in range(side):
            for j, value in enumerate(_to_points(transform, [column[i] for column in columns])):
                (points.at(i * side + j) + channel).store(value)


def _interpolate(tile: Tile, transform: Transform, points: _Planes, pixel: Index, rows: Index, panel: Index) -> None:
    """Down each column of points, in place, and then along each of the patch's `rows` that is inside the image."""
    code = tile.code
    side = points.side
    starts = range(0, tile.columns, tile.lanes)
    with vector.loop(side) as j:
        for start in starts:
            places = [points.at(j + i * side) + start for i in range(side)]
            values = _from_points(transform, [place.load(tile.lanes) for place in places])
            for place, value in zip(places, values, strict=False):
                place.store(value)
    with vector.loop(rows) as i:
        biases = code.operands[2] + panel * tile.columns
        results = []
        for start in starts:
            bias = (biases + start).load(tile.lanes)
            sums = _from_points(transform, [(points.at(i * side + j) + start).load(tile.lanes) for j in range(side)])
            results.append([_unscaled(transform, total) + bias for total in sums])
        channel = tile_start(panel, code.channels, tile.columns)
        first = pixel + i * code.window.outputs[1]
        spoilt = any_not_finite([total for column in results for total in column]) if code.packing.repairs else None
        finish(code, [first + j for j in range(len(sums))], channel, list(zip(*results, strict=True)))
        if spoilt is not None:
            vector.branch(spoilt, lambda: repair(code, first, len(sums), channel, biases))
