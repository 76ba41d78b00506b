"""Convolutions and matrix products. A task is one panel of channels on one strip of output rows."""

from tosajit.dialects import vector
from tosajit.dialects.schedules import Matmul, tiles
from tosajit.dialects.target import DOTS
from tosajit.dialects.vector import Index, Memory, Vec, interleave, splat, unravel

from .code import Code, generates, tile_start
from .epilogue import finish
from .repair import any_not_finite, repair
from .staging import converted, copy, stage_rows
from .tile import Ahead, Tile


@generates(Matmul)
def matmul(code: Code, s: Matmul) -> None:
    (x, weights, bias), (image, filters, biases) = code.views[:3], code.operands[:3]
    (batches, _, _, depth), (height, wide), channels = x.shape, s.outputs, code.kernel.output.shape[-1]
    dot, pixels = DOTS[s.dot], s.strip * wide
    tile = Tile(code.target, dot, s.tile[0], s.tile[1], s.step, s.weight_offset if s.packed else 0)
    # A run is a piece of the window that is contiguous in the input: a whole row of it, unless it is dilated.
    runs_across, length = (1, s.window[1] * depth) if s.dilation[1] == 1 else (s.window[1], depth)
    runs, groups = s.window[0] * runs_across, tiles(length, dot.group)
    run_size = groups * dot.group * tile.columns
    staged_rows, cells = s.span(0, s.strip), s.span(1, wide)
    counts = [batches, tiles(height, s.strip), tiles(channels, tile.columns)]

    with code.tasks(counts[0] * counts[1] * counts[2]) as task:
        batch, strip, panel = unravel(task, counts)
        top, channel = tile_start(strip, height, s.strip), tile_start(panel, channels, tile.columns)
        image += batch * x.strides[0]
        if s.staged:  # with slack, since the last group of a run may reach past it, where the weights are zero
            source, down = code.scratch(dot.operand, staged_rows * cells * depth + dot.group), cells * depth
            is_new = vector.either(panel.equals(0), task.equals(code.origin))
            vector.branch(
                is_new,
                lambda: stage_rows(code, s, image, source, top * s.stride[0], staged_rows, cells, s.span(0, height)),
            )
        else:
            source, down = image + top * s.stride[0] * x.strides[1], x.strides[1]
        if s.packed:
            filters += batch * weights.strides[0] + panel * runs * run_size
        else:
            filters = _pack_panel(code, s, tile, filters + batch * weights.strides[0] + channel, runs, length)
        stored = filters
        if s.widened:
            filters = code.scratch(dot.operand, runs * run_size)
            copy(code, stored, filters, runs * run_size)
        biases += batch * bias.strides[0] + panel * tile.columns

        with vector.loop(blocks := tiles(pixels, tile.rows)) as index:
            ahead = tile.ahead(weights, stored, runs * run_size, index, blocks) if s.packed else None
            first = tile_start(index, pixels, tile.rows)
            members = [first + min(row, pixels - 1) for row in range(tile.rows)]
            lines = [first // wide if wide % tile.rows == 0 else pixel // wide for pixel in members]
            corners = [
                source + line * s.stride[0] * down + (pixel - line * wide) * s.stride[1] * depth
                for pixel, line in zip(members, lines, strict=True)
            ]

            def run(number: Index, totals: list[Vec]) -> list[Vec]:
                ky, kx = unravel(number, [s.window[0], runs_across])
                shift = ky * s.dilation[0] * down + kx * s.dilation[1] * depth
                rows = [corner + shift for corner in corners]
                here = ahead and Ahead(ahead.start + number * (groups // s.step * ahead.stride), ahead.stride)
                return tile.multiply(totals, rows, filters + number * run_size, groups, here)

            totals = vector.fold(0, runs, tile.start(biases), run)
            results, origin = tile.results(totals), (batch * height + top) * wide
            # Every channel multiplies every input of its window, so one vector speaks for its row.
            spoilt = any_not_finite([row[0] for row in results]) if s.repairs else None
            finish(code, [origin + pixel for pixel in members], channel, results)
            if spoilt is not None:
                vector.branch(spoilt, lambda: repair(code, s, origin + first, min(tile.rows, pixels), channel, biases))


def _pack_panel(code: Code, s: Matmul, tile: Tile, weights: Memory, runs: int, length: int) -> Memory:
    """Pack, at run time, one panel of weights that are [k, channel]."""
    view, dot = code.views[1], tile.dot
    groups, real = tiles(length, dot.group), min(tile.columns, view.shape[2])
    packed = code.scratch(dot.operand, runs * groups * dot.group * tile.columns)
    with vector.loop(runs) as run:

        def pack(group: Index, count: int) -> None:
            for start in range(0, tile.columns, tile.lanes):
                places = [
                    weights + (run * length + group * dot.group + k) * view.strides[1] + start for k in range(count)
                ]
                loaded = [place.load(min(tile.lanes, real - start)).repeat(tile.lanes) for place in places]
                parts = [converted(part, dot.operand, s.weight_offset) for part in loaded]
                parts += [splat(0, dot.operand, tile.lanes)] * (dot.group - count)
                (packed + ((run * groups + group) * tile.columns + start) * dot.group).store(interleave(parts))

        with vector.loop(length // dot.group) as group:
            pack(group, dot.group)
        if length % dot.group:
            pack(Index.of(groups - 1), length % dot.group)
    return packed
