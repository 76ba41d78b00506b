"""Choosing how a convolution or matrix product runs, and laying out its weights to match."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np

from tosajit.dialects.attributes import NUMPY_TYPES
from tosajit.dialects.schedules import Depthwise, Matmul, Schedule, Sliding, tiles
from tosajit.dialects.target import DOTS, Dot, Target, width

from .expressions import Range, type_range
from .graph import Node, Ref
from .tiling import Product, depthwise_tile, runs


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    operands: list[Ref]
    range: Range | None = None
    """Of the integers that it gives to the body."""


@dataclass(frozen=True)
class Arithmetic:
    """How the sum of (x - zero point) * (w - zero point), plus the bias, maps onto a dot primitive."""

    dot: Dot
    weights: np.ndarray | None
    """[batch, k, channel], less their zero point. None if they are only known at run time."""
    bias: np.ndarray
    """[batch, channel]. With known weights it includes the input's zero point, which staging then need not subtract."""
    input_offset: int = 0
    fill: int = 0
    weight_offset: int = 0
    range: Range | None = None


def arithmetic_of(node: Node, weights: np.ndarray | None, target: Target, byte_dot: str) -> Arithmetic:
    element, bias = node.inputs[0].element, node.attributes["bias"][None]
    input_zero, weight_zero = node.attributes["zero_points"]
    if element == "f32":
        return Arithmetic(DOTS["fma"], weights, bias)
    if weights is None:
        dot = DOTS[target.word_dot if element == "i8" else "mul64"]
        return Arithmetic(dot, None, bias, -input_zero, 0, -weight_zero)
    centred = weights.astype(np.int16) - weight_zero if weight_zero else weights
    total, positive = centred.sum(1, dtype=np.int64), np.maximum(centred, 0).sum(1, dtype=np.int64)
    low, high = (bound - input_zero for bound in type_range(element))
    least, most = bias + low * positive + high * (total - positive), bias + high * positive + low * (total - positive)
    bounds = (int(least.min()), int(most.max()))
    if element == "i8" and centred.min() >= -128 and centred.max() <= 127:
        dot = DOTS[byte_dot]
    else:
        dot = DOTS[target.word_dot if element == "i8" or max(-bounds[0], bounds[1]) < 1 << 31 else "mul64"]
    offset = 128 * dot.unsigned
    return Arithmetic(dot, centred, bias - (input_zero + offset) * total, offset, input_zero + offset, 0, bounds)


def _panels(values: np.ndarray, columns: int) -> np.ndarray:
    """The last axis cut into tiles, as a new axis before it. The last tile overlaps the one before, or is padded."""
    channels = values.shape[-1]
    if channels < columns:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, columns - channels)])
    elif channels % columns:
        values = np.concatenate([values[..., : channels - channels % columns], values[..., -columns:]], axis=-1)
    return values.reshape(*values.shape[:-1], -1, columns)


def pack(weights: np.ndarray, count: int, columns: int, group: int, multiple: int) -> np.ndarray:
    """[batch, k, channel] as [batch, panel, run, group, channel, k in group], each run padded with zeros."""
    by_run = weights.reshape(len(weights), count, -1, weights.shape[-1])
    if missing := -by_run.shape[2] % (group * multiple):
        by_run = np.pad(by_run, [(0, 0), (0, 0), (0, missing), (0, 0)])
    grouped = _panels(by_run.reshape(len(weights), count, -1, group, weights.shape[-1]), columns)
    return grouped.transpose(0, 4, 1, 2, 5, 3)


def bias_panels(arithmetic: Arithmetic, columns: int, batches: int) -> Ref:
    panels = _panels(arithmetic.bias, columns).astype(NUMPY_TYPES[arithmetic.dot.accumulator])
    return Ref.constant(np.broadcast_to(np.ascontiguousarray(panels), (batches, *panels.shape[1:])))


def _is_padded(sliding: Sliding, x: Ref) -> bool:
    return any(sliding.padding) or any(sliding.span(a, sliding.outputs[a]) > x.shape[1 + a] for a in (0, 1))


