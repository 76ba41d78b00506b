"""The pass `pack-weights`. `dialects/kernel/schedules.py` gives each schedule's layout."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.arrays import aligned_copy
from tosajit.dialects.elements import F16, F32, I8, I16, Element
from tosajit.dialects.errors import ModelError
from tosajit.dialects.frame import LARGE_BLOCK
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.kernel import (
    Blockwise,
    Columns,
    Gather,
    Kernel,
    KernelGraph,
    PackedGather,
    Packing,
    Ref,
    Schedule,
    Streams,
    Strips,
    Weighted,
    Winograd,
)
from tosajit.dialects.kernel.schedules import panel_width
from tosajit.dialects.limits import spend_briefly
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .arithmetic import bias_of, centred_weights, choose_dot, excess, zero_points
from .streams import bits_of, cut_panels, in_panels, pack_streams, table_bits
from .tuning import refuse

_FEW_PIXELS = 4  # so few use each weight that loading it takes longer than multiplying
_TILES_TO_WIDEN = 3  # more than these must share a panel for a wide copy of it to pay
_STRIDED_FILTER = [[1, 0, 0], [1, 0, 1], [0, 0, 1], [0, 1, 0], [0, 1, 0]]  # for Winograd's method
_WIDEST_DIRECT_WINDOW = 17  # a depthwise kernel has code of its own for each tile that touches a side


@dataclass(frozen=True)
class PackWeights(KernelPass):
    """Lay out weights and biases for their tiles, and fold the zero points into them."""

    required = True

    narrow: bool = True
    """Whether weights stay narrower than their primitive's operands where that saves time."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        graph.update(lambda kernel: self._packed(kernel, graph.target))

    def _packed(self, kernel: Kernel, target: Target) -> Kernel:
        computation, schedule = kernel.computation, kernel.schedule
        if isinstance(computation, Gather):
            return _with_packed_table(kernel, target) if self.narrow else kernel
        if not isinstance(computation, Weighted | Blockwise) or kernel.packing:
            return kernel
        if schedule is None:
            raise ModelError(f"{kernel.owner}: expected a schedule, as choose-schedules gives")
        if isinstance(schedule, Streams):
            return _for_streams(kernel, schedule, target)
        assert isinstance(computation, Weighted)
        if schedule.dot.operand.bits < (least := choose_dot(kernel, target)).operand.bits:
            refuse(kernel, f"expected a dot as wide as {least}, found {schedule.dot}")
        weights, bias, packing = _fold_zero_points(kernel, schedule.dot)
        if isinstance(schedule, Strips):
            stored, packing = self._for_strips(kernel, schedule, weights, packing, target)
        elif isinstance(schedule, Winograd):
            assert weights is not None
            stored, packing = _for_winograd(kernel, schedule, weights, packing)
        elif isinstance(schedule, Columns):
            assert weights is not None
            stored = _for_columns(kernel, schedule, weights)
        else:
            stored, packing = self._for_rows(kernel, schedule, weights, packing, target)
        panels = np.ascontiguousarray(cut_panels(bias, schedule.tile[1]).astype(schedule.dot.accumulator.dtype))
        batches = kernel.operands["input"].shape[0] if isinstance(schedule, Strips) else 1
        operands = {
            "input": kernel.operands["input"],
            "weights": stored,
            "bias": Ref.constant(np.broadcast_to(panels, (batches, *panels.shape[1:]))),
            **(_repair_operands(kernel, target) if packing.repairs else {}),
        }
        return replace(kernel, computation=replace(computation, zero_points=(0, 0)), operands=operands, packing=packing)

    def _for_strips(
        self, kernel: Kernel, schedule: Strips, weights: np.ndarray | None, packing: Packing, target: Target
    ) -> tuple[Ref, Packing]:
        x, stored, window, dot = kernel.operands["input"], kernel.operands["weights"], kernel.window, schedule.dot
        rows, columns = schedule.tile
        runs, length = window.runs(x.shape[3])
        if weights is not None:
            if dot.operand is I8 and (factor := excess(weights)):
                weights = weights - factor
                packing = replace(packing, window_factor=factor)
            element, offset = _storage(weights, dot, window.pixels, target) if self.narrow else (dot.operand, 0)
            stored = _stored(_pack(weights, runs, schedule), element, offset, stored)
            packing = replace(packing, weight_offset=offset)
        is_padded = window.is_padded(x.shape)
        is_reused = schedule.strip * window.outputs[1] > _TILES_TO_WIDEN * rows
        fits_cache = not target.small_memory and runs * length * columns * F32.bytes <= target.l2_bytes
        is_converted = x.element is not dot.operand or bool(packing.input_offset or length % dot.group)
        frees_input = target.small_memory and schedule.strip < window.outputs[0]  # for the output to overwrite
        return stored.broadcast((x.shape[0], *stored.shape[1:])), replace(
            packing,
            copies_input=is_converted or is_padded or frees_input,
            fill=packing.fill if is_padded else 0,
            widens_panel=stored.element is F16 and not target.widens_freely and is_reused and fits_cache,
            repairs=dot is Dot.FMA and "taps" in kernel.operands,
        )

    def _for_rows(
        self, kernel: Kernel, schedule: Schedule, weights: np.ndarray | None, packing: Packing, target: Target
    ) -> tuple[Ref, Packing]:
        stored, dot = kernel.operands["weights"], schedule.dot
        if weights is not None:
            is_narrow = self.narrow and target.small_memory
            element, offset = _narrowest(weights, dot, target) if is_narrow else (dot.operand, 0)
            stored = _stored(_pack(weights, kernel.window.size[0], schedule)[0], element, offset, stored)
            packing = replace(packing, weight_offset=offset)
        copies = dot is not Dot.FMA or kernel.window.span(1) > _WIDEST_DIRECT_WINDOW
        return stored, replace(packing, copies_input=copies)


