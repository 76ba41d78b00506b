"""The pass `choose-schedules`."""

import difflib
from dataclasses import dataclass, replace

from tosajit.dialects.elements import I8
from tosajit.dialects.errors import InputError
from tosajit.dialects.kernel import (
    Blockwise,
    Columns,
    Depthwise,
    Kernel,
    KernelGraph,
    Matmul,
    Rows,
    Schedule,
    Streams,
    Strips,
    Weighted,
    Winograd,
    tiles,
)
from tosajit.dialects.kernel.legality import columns_problem, schedule_problem
from tosajit.dialects.kernel.schedules import SPAN, panel_width
from tosajit.dialects.options import Options, Tuning
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .arithmetic import choose_dot
from .depthwise_costs import column_candidates, row_candidates
from .nests import common_nest, in_nest
from .small_costs import small_row_candidates
from .streams import streamed_bits
from .tuning import product_of, refuse

_MOST_STREAMS = 4  # panels in a tile: more may fall into the same sets of the cache


@dataclass(frozen=True)
class ChooseSchedules(KernelPass):
    """Give each kernel its loop nest, and each convolution or product the cheapest register tile and cache strip."""

    required = True

    layer: str | None = None
    """The one that `tile` and `strip` are for. By default, every convolution and product."""
    tile: tuple[int, int] | None = None
    strip: int | None = None

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        for layer, tuning in (
            *options.schedule,
            *([(self.layer, Tuning(self.tile, self.strip))] if self.layer else []),
        ):
            _require_tunable(graph, layer, tuning)

        def choose(kernel: Kernel) -> Kernel:
            if kernel.body:
                kernel = _nested(kernel)
            if not isinstance(kernel.computation, Weighted | Blockwise):
                return kernel
            tuning = options.tuning(kernel.owner)
            if self.layer in (None, kernel.owner) and (self.tile or self.strip is not None):
                tuning = replace(tuning, tile=self.tile, strip=self.strip)
            elif kernel.schedule:
                return kernel
            schedule: Schedule
            if isinstance(kernel.computation, Depthwise):
                schedule = _depthwise(kernel, graph.target, tuning)
            elif bits := streamed_bits(kernel, graph.target):
                schedule = _streams(kernel, bits, graph.target, options, tuning)
            else:
                schedule = _strips(kernel, graph.target, options, tuning)
            refuse(kernel, schedule_problem(kernel, schedule, graph.target))
            return replace(kernel, schedule=schedule)

        graph.update(choose)


def _nested(kernel: Kernel) -> Kernel:
    if (nest := common_nest([kernel])) is None:
        raise InputError(f"{kernel.owner}: expected loads and a store that one loop nest fits, with dense channels")
    return in_nest(kernel, nest)


def _depthwise(kernel: Kernel, target: Target, tuning: Tuning) -> Rows | Columns:
    """Reading in place pays where a column fills most of a dot, and its taps are cheap to interleave."""
    dot = choose_dot(kernel, target)
    interleaves = dot.group == 2 or target.permutes_for(dot)
    pays = interleaves and 2 * kernel.window.size[0] > dot.group and not columns_problem(kernel)
    in_place = pays if tuning.in_place is None else tuning.in_place
    candidates = column_candidates if in_place else small_row_candidates if target.small_memory else row_candidates
    tile = tuning.tile or min(candidates(kernel.window, kernel.channels, dot, target)).tile
    return Columns(dot, tile) if in_place else Rows(dot, tile)


def _strips(kernel: Kernel, target: Target, options: Options, tuning: Tuning) -> Strips:
    product = product_of(kernel, choose_dot(kernel, target), target, options.threaded, tuning)
    best = product.best()
    _, length = kernel.window.runs(product.depth)
    return Strips(product.dot, best.tile, best.strip, product.unroll(length, best.tile[0]))


def _streams(kernel: Kernel, bits: int, target: Target, options: Options, tuning: Tuning) -> Streams:
    dot = target.dot_for(bits) if kernel.operands["input"].element is I8 else choose_dot(kernel, target)
    width = panel_width(dot, target)
    product = product_of(kernel, dot, target, options.threaded, tuning)
    channels = tiles(kernel.channels, width) * width
    best = replace(product, channels=channels, widths=range(width, _MOST_STREAMS * width + 1, width)).best()
    return Streams(dot, best.tile, best.strip, max(product.unroll(SPAN, best.tile[0]), 8 // bits), bits)


def _require_tunable(graph: KernelGraph, layer: str, tuning: Tuning) -> None:
    """A request that no kernel would act on is a mistake."""
    kernels = graph.kernels()
    owned = [kernel for kernel in kernels if kernel.owner == layer]
    if tuning.winograd:
        needs = "Winograd's method"
        able = [kernel for kernel in kernels if isinstance(kernel.schedule, Winograd)]
    elif tuning.in_place:
        needs = "a depthwise input in place"
        able = [kernel for kernel in kernels if isinstance(kernel.computation, Depthwise)]
    elif tuning.skip_zeros:
        needs = "zeros skipped"
        able = [kernel for kernel in kernels if isinstance(kernel.computation, Matmul) and not kernel.schedule]
    elif tuning.strip is not None:
        needs = "a strip"
        able = [kernel for kernel in kernels if isinstance(kernel.computation, Matmul | Blockwise)]
    else:
        needs = "a tile"
        able = [kernel for kernel in kernels if isinstance(kernel.computation, Weighted | Blockwise)]
    known = list(dict.fromkeys(name for kernel in kernels for name in kernel.layers))
    if layer not in known:
        nearest = difflib.get_close_matches(layer, known, cutoff=0)
        raise InputError(f"schedule: expected a layer that has a kernel, such as {', '.join(nearest)}; found {layer!r}")
    asks = tuning.winograd or tuning.in_place or tuning.skip_zeros or tuning.tile or tuning.strip is not None
    if asks and not any(kernel in able for kernel in owned):
        others = difflib.get_close_matches(layer, list(dict.fromkeys(kernel.owner for kernel in able)), cutoff=0)
        advice = f"as {', '.join(others)} can" if others else "and no layer here can"
        raise InputError(f"the schedule of {layer}: it has no kernel that can have {needs}, {advice}")
