"""TOSA's RESCALE in the cheapest integer steps that are exact for the values that can occur."""

from typing import Any

import numpy as np

from .expressions import Expr, parameter, type_range

Shape = tuple[int, ...]


def rescale(x: Expr, attributes: dict[str, Any], element: str, shape: Shape, floor: int | None) -> Expr:
    """`floor` is a bound below which results do not matter, because a clamp follows."""
    multiplier, shift = np.broadcast_arrays(attributes["multiplier"], attributes["shift"])
    before, after = attributes.get("input_zero_point", 0), attributes.get("output_zero_point", 0)
    from_unsigned, to_unsigned = attributes.get("input_unsigned", False), attributes.get("output_unsigned", False)
    low = type_range(element)[0]
    if to_unsigned:  # an unsigned result is the signed one, with its top bit flipped
        after += low
    only_the_sign = x.element == element and from_unsigned != to_unsigned and after == before + low * from_unsigned
    if only_the_sign and (multiplier == 1 << shift).all():
        return x.apply("bitwise_xor", low)
    if x.element != "i48":
        x = x.to("i32", unsigned=from_unsigned) - before
    # Double rounding sends negative ties down. If every negative result is clamped away, that needs no steps.
    double = attributes.get("double_round", False)
    negatives = x.range[0] < 0 and after > max(low, low if floor is None or to_unsigned else floor)
    scaled = (
        _by_shift(x, multiplier, shift, after)
        or _by_high_product(x, multiplier, shift, after, double, negatives, shape)
        or _by_wide_product(x, multiplier, shift, after, double, shape)
    ).saturate(element)
    return scaled.apply("bitwise_xor", low) if to_unsigned else scaled


def _by_shift(x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int) -> Expr | None:
    if x.element != "i32" or (multiplier != 1 << 30).any() or shift.min() != shift.max() or shift.max() > 31:
        return None
    left = 30 - int(shift.max())
    if (x.magnitude << max(left, 0)) + abs(after) + 1 >= 1 << 31:
        return None
    return ((x + 1) >> 1 if left < 0 else x << left) + after


def _by_high_product(
    x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int, double: bool, negatives: bool, shape: Shape
) -> Expr | None:
    """((x * multiplier + first rounding) >> 31) + second rounding + zero point, then the rest of the shift."""
    if x.element != "i32":
        return None
    vanishes = (x.magnitude * multiplier + (1 << 30)) >> shift - 1 == 0
    multiplier, shift = np.where(vanishes, 0, multiplier), np.where(vanishes, 32, shift)
    left, right = np.maximum(31 - shift, 0), np.maximum(shift - 31, 0)
    if left.max() and x.magnitude << int(left.max()) >= 1 << 31:
        return None
    rounds_first = double or not right.any()
    if not rounds_first and not right.all():
        return None
    reach, half = ((x.magnitude << left) * multiplier >> 31) + 2, (1 << right) >> 1
    folded = after if (reach + half + (abs(after) << right)).max() < 1 << 31 else 0
    if (reach + half + abs(after)).max() >= 1 << 31:
        return None
    shifted = x << parameter(left, "i32", shape) if left.any() else x
    operands = (shifted, parameter(multiplier, "i32", shape), parameter(half + (folded << right), "i32", shape))
    y = Expr("high_mul", "i32", operands, value=rounds_first << 30)
    if double and negatives and right.any():
        y += x >> 31 if right.all() else (x >> 31) & parameter(-np.sign(right), "i32", shape)
    if right.any():
        y >>= parameter(right, "i32", shape)
    most = int((reach >> right).max()) + 1
    return Expr(y.op, y.element, y.arguments, y.value, (folded - most, folded + most)) + (after - folded)


def _by_wide_product(
    x: Expr, multiplier: np.ndarray, shift: np.ndarray, after: int, double: bool, shape: Shape
) -> Expr:
    wide, twice = x.to("i64"), double & (shift > 31)
    y = wide * parameter(multiplier, "i32", shape).to("i64") + parameter((1 << shift - 1) + (twice << 30), "i64", shape)
    if twice.any():
        y -= (wide >> 63) & parameter(twice << 31, "i64", shape)
    return (y >> parameter(shift, "i64", shape)) + after
