"""3x3 convolutions by Winograd's minimal filtering.

A patch of input is evaluated at a few points, each point is one matrix product over the channels, and the products
are interpolated back. The points are 0, pairs of opposite sign, and infinity.
"""

from collections.abc import Sequence

from tosajit.dialects import vector
from tosajit.dialects.schedules import WINOGRAD_POINTS, Winograd, tiles
from tosajit.dialects.target import DOTS
from tosajit.dialects.vector import Index, Memory, Vec, unravel

from .code import Code, generates, tile_start, vectors
from .epilogue import finish
from .repair import any_not_finite, repair
from .staging import stage_rows
from .tile import Tile

_SKEW = 32  # elements between the planes of two points, so that they fall in different cache sets


def _to_points(d: Sequence[Vec]) -> list[Vec]:
    """For each point, the inputs times the coefficients of the polynomial that vanishes at the other points."""
    if len(d) == 4:
        return [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]]
    a, b = WINOGRAD_POINTS[4]
    ends = [d[i].fma(a * a * b * b, d[i + 2].fma(-a * a - b * b, d[i + 4])) for i in (0, 1)]
    pairs = []
    for point, other in ((a, b), (b, a)):
        even, odd = d[2].fma(-other * other, d[4]), d[1].fma(-other * other, d[3])
        pairs += [odd.fma(point, even), odd.fma(-point, even)]
    return [ends[0], *pairs, ends[1]]


def _from_points(m: Sequence[Vec]) -> list[Vec]:
    """Output i is the sum of each product times its point to the power i."""
    if len(m) == 4:
        return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]
    a, b = WINOGRAD_POINTS[4]
    even, odd = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    return [
        m[0] + even[0] + even[1],
        odd[0].fma(a, odd[1] * b),
        even[0].fma(a**2, even[1] * b**2),
        odd[0].fma(a**3, odd[1].fma(b**3, m[5])),
    ]


@generates(Winograd)
def winograd(code: Code, s: Winograd) -> None:
    """A task is one panel of channels on one strip of rows of patches."""
    x, dot, side = code.views[0], DOTS[s.dot], s.size + 2
    (height, wide), depth, channels = s.outputs, x.shape[3], code.kernel.output.shape[-1]
    down, across = tiles(height, s.size), tiles(wide, s.size)
    patches, tile = s.strip * across, Tile(code.target, dot, s.tile[0], s.tile[1], s.step)
    in_plane, out_plane = patches * depth + _SKEW, patches * tile.columns + _SKEW
    counts = [x.shape[0], tiles(down, s.strip), tiles(channels, tile.columns)]
    staged = code.scratch(dot.operand, side * (wide + 2) * depth)
    inputs, products = code.scratch(dot.operand, side**2 * in_plane), code.scratch(dot.accumulator, side**2 * out_plane)

    with code.tasks(counts[0] * counts[1] * counts[2]) as task:
        batch, strip, panel = unravel(task, counts)
        top = tile_start(strip, down, s.strip) * s.size

        def transform() -> None:
            with vector.loop(s.strip) as row:
                image = code.operands[0] + batch * x.strides[0]
                stage_rows(code, s, image, staged, top + row * s.size, side, wide + 2, down * s.size + 2)
                with vector.loop(across) as column, vectors(depth, code.target.lanes(dot.operand)) as (channel, lanes):
                    corner = staged + tile_start(column, wide, s.size) * depth + channel
                    lines = [
                        _to_points([(corner + (i * (wide + 2) + j) * depth).load(lanes) for i in range(side)])
                        for j in range(side)
                    ]
                    for i in range(side):
                        for j, value in enumerate(_to_points([line[i] for line in lines])):
                            (inputs + (row * across + column) * depth + channel + (i * side + j) * in_plane).store(
                                value
                            )

        vector.branch(vector.either(panel.equals(0), task.equals(code.origin)), transform)

        with vector.loop(side**2) as point, vector.loop(blocks := tiles(patches, tile.rows)) as block:
            first = tile_start(block, patches, tile.rows)
            rows = [inputs + point * in_plane + (first + row) * depth for row in range(tile.rows)]
            weights = code.operands[1] + (panel * side**2 + point) * depth * tile.columns
            ahead = tile.ahead(code.views[1], weights, depth * tile.columns, block, blocks)
            totals = tile.multiply(tile.start(None), rows, weights, depth // dot.group, ahead)
            for i, results in enumerate(tile.results(totals)):
                for j, result in enumerate(results):
                    (products + point * out_plane + (first + i) * tile.columns + j * tile.lanes).store(result)

        with vector.loop(s.strip) as row, vector.loop(across) as column:
            y, patch = top + row * s.size, products + (row * across + column) * tile.columns
            pixel = (batch * height + y) * wide + tile_start(column, wide, s.size)
            real = (height - y).at_most(s.size) if height % s.size else Index.of(s.size)
            _interpolate(code, s, tile, patch, out_plane, pixel, real, panel)


def _interpolate(
    code: Code, s: Winograd, tile: Tile, patch: Memory, plane: int, pixel: Index, rows: Index, panel: Index
) -> None:
    """Down each column of points, in place, and then along each of the patch's `rows` that is inside the image."""
    side, starts = s.size + 2, range(0, tile.columns, tile.lanes)
    with vector.loop(side) as j:
        for start in starts:
            places = [patch + (j + i * side) * plane + start for i in range(side)]
            for place, value in zip(places, _from_points([place.load(tile.lanes) for place in places]), strict=False):
                place.store(value)
    with vector.loop(rows) as i:
        biases, results = code.operands[2] + panel * tile.columns, []
        for start in starts:
            bias = (biases + start).load(tile.lanes)
            sums = _from_points([(patch + (i * side + j) * plane + start).load(tile.lanes) for j in range(side)])
            results.append([(total if total.is_float else total >> 2) + bias for total in sums])
        channel, first = tile_start(panel, code.kernel.output.shape[-1], tile.columns), pixel + i * s.outputs[1]
        spoilt = any_not_finite([total for column in results for total in column]) if s.repairs else None
        finish(code, [first + j for j in range(s.size)], channel, list(zip(*results, strict=True)))
        if spoilt is not None:
            vector.branch(spoilt, lambda: repair(code, s, first, s.size, channel, biases))
