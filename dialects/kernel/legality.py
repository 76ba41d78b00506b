"""Whether a schedule can work for a kernel on a target. The verifier asks, and so do the passes that choose one."""

import numpy as np

from ..elements import F32, I8
from ..instruction_sets import Dot
from ..target import Target
from .computations import Blockwise, Depthwise, Matmul
from .graph import Kernel
from .schedules import (
    PATCHES,
    SPAN,
    WIDTHS,
    Columns,
    Rows,
    Schedule,
    Sparse,
    Streams,
    Strips,
    Winograd,
    panel_width,
    tiles,
)

_MOST_ROWS = 32
_MOST_VECTORS = 16
_MOST_UNROLLED = 16
_MOST_TAPS = 49  # each has code of its own
_LARGEST_WINOGRAD_TERM = 255 * 128 * 4  # an input times a weight, of which the integer form gives four times the sum
_COMPUTATIONS: dict[type, tuple[type, ...]] = {
    **dict.fromkeys((Rows, Columns), (Depthwise,)),
    **dict.fromkeys((Strips, Sparse, Winograd), (Matmul,)),
    Streams: (Matmul, Blockwise),
}


def schedule_problem(kernel: Kernel, schedule: Schedule, target: Target) -> str | None:
    """What would work in its place, or None if it works. A tile that spills registers is slow, but works."""
    computation = kernel.computation
    if not isinstance(computation, _COMPUTATIONS[type(schedule)]):
        return f"a {computation.name} cannot have the schedule {type(schedule).__name__.lower()}"
    if schedule.dot not in (dots := _dots(kernel, schedule, target)):
        return f"expected the dot {' or '.join(dots)} on {target.cpu}, found {schedule.dot}"
    if isinstance(schedule, Winograd) and (problem := winograd_problem(kernel, schedule.dot, schedule.patch)):
        return problem
    if isinstance(schedule, Columns) and (problem := columns_problem(kernel)):
        return problem
    if isinstance(schedule, Sparse) and (problem := sparse_problem(kernel)):
        return problem
    if problem := tile_problem(kernel, schedule.dot, schedule.tile, target):
        return problem
    if isinstance(schedule, Streams):
        return streams_problem(kernel) or _panel_problem(kernel, schedule, target)
    return _strip_problem(kernel, schedule) if isinstance(schedule, Strips | Winograd) else None


def _dots(kernel: Kernel, schedule: Schedule, target: Target) -> list[Dot]:
    if kernel.operands["input"].element is F32:
        return [Dot.FMA]
    if isinstance(schedule, Winograd):
        return [target.word_dot]
    if isinstance(schedule, Streams) and kernel.operands["input"].element is I8:
        return [target.dot_for(schedule.bits)]
    if isinstance(schedule, Rows) and not kernel.operands["weights"].is_constant:
        return [Dot.SMLAL, Dot.MUL64]  # weights that are not packed have no groups
    if isinstance(schedule, Rows | Columns):
        return list(dict.fromkeys([target.byte_dot.for_channels, target.word_dot.for_channels, Dot.MUL64]))
    paired = [target.byte_dot] if isinstance(schedule, Strips) else []
    return list(dict.fromkeys([*paired, target.byte_dot.for_one_row, target.word_dot, Dot.MUL64]))


def tile_problem(kernel: Kernel, dot: Dot, tile: tuple[int, int], target: Target) -> str | None:
    lanes = target.sums(dot)
    rows = range(dot.rows, _MOST_ROWS + 1, dot.rows)
    columns = list(range(lanes, _MOST_VECTORS * lanes + 1, lanes))
    if isinstance(kernel.computation, Depthwise):  # its tile lies inside one row of the image
        rows = rows[: kernel.window.outputs[1]]
        partial = [1 << bit for bit in range(lanes.bit_length() - 1)]
        columns = [count for count in partial + columns if count <= kernel.channels]
    if tile[0] in rows and tile[1] in columns:
        return None
    pixels = f"{rows[0]} to {rows[-1]} pixels{f' in steps of {rows.step}' if rows.step > 1 else ''}"
    channels = ", ".join(map(str, columns if len(columns) <= 6 else [*columns[:4], "...", columns[-1]]))
    return f"expected a tile of {pixels} by {channels} channels on {target.cpu}, found {tile}"


