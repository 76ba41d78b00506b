"""Deciding when a 3x3 convolution runs by Winograd's minimal filtering, and transforming its weights for that.

For integers the 2x2 form is exact: doubling the filter transform along each axis leaves only integers, which fit
16 bits, and gives four times the sum.
"""

import math
from dataclasses import asdict, replace

import numpy as np

from tosajit.dialects.schedules import WINOGRAD_POINTS, Winograd, tiles
from tosajit.dialects.target import DOTS, width

from .graph import Node, Ref
from .packing import Plan, arithmetic_of, bias_panels, pack, repair_operands
from .tiling import Product


def plan_winograd(node: Node, direct: Product) -> Plan | None:
    (x, weights), sliding, target = node.inputs, direct.sliding, direct.target
    depth, values = x.shape[3], weights.values
    dot = DOTS["fma" if x.element == "f32" else target.word_dot]
    plain = sliding.window == (3, 3) and sliding.stride == sliding.dilation == (1, 1)
    if not plain or values is None or x.element == "i16" or depth % dot.group or depth < 8:
        return None
    # An integer sum must survive being multiplied by 4, and a float weight being added to others.
    if (9 * depth * 255 * 128 * 4 >= 1 << 31) if dot.name != "fma" else not np.isfinite(values).all():
        return None
    product = replace(direct, dot=dot)
    sizes = [size for size in ((2, 4) if dot.name == "fma" else (2,)) if min(sliding.outputs) >= size]
    cycles, size = min(((_choose(product.alone(), size)[0], size) for size in sizes), default=(math.inf, 0))
    if cycles > 0.9 * direct.alone().choose()[0]:
        return None
    _, rows, columns, strip = _choose(product, size)
    arithmetic = arithmetic_of(node, values, target, dot.name)
    assert arithmetic.weights is not None
    step = product.step(depth // dot.group, rows)
    packed = pack(_transform(arithmetic.weights, size), (size + 2) ** 2, columns, dot.group, step)
    schedule = Winograd(
        **asdict(sliding),
        dot=dot.name,
        tile=(rows, columns),
        staged=True,
        input_offset=0,
        fill=arithmetic.fill,
        packed=True,
        weight_offset=0,
        strip=strip,
        step=step,
        widened=False,
        repairs=dot.name == "fma",
        size=size,
    )
    stored = Ref.constant(packed.copy(), dot.operand, weights.buffer.layers)
    operands = [x, stored, bias_panels(arithmetic, columns, 1)]
    return Plan(schedule, operands + (repair_operands(node, target) if schedule.repairs else []), arithmetic.range)


def _choose(product: Product, size: int) -> tuple[float, int, int, int]:
    """The cycles, the register tile and the strip, in rows of patches."""
    target, dot, depth, channels = product.target, product.dot, product.depth, product.channels
    (height, wide), points = (tiles(extent, size) for extent in product.sliding.outputs), (size + 2) ** 2
    lanes, patch_bytes = target.lanes(dot.accumulator), points * depth * width(dot.operand)
    transforms = points * (3 * tiles(depth, target.lanes(dot.operand)) + 3 * tiles(channels, lanes))
    weight_bytes = patch_bytes * channels
    # Transformed weights that are many times the size of the second cache come from main memory.
    fetch = weight_bytes / (32 if weight_bytes <= 8 * target.l2_bytes else 5)
    most = min(height, max(target.l2_bytes // 2 // (patch_bytes * wide), tiles(12, wide)))
    candidates = []
    for strip in range(max(1, most // 8), most + 1):
        spilled = strip * wide * patch_bytes / 16 * (strip * wide * patch_bytes > target.l1_bytes)
        for rows, vectors in product.tile_shapes(strip * wide):
            turn = depth // dot.group * product.turn_cycles(rows, vectors) + rows * vectors + 4
            products = tiles(strip * wide, rows) * tiles(channels, vectors * lanes) * points * turn
            each = max(products, fetch) + min(products, fetch) / 2 + strip * wide * transforms + spilled
            cycles = product.shared(each, tiles(height, strip), tiles(channels, vectors * lanes), strip * size)
            candidates.append((cycles, rows, vectors * lanes, strip))
    return min(candidates)


def _transform(weights: np.ndarray, size: int) -> np.ndarray:
    """[1, 9 * depth, channel] to [1, points * depth, channel]: the filter's value at each point, over Lagrange's
    denominator there. At infinity that is its last tap."""
    points = [0.0, *(sign * point for point in WINOGRAD_POINTS[size] for sign in (1, -1))]
    matrix = [[p**tap / math.prod(p - q for q in points if q != p) for tap in range(3)] for p in points] + [[0, 0, 1]]
    both_axes = np.kron(matrix, matrix) * (1 if weights.dtype.kind == "f" else 4)
    return np.asarray(both_axes.astype(np.float32) @ weights.reshape(9, -1).astype(np.float32)).reshape(
        1, -1, weights.shape[2]
    )