def _storage(weights: np.ndarray, dot: Dot, pixels: int, target: Target) -> tuple[str, int]:
    """Weights stay narrow, and widen as they are loaded, where that costs less than reading them wide. This gives their
    type in memory, and what is then added to them: uint8 weights less their zero point fit 8 bits only if moved."""
    if dot.operand == "f32":
        pays = pixels <= 4 or (target.has("f16c") and weights.nbytes > target.l2_bytes // 4)
        converts = target.has("f16c") or target.architecture == "aarch64"
        return "f16" if pays and converts and _fit_half(weights) else "f32", 0
    if dot.operand != "i16" or pixels > 4:
        return dot.operand, 0
    low, high = min(int(weights.min()), 0), max(int(weights.max()), 0)  # 0 pads them
    offset = max(high - 127, 0) + min(low + 128, 0)
    pays = not offset or 2 * weights.size > target.l2_bytes // 2
    return ("i8", offset) if pays and high - low <= 255 else ("i16", 0)


def _fit_half(weights: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return all((part.astype(np.float16) == part).all() for part in (weights[:, :4], weights))


def plan_matmul(node: Node, target: Target, rival: Callable[[Node, Product], Plan | None] | None = None) -> Plan:
    """`rival` is another way to run the node, which gives a plan if it needs fewer cycles."""
    (x, weights), sliding = node.inputs, node.attributes["sliding"]
    pixels, channels = sliding.outputs[0] * sliding.outputs[1], weights.shape[2]
    count, length = runs(sliding, x.shape[3])
    values = weights.values
    if values is not None and not weights.view.strides[0]:
        values = values[:1]
    # The 2 x 2 primitive wastes half its work on a single row, and more on short runs.
    wasteful = target.byte_dot == "smmla" and (pixels in (1, 3) or length < 16)
    arithmetic = arithmetic_of(node, values, target, "sdot" if wasteful else target.byte_dot)
    dot = arithmetic.dot
    product = Product(sliding, x.shape[3], channels, dot, target)
    if rival and (plan := rival(node, product)):
        return plan
    _, rows, columns, strip = product.choose()
    step = product.step(tiles(length, dot.group), rows)
    staged = x.element != dot.operand or bool(arithmetic.input_offset or length % dot.group) or _is_padded(sliding, x)
    offset = arithmetic.weight_offset
    if arithmetic.weights is not None:
        packed = pack(arithmetic.weights, count, columns, dot.group, step)
        element, offset = _storage(arithmetic.weights, dot, pixels, target)
        stored = Ref.constant(
            packed.astype(np.int16) - offset if offset else packed.copy(), element, weights.buffer.layers
        )
        weights = stored.seen(stored.view.broadcast((x.shape[0], *stored.shape[1:])))
    else:
        weights = weights.seen(weights.view.broadcast((x.shape[0], *weights.shape[1:])))
    reused = strip * sliding.outputs[1] > 3 * rows and count * length * columns * width("f32") <= target.l2_bytes
    schedule = Matmul(
        **asdict(sliding),
        dot=dot.name,
        tile=(rows, columns),
        staged=staged,
        input_offset=arithmetic.input_offset,
        fill=arithmetic.fill if _is_padded(sliding, x) else 0,
        strip=strip,
        step=step,
        widened=weights.element == "f16" and not target.widens_freely and reused,
        packed=arithmetic.weights is not None,
        weight_offset=offset,
        repairs=x.element == "f32" and node.attributes["taps"] is not None,
    )
    operands = [x, weights, bias_panels(arithmetic, columns, x.shape[0])]
    return Plan(schedule, operands + (repair_operands(node, target) if schedule.repairs else []), arithmetic.range)


def repair_operands(node: Node, target: Target) -> list[Ref]:
    weights, taps = node.inputs[1], node.attributes["taps"]
    if taps is None:
        taps = np.broadcast_to(
            np.ones(weights.shape[2], bool), (math.prod(node.attributes["sliding"].window), weights.shape[2])
        )
    if (values := weights.values) is None:
        return [weights.seen(weights.view.select((1, 2))), Ref.constant(taps)]
    element, _ = _storage(values, DOTS["fma"], 1, target)
    return [Ref.constant(values[0].copy(), element, weights.buffer.layers), Ref.constant(taps)]


def plan_depthwise(node: Node, target: Target) -> Plan:
    (x, weights), sliding = node.inputs, node.attributes["sliding"]
    if x.shape[2] == sliding.outputs[1] == sliding.window[1] == 1 and not sliding.padding[1] and x.view.is_contiguous:
        # Tiles and groups run along rows, so a single column is better seen as a row.
        sliding = Sliding(**{name: pair[::-1] for name, pair in asdict(sliding).items()})
        x, weights = x.seen(x.view.select((0, 2, 1, 3))), weights.seen(weights.view.select((1, 0, 2)))
    values, channels = weights.values, x.shape[3]
    matrix = None if values is None else values.reshape(1, -1, channels)
    arithmetic = arithmetic_of(node, matrix, target, target.byte_dot.replace("smmla", "sdot"))
    if matrix is None and x.element != "f32":  # unpacked weights have no groups
        arithmetic = replace(arithmetic, dot=DOTS["smlal" if x.element == "i8" else "mul64"])
    dot = arithmetic.dot
    pixels, columns = depthwise_tile(sliding, channels, dot, target)
    if arithmetic.weights is not None:
        packed = pack(arithmetic.weights, sliding.window[0], columns, dot.group, 1)[0]
        weights = Ref.constant(packed.copy(), dot.operand, weights.buffer.layers)
    schedule = Depthwise(
        **asdict(sliding),
        dot=dot.name,
        tile=(pixels, columns),
        staged=x.element != "f32" or sliding.span(1) > 17,
        input_offset=arithmetic.input_offset,
        fill=arithmetic.fill,
        packed=matrix is not None,
        weight_offset=arithmetic.weight_offset,
    )
    return Plan(schedule, [x, weights, bias_panels(arithmetic, columns, 1)], arithmetic.range)