def columns_problem(kernel: Kernel) -> str | None:
    window = kernel.window
    if kernel.operands["input"].element is not I8 or not kernel.operands["weights"].is_constant:
        return "reading in place needs constant weights and an input of 8 bits"
    if window.cells > _MOST_TAPS or window.span(1) > _MOST_TAPS:
        return f"reading in place needs a window of at most {_MOST_TAPS} taps, which spans no more columns"
    return None


def sparse_problem(kernel: Kernel) -> str | None:
    """0 times an infinity is a NaN, which must not be left out."""
    weights = kernel.operands["weights"]
    if kernel.operands["input"].element is F32 and weights.is_constant and np.isfinite(weights.values).all():
        return None
    return "skipping zeros needs an input of float32, and weights that are constant and finite"


def streams_problem(kernel: Kernel) -> str | None:
    x = kernel.operands["input"]
    is_dense = x.shape[0] == x.shape[2] == 1 and kernel.window.is_pointwise(x.shape) and "taps" not in kernel.operands
    return None if is_dense and kernel.operands["weights"].is_constant else "streams need one constant matrix"


def _panel_problem(kernel: Kernel, schedule: Streams, target: Target) -> str | None:
    width, height = panel_width(schedule.dot, target), kernel.window.outputs[0]
    most = tiles(kernel.channels, width) * width
    if schedule.tile[1] % width or schedule.tile[1] > most:
        return f"expected a tile of up to {most} channels in steps of {width}, found {schedule.tile}"
    if not 1 <= schedule.strip <= height:
        return f"expected a strip of 1 to {height} rows, found {schedule.strip}"
    if schedule.bits not in WIDTHS:
        return f"expected weights of 2, 4 or 8 bits, found {schedule.bits}"
    turns = [n for n in (1, 2, 4, 8) if 8 // schedule.bits <= n <= SPAN // schedule.dot.group]
    return None if schedule.unroll in turns else f"expected to unroll by one of {turns}, found {schedule.unroll}"


def winograd_problem(kernel: Kernel, dot: Dot, patch: int) -> str | None:
    window, x = kernel.window, kernel.operands["input"]
    depth = x.shape[3]
    if window.size != (3, 3) or window.stride not in ((1, 1), (2, 2)) or window.dilation != (1, 1):
        return "Winograd's method needs a window of 3x3, with a stride of 1 or 2 and no dilation"
    if not kernel.operands["weights"].is_constant or x.element not in (F32, I8):
        return "Winograd's method needs constant weights, and an input of float32 or of 8 bits"
    if x.element is I8 and (depth % dot.group or 9 * depth * _LARGEST_WINOGRAD_TERM >= 1 << 31):
        return f"Winograd's method needs input channels in groups of {dot.group} whose sums fit 32 bits, found {depth}"
    patches = PATCHES if window.stride == (1, 1) else (2,)
    if patch not in patches or patch > min(window.outputs):
        listed = " or ".join(map(str, patches))
        return f"Winograd's method needs a patch of {listed} that fits the output, found {patch}"
    if x.element is I8 and patch == 4 and not kernel.packing and not _fits_large_patches(kernel):
        return "a patch of 4 needs weights that fit 16 bits once transformed, and sums that fit 26"
    return None


def _fits_large_patches(kernel: Kernel) -> bool:
    """Their integer form makes a weight up to 144 times as large, and a sum 9 * 64 times, of which the 9 is undone."""
    assert isinstance(kernel.computation, Matmul)
    sizes = np.abs(kernel.operands["weights"].values[0].astype(np.int16) - kernel.computation.zero_points[1])
    return 144 * int(sizes.max()) < 1 << 15 and 64 * 128 * int(sizes.sum(0).max()) < 1 << 31


def _strip_problem(kernel: Kernel, schedule: Strips | Winograd) -> str | None:
    (height, width), depth = kernel.window.outputs, kernel.operands["input"].shape[3]
    least, length = 1, kernel.window.runs(depth)[1]
    if isinstance(schedule, Winograd):  # a strip holds a whole tile of patches
        height, width, length = tiles(height, schedule.patch), tiles(width, schedule.patch), depth
        least = tiles(schedule.tile[0], width)
        if least > height:
            return f"expected a tile of at most {height * width} patches, found {schedule.tile}"
    if not least <= schedule.strip <= height:
        return f"expected a strip of {least} to {height} rows, found {schedule.strip}"
    groups = tiles(length, schedule.dot.group)
    if not 1 <= schedule.unroll <= _MOST_UNROLLED or groups % schedule.unroll:
        return f"expected to unroll by a divisor of {groups} up to {_MOST_UNROLLED}, found {schedule.unroll}"
    return None
