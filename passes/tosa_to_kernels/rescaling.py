"""TOSA's RESCALE in the cheapest integer ops that are exact for the values that can occur."""

from dataclasses import replace

import numpy as np

from tosajit.dialects.elements import I32, I48, I64
from tosajit.dialects.kernel import Expr, Kernel, Rescale, Shape
from tosajit.dialects.kernel.expressions import parameter


def rescaled(x: np.ndarray, multiplier: np.ndarray, shift: np.ndarray, double_round: bool) -> np.ndarray:
    """The definition, for integers of 32 bits held in 64."""
    nudge = np.where(double_round & (shift > 31), np.where(x < 0, -1 << 30, 1 << 30), 0)
    return x * multiplier + (1 << shift - 1) + nudge >> shift


def floor_of(kernel: Kernel, expr: Expr) -> int:
    """The least value that every user of an integer clamps it to."""
    users = [user for user in kernel.ops if expr in user.arguments]
    low = expr.element.bounds[0]
    return min((user.arguments[1].range[0] if user.op == "clamp" else low for user in users), default=low)


def rescale(expr: Expr, rule: Rescale, x: Expr, floor: int) -> Expr:
    """`x` is its input, lowered. Below `floor` results do not matter, because a clamp follows."""
    factors = [argument.ref for argument in expr.arguments[1:] if argument.ref]
    multiplier, shift = np.broadcast_arrays(*(ref.distinct.astype(np.int64) for ref in factors))
    shape = factors[0].shape
    low = expr.element.bounds[0]
    before = rule.input_zero_point
    after = rule.output_zero_point + low * rule.output_unsigned  # an unsigned result is the signed one, top bit flipped
    changes_sign = x.element is expr.element and rule.input_unsigned != rule.output_unsigned
    if changes_sign and after == before + low * rule.input_unsigned and (multiplier == 1 << shift).all():
        return x.apply("bitwise_xor", low)
    if x.element is not I48:
        x = x.to(I32, unsigned=rule.input_unsigned) - before
    # Double rounding sends negative ties down. If every negative result is clamped away, that needs no ops.
    negatives = x.range[0] < 0 and after > max(low, low if rule.output_unsigned else floor)
    scaled = (
        _by_shift(x, multiplier, shift, after)
        or _by_high_product(x, multiplier, shift, after, rule.double_round, negatives, shape)
        or _by_wide_product(x, multiplier, shift, after, rule.double_round, shape)
    ).saturate(expr.element)
    return scaled.apply("bitwise_xor", low) if rule.output_unsigned else scaled


def _by_shift(x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int) -> Expr | None:
    if x.element is not I32 or (multiplier != 1 << 30).any() or shift.min() != shift.max() or shift.max() > 31:
        return None
    left = 30 - int(shift.max())
    if (x.magnitude << max(left, 0)) + abs(after) + 1 >= 1 << 31:
        return None
    return ((x + 1) >> 1 if left < 0 else x << left) + after


def _by_high_product(
    x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int, double: bool, negatives: bool, shape: Shape
) -> Expr | None:
    """((x * multiplier + first rounding) >> 31) + second rounding + zero point, then the rest of the shift."""
    if x.element is not I32:
        return None
    vanishes = (x.magnitude * multiplier + (1 << 30)) >> shift - 1 == 0
    multiplier, shift = np.where(vanishes, 0, multiplier), np.where(vanishes, 32, shift)
    left, right = np.maximum(31 - shift, 0), np.maximum(shift - 31, 0)
    if left.max() and x.magnitude << int(left.max()) >= 1 << 31:
        return None
    rounds_first = double or not right.any()
    if not rounds_first and not right.all():
        return None
    reach = ((x.magnitude << left) * multiplier >> 31) + 2
    half = (1 << right) >> 1
    folded = after if (reach + half + (abs(after) << right)).max() < 1 << 31 else 0
    if (reach + half + abs(after)).max() >= 1 << 31:
        return None
    shifted = x << parameter(left, I32, shape) if left.any() else x
    operands = (shifted, parameter(multiplier, I32, shape), parameter(half + (folded << right), I32, shape))
    y = Expr("high_mul", I32, operands, value=rounds_first << 30)
    if double and negatives and right.any():
        y += x >> 31 if right.all() else (x >> 31) & parameter(-np.sign(right), I32, shape)
    if right.any():
        y >>= parameter(right, I32, shape)
    most = int((reach >> right).max()) + 1
    return replace(y, known=(folded - most, folded + most)) + (after - folded)


def _by_wide_product(
    x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int, double: bool, shape: Shape
) -> Expr:
    wide = x.to(I64)
    twice = double & (shift > 31)
    y = wide * parameter(multiplier, I32, shape).to(I64) + parameter((1 << shift - 1) + (twice << 30), I64, shape)
    if twice.any():
        y -= (wide >> 63) & parameter(twice << 31, I64, shape)
    return (y >> parameter(shift, I64, shape)) + after