def _stored(packed: np.ndarray, element: Element, offset: int, source: Ref) -> Ref:
    values = packed.astype(np.int16) - offset if offset else packed
    return Ref.constant(aligned_copy(values, element.dtype), element, source.buffer.layers)


def _fold_zero_points(kernel: Kernel, dot: Dot) -> tuple[np.ndarray | None, np.ndarray, Packing]:
    """The weights less their zero point, if they are constant; the bias; and what is left to do at run time.

    With constant weights the bias makes up for the input's zero point, which the padding then holds.
    """
    input_zero, weight_zero = zero_points(kernel)
    bias = bias_of(kernel)
    if not kernel.operands["weights"].is_constant:
        return None, bias, Packing(input_offset=-input_zero, at_run_time=True, weight_offset=-weight_zero)
    weights = centred_weights(kernel)
    if dot is Dot.FMA:
        return weights, bias, Packing()
    offset = 128 * dot.unsigned
    fill = input_zero + offset
    sums = weights.sum(1, dtype=np.int64) if fill else np.zeros_like(weights[:, 0], np.int64)
    return weights, bias - fill * sums, Packing(input_offset=offset, fill=fill)


def _for_streams(kernel: Kernel, schedule: Streams, target: Target) -> Kernel:
    computation, stored, dot = kernel.computation, kernel.operands["weights"], schedule.dot
    width = panel_width(dot, target)
    scaling = {}
    if isinstance(computation, Weighted):
        weights, bias, packing = _fold_zero_points(kernel, dot)
        bias = bias.astype(dot.accumulator.dtype)
        computation = replace(computation, zero_points=(0, 0))
        blocks = 1
    else:
        weights, scales = stored.values, kernel.operands["scales"]
        blocks = scales.shape[0]
        packing = Packing(input_offset=128 * dot.unsigned)
        sums = np.einsum("cbk->bc", weights[0].T.reshape(kernel.channels, blocks, -1), dtype=np.int32)
        bias = (-packing.input_offset * sums * scales.values).sum(0, keepdims=True).astype(np.float32)
        scaling["scales"] = _narrowest_floats(in_panels(scales.values.T, width), scales, target)
    assert weights is not None
    if (bits_of(weights) or math.inf) > schedule.bits:
        refuse(kernel, f"expected weights that fit {schedule.bits} bits")
    packed = pack_streams(weights[0].T, blocks, schedule.bits, dot.group, width)
    is_reused = schedule.strip > _TILES_TO_WIDEN * schedule.tile[0] and not target.small_memory
    kernel = kernel.with_operands(
        weights=Ref.constant(packed, I8, stored.buffer.layers), bias=Ref.constant(in_panels(bias.T, width)), **scaling
    )
    packing = replace(packing, copies_input=True, fill=0, widens_panel=is_reused and schedule.bits < dot.operand.bits)
    return replace(kernel, computation=computation, packing=packing)


