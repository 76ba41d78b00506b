"""Convolutions and matrix products. A task is one panel of channels on one strip of output rows."""

from tosajit.dialects import vector
from tosajit.dialects.kernel import Strips, tiles
from tosajit.dialects.vector import Index, Memory, Vec, interleave, splat, unravel

from .code import Code, generates, tile_start
from .epilogue import finish
from .repair import any_not_finite, repair
from .scratch import converted, copy, copy_rows
from .tile import Ahead, Tile

_MOST_UNROLLED_DOTS = 48  # in a whole window, on a core where a short loop's own instructions count


@generates(Strips)
def matmul(code: Code, schedule: Strips) -> None:
    x, weights, bias = code.views[:3]
    window, packing, dot = code.window, code.packing, schedule.dot
    batches, _, _, depth = x.shape
    height, width = window.outputs
    tile = Tile(code, dot, *schedule.tile, schedule.unroll, 0 if packing.at_run_time else packing.weight_offset)
    runs, length = window.runs(depth)
    runs_across = runs // window.size[0]
    groups = tiles(length, dot.group)
    run_size = groups * dot.group * tile.columns
    pixels = schedule.strip * width
    counts = [batches, tiles(height, schedule.strip), tiles(code.channels, tile.columns)]
    is_small = code.target.small_memory
    unrolled_runs = runs if is_small and runs * groups * tile.rows * tile.across <= _MOST_UNROLLED_DOTS else 1

    with code.tasks(counts[0] * counts[1] * counts[2]) as task:
        batch, strip, panel = unravel(task, counts)
        top = tile_start(strip, height, schedule.strip)
        channel = tile_start(panel, code.channels, tile.columns)
        source, down = _strip_input(code, schedule, code.operands[0] + batch * x.strides[0], top, panel, task)
        stored = code.operands[1] + batch * weights.strides[0]
        stored = _pack_panel(code, tile, stored + channel) if packing.at_run_time else stored + panel * runs * run_size
        filters = stored
        if packing.widens_panel:
            filters = code.scratch(dot.operand, runs * run_size)
            copy(code, stored, filters, runs * run_size)
        biases = code.operands[2] + (batch * bias.strides[0] + panel * tile.columns)

        with vector.loop(blocks := tiles(pixels, tile.rows)) as index:
            ahead = None if packing.at_run_time else tile.ahead(weights, stored, runs * run_size, index, blocks)
            first = tile_start(index, pixels, tile.rows)
            members = [first + min(row, pixels - 1) for row in range(tile.rows)]
            lines = [first // width if width % tile.rows == 0 else pixel // width for pixel in members]
            if is_small and schedule.strip == 1:  # which spares a division
                lines = [Index()] * tile.rows
            corners = [
                source + line * window.stride[0] * down + (pixel - line * width) * window.stride[1] * depth
                for pixel, line in zip(members, lines, strict=True)
            ]

            def add_run(run: Index, totals: list[Vec]) -> list[Vec]:
                ky, kx = unravel(run, [window.size[0], runs_across])
                shift = ky * window.dilation[0] * down + kx * window.dilation[1] * depth
                rows = [corner + shift for corner in corners]
                here = ahead and Ahead(ahead.start + run * (groups // tile.unroll * ahead.stride), ahead.stride)
                return tile.multiply(totals, rows, filters + run * run_size, groups, here)

            results = tile.results(vector.fold(0, runs, tile.start(biases), add_run, unrolled_runs))
            origin = (batch * height + top) * width
            # Every channel multiplies every input of its window, so one vector speaks for its row.
            spoilt = any_not_finite([row[0] for row in results]) if packing.repairs else None
            finish(code, [origin + pixel for pixel in members], channel, results)
            if spoilt is not None:
                vector.branch(spoilt, lambda: repair(code, origin + first, min(tile.rows, pixels), channel, biases))


def _strip_input(
    code: Code, schedule: Strips, image: Memory, top: Index, panel: Index, task: Index
) -> tuple[Memory, int]:
    """Where the rows under a strip are, and the elements from one to the next. A copy serves all the strip's panels."""
    x, window = code.views[0], code.window
    top *= window.stride[0]
    if not code.packing.copies_input:
        return image + top * x.strides[1], x.strides[1]
    rows = window.span(0, schedule.strip)
    cells = window.span(1, window.outputs[1])
    slack = schedule.dot.group  # the last group of a run may reach past it, where the weights are zero
    copied = code.scratch(schedule.dot.operand, rows * cells * x.shape[3] + slack)
    is_new = vector.either(panel.equals(0), task.equals(code.origin))
    vector.branch(is_new, lambda: copy_rows(code, image, copied, top, rows, cells, window.span(0, window.outputs[0])))
    return copied, cells * x.shape[3]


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
