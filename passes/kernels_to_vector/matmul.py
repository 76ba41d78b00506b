"""Convolutions and matrix products. A task is one panel of channels on one strip of output rows."""

from tosajit.dialects import vector
from tosajit.dialects.kernel import Sparse, Strips, tiles
from tosajit.dialects.vector import Index, Memory, Vec, interleave, splat, unravel

from .code import Code, generates, tile_start
from .epilogue import finish
from .repair import any_not_finite, repair
from .scratch import converted, copy
from .sparse import Live
from .strip import Strip
from .tile import Ahead, Tile
from .window_sums import window_sums

_MOST_UNROLLED_DOTS = 48  # in a whole window, on a core where a short loop's own instructions count


@generates(Sparse)
@generates(Strips)
def matmul(code: Code, schedule: Strips) -> None:
    x, weights, bias = code.views[:3]
    window, packing, dot = code.window, code.packing, schedule.dot
    batches, _, _, depth = x.shape
    height, width = window.outputs
    tile = Tile(code, dot, *schedule.tile, schedule.unroll, 0 if packing.at_run_time else packing.weight_offset)
    runs, length = window.runs(depth)
    groups = tiles(length, dot.group)
    run_size = groups * dot.group * tile.columns
    counts = [batches, tiles(height, schedule.strip), tiles(code.channels, tile.columns)]
    is_short = runs * groups * tile.rows * tile.across <= _MOST_UNROLLED_DOTS
    is_far = weights.bytes_reached > code.target.l2_bytes
    unrolled_runs = runs if code.target.small_memory and is_short else 1

    with code.tasks(counts[0] * counts[1] * counts[2]) as task:
        batch, band, panel = unravel(task, counts)
        top = tile_start(band, height, schedule.strip)
        channel = tile_start(panel, code.channels, tile.columns)
        strip = Strip.of(code, schedule, code.operands[0] + batch * x.strides[0], top, code.begins_strip(task, panel))
        sums = window_sums(strip) if packing.window_factor else None
        live = Live(strip, tile) if isinstance(schedule, Sparse) else None
        stored = code.operands[1] + batch * weights.strides[0]
        stored = _pack_panel(code, tile, stored + channel) if packing.at_run_time else stored + panel * runs * run_size
        filters = stored
        if packing.widens_panel:
            filters = code.scratch(dot.operand, runs * run_size)
            copy(code, stored, filters, runs * run_size)
        biases = code.operands[2] + (batch * bias.strides[0] + panel * tile.columns)

        with vector.loop(strip.tiles) as index:
            ahead = None if packing.at_run_time else tile.ahead(weights, stored, runs * run_size, index, strip.tiles)
            members, corners = strip.members(index), strip.corners(index)

            def add_run(run: Index, totals: list[Vec]) -> list[Vec]:
                rows = [corner + strip.shift(run) for corner in corners]
                if live:
                    following = stored + (runs + run) * run_size if ahead and is_far else None
                    return live.multiply(index, run, totals, rows, filters + run * run_size, following)
                here = ahead and Ahead(ahead.start + run * (groups // tile.unroll * ahead.stride), ahead.stride)
                return tile.multiply(totals, rows, filters + run * run_size, groups, here)

            results = tile.results(vector.fold(0, runs, tile.start(biases), add_run, unrolled_runs))
            if sums:
                addends = [(sums + pixel).load().repeat(tile.lanes) for pixel in members]
                results = [[part + addend for part in row] for row, addend in zip(results, addends, strict=True)]
            pixels = [(batch * height + top) * width + pixel for pixel in members]
            # Every channel multiplies every input of its window, so one vector speaks for its row.
            spoilt = any_not_finite([row[0] for row in results]) if packing.repairs else None
            finish(code, pixels, channel, results)
            if spoilt is not None:
                vector.branch(spoilt, lambda: repair(code, pixels[0], min(tile.rows, strip.pixels), channel, biases))


def _pack_panel(code: Code, tile: Tile, weights: Memory) -> Memory:
    """Pack, at run time, one panel of weights that are [k, channel]."""
    view, dot = code.views[1], tile.dot
    runs, length = code.window.runs(code.views[0].shape[3])
    groups = tiles(length, dot.group)
    real = min(tile.columns, code.channels)
    packed = code.scratch(dot.operand, runs * groups * dot.group * tile.columns)
    with vector.loop(runs) as run:

        def pack(group: Index, count: int) -> None:
            first = weights + (run * length + group * dot.group) * view.strides[1]
            for start in range(0, real, tile.lanes):
                places = [first + k * view.strides[1] + start for k in range(count)]
                loaded = [place.load(min(tile.lanes, real - start)).repeat(tile.lanes) for place in places]
                parts = [converted(part, dot.operand, code.packing.weight_offset) for part in loaded]
                parts += [splat(0, dot.operand, tile.lanes)] * (dot.group - count)
                (packed + ((run * groups + group) * tile.columns + start) * dot.group).store(interleave(parts))

        with vector.loop(length // dot.group) as group:
            pack(group, dot.group)
        if length % dot.group:
            pack(Index.of(groups - 1), length % dot.group)
    return packed