def _with_packed_table(kernel: Kernel, target: Target) -> Kernel:
    """A table has the layout that a dense layer would give it, so that they can share one copy."""
    table = kernel.operands["values"]
    if table.is_constant and table.element is F32 and table.is_whole and table.buffer.bytes >= LARGE_BLOCK:
        return kernel.with_operands(values=_narrowest_floats(table.values, table, target))
    if not (bits := table_bits(table)):
        return kernel
    spend_briefly(table.view.size, f"a packed table of shape {list(table.shape)}")
    dot = target.dot_for(bits)
    packed = pack_streams(table.values[0], 1, bits, dot.group, panel_width(dot, target))
    kernel = kernel.with_operands(values=Ref.constant(packed, I8, table.buffer.layers))
    return replace(kernel, computation=PackedGather(table.shape[1], bits))


def _narrowest_floats(values: np.ndarray, source: Ref, target: Target) -> Ref:
    return Ref.constant(values, F16 if target.converts_half and _fit_half(values) else F32, source.buffer.layers)


def _for_winograd(kernel: Kernel, schedule: Winograd, weights: np.ndarray, packing: Packing) -> tuple[Ref, Packing]:
    """Each weight becomes the filter's value at a point, over Lagrange's denominator there. At infinity that is its
    last tap."""
    transform = schedule.transform
    points = [0.0, *(sign * point for point in transform.points for sign in (1, -1))]
    finite = [[p**tap / math.prod(p - q for q in points if q != p) for tap in range(3)] for p in points]
    rows = [*finite, [0, 0, 1 / transform.late]] if kernel.window.stride == (1, 1) else _STRIDED_FILTER
    matrix = np.array(rows) * transform.scale
    both_axes = np.kron(matrix, matrix)
    transformed = both_axes.astype(np.float32) @ weights.reshape(9, -1).astype(np.float32)
    packed = _pack(transformed.reshape(1, -1, kernel.channels), len(both_axes), schedule)
    stored = _stored(packed, schedule.dot.operand, 0, kernel.operands["weights"])
    return stored, replace(packing, copies_input=True, repairs=schedule.dot is Dot.FMA)


def _for_columns(kernel: Kernel, schedule: Columns, weights: np.ndarray) -> Ref:
    turned = weights.reshape(*kernel.window.size, -1).swapaxes(0, 1).reshape(weights.shape)
    packed = _pack(turned, kernel.window.size[1], schedule)[0]
    return _stored(packed, schedule.dot.operand, 0, kernel.operands["weights"])


def _repair_operands(kernel: Kernel, target: Target) -> dict[str, Ref]:
    weights = kernel.operands["weights"]
    taps = kernel.operands.get("taps") or Ref.constant(np.ones(kernel.channels, bool))
    exact = weights.select((1, 2))
    if weights.is_constant:
        element = F16 if target.converts_half and _fit_half(weights.values) else F32
        exact = Ref.constant(exact.values.copy(), element, weights.buffer.layers)
    return {"filter": exact, "taps": taps.broadcast((kernel.window.cells, kernel.channels))}


def _pack(weights: np.ndarray, runs: int, schedule: Schedule) -> np.ndarray:
    """[batch, k, channel] as [batch, panel, run, group, channel, k in group], each run padded with zeros."""
    batches, _, channels = weights.shape
    group = schedule.dot.group
    by_run = weights.reshape(batches, runs, -1, channels)
    if missing := -by_run.shape[2] % group:
        by_run = np.pad(by_run, [(0, 0), (0, 0), (0, missing), (0, 0)])
    return cut_panels(by_run.reshape(batches, runs, -1, group, channels), schedule.tile[1]).transpose(0, 4, 1, 2, 5, 3)


def _storage(weights: np.ndarray, dot: Dot, pixels: int, target: Target) -> tuple[Element, int]:
    """Weights stay narrow, and widen as they are loaded, where that costs less than reading them wide."""
    if target.small_memory:
        return _narrowest(weights, dot, target)
    if dot is Dot.FMA:
        pays = pixels <= _FEW_PIXELS or (target.has("f16c") and weights.nbytes > target.l2_bytes // 4)
        return _narrowest(weights, dot, target) if pays else (F32, 0)
    if dot.operand is not I16 or pixels > _FEW_PIXELS:
        return dot.operand, 0
    element, offset = _narrowest(weights, dot, target)
    return (element, offset) if not offset or 2 * weights.size > target.l2_bytes // 2 else (I16, 0)


def _narrowest(weights: np.ndarray, dot: Dot, target: Target) -> tuple[Element, int]:
    """Their type in memory, and what is then added to them: uint8 weights less their zero point fit only if moved."""
    if dot is Dot.FMA:
        return F16 if target.converts_half and _fit_half(weights) else F32, 0
    return (dot.operand, 0) if (offset := excess(weights)) is None else (I8, offset)


def _fit_half(weights: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return all((part.astype(np.float16) == part).all() for part in (weights[:, :4], weights))
