"""The pass `rescale-in-floats`, for CPUs on which the high half of an integer product is dear.

A rescale is floor(x * scale + rounding), whose scale has 31 bits. With the scale split into two float32 parts,

    y = fma(x + offset, high, fma(x + offset, low, rest))

The offset joins the bias. It lifts a channel's results into one binade, such as [256, 512), where floats are evenly
spaced, so the outer fma rounds alike at every stair. The inner one is so small that its error is far below the scale.
Both forms are monotonic, so they are equal if they rise at the same sums, which is checked for each stair.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.elements import F32, I8, I32
from tosajit.dialects.kernel import Expr, Kernel, KernelGraph, Ref, Rescale, Weighted
from tosajit.dialects.kernel.expressions import parameter, substitute
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

from .arithmetic import bias_of, channel_ranges
from .rescaling import floor_of, rescaled

_EXACT_INTEGERS = 1 << 24  # in float32
_ERROR_BITS = 20  # the inner fma is right to this many bits of the scale


@dataclass(frozen=True)
class RescaleInFloats(KernelPass):
    """Requantize a layer's sums by two float multiply-adds, where that is cheaper and is proved exact."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        if graph.target.rescales_in_floats:
            graph.update(_rewritten)


def _rewritten(kernel: Kernel) -> Kernel:
    readers = [expr for expr in kernel.ops if any(argument.op == "result" for argument in expr.arguments)]
    if len(readers) != 1 or not isinstance(kernel.computation, Weighted) or kernel.schedule:
        return kernel
    (expr,) = readers
    rule = expr.value
    if not isinstance(rule, Rescale) or rule != Rescale(rule.double_round, output_zero_point=rule.output_zero_point):
        return kernel
    if expr.element is not I8 or expr.arguments[0].element is not I32 or not (found := _in_floats(kernel, expr, rule)):
        return kernel
    value, offset = found
    assert kernel.body
    body = substitute(kernel.body, lambda other: value if other is expr else other)
    return replace(kernel.with_operands(bias=Ref.constant(bias_of(kernel)[0] + offset, I32)), body=body)


def _in_floats(kernel: Kernel, expr: Expr, rule: Rescale) -> tuple[Expr, np.ndarray] | None:
    """The new expression, and the offset that it expects in each channel's sums."""
    factors = [argument.ref.distinct for argument in expr.arguments[1:] if argument.ref]
    sums = channel_ranges(kernel)
    if sums is None or np.abs(sums).max() >= 1 << 31 or any(row.size > row.shape[-1] for row in factors):
        return None
    multiplier, shift = (np.resize(row, kernel.channels).astype(np.int64) for row in factors)
    if multiplier.min() < 0 or not 2 <= shift.min() <= shift.max() <= 62:
        return None
    zero_point = rule.output_zero_point
    results = rescaled(sums, multiplier, shift, rule.double_round) + zero_point
    least, most = np.clip(results, *I8.bounds)
    below = np.maximum(least - 1, I8.bounds[0])  # the stair up to the least result must be in the binade too
    binade = 1 << np.ceil(np.log2(np.maximum(most - below + 1, 2))).astype(np.int64)
    lift = binade - below

    # A channel with one result gets a flat line. A scale of 1/4 stands in for its own, to keep the numbers in range.
    rises = least != most
    multiplier = np.where(rises, multiplier, 1 << 30)
    shift = np.where(rises, shift, 32)
    scale = multiplier / 2.0**shift
    if (2 * binade >= scale * _EXACT_INTEGERS).any() or np.abs(results).max() >= 1 << 30:
        return None
    addend = (lift + zero_point << shift) + (1 << shift - 1)
    offset = np.where(rises, addend // multiplier, 0)
    if np.abs(sums + offset).max() >= 1 << 31:
        return None

    nudge = (rule.double_round & (shift > 31)) << 30
    has_negatives = nudge.any() and sums.min() < 0 and floor_of(kernel, expr) < zero_point
    rests = []
    for rounding in (nudge, -nudge) if has_negatives else (nudge,):
        centring, clearance = _centring(multiplier, shift, addend + rounding, binade)
        if (clearance <= multiplier >> _ERROR_BITS).any():
            return None
        rest = (addend + rounding - offset * multiplier + centring) / 2.0**shift
        half_spacing = binade / _EXACT_INTEGERS  # from so far below, the outer fma rounds up to a stair
        rests.append(np.where(rises, rest - half_spacing, least + lift))

    def floats(values: np.ndarray) -> Expr:
        return parameter(values, F32, kernel.output.shape)

    x = Expr("result", F32)
    high = np.where(rises, scale, 0).astype(np.float32)
    low = np.where(rises, scale - high, 0)
    chosen = floats(rests[0])
    if has_negatives:
        chosen = Expr("select", F32, (floats(offset).is_above(x), floats(rests[1]), chosen))
    y = x.apply("fma", floats(high), x.apply("fma", floats(low), chosen)).apply("truncate", element=I32)
    return (y - parameter(lift, I32, kernel.output.shape)).saturate(I8), offset


def _centring(
    multiplier: np.ndarray, shift: np.ndarray, addend: np.ndarray, binade: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to x * multiplier + addend so that it stays furthest from the binade's stairs, and how far that is.

    The stairs are multiples of 2^shift.
    """
    stairs = binade + 1 + (np.arange(256)[:, None] & binade - 1)
    beyond = (addend - stairs * ((1 << shift) % multiplier)) % multiplier  # by the first x that reaches each stair
    above = beyond.min(0)
    below = multiplier - beyond.max(0)
    return (below - above) / 2, (below + above) / 2
