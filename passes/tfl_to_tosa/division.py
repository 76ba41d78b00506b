"""Quotients and remainders. TOSA divides only integers; for floats it has a reciprocal."""

import math

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor, idioms

from .arithmetic import LARGEST, has_scale
from .fixed_point import high_mul, reciprocal_of_one_plus
from .node import Node
from .operands import Format, Operand, store, stored
from .quantization import centre, fixed_point, saturate
from .registry import FLOAT, INTEGERS, QUANTIZED, lowers

_DIGITS = 4  # of 11 or 12 bits each, so a float remainder is exact while the quotient is below 2^44


@lowers("DIV", types=(*FLOAT, *QUANTIZED, "int32"))
def div(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    if has_scale(a):
        return _divide_quantized(a, b, node.output)
    if not a.is_float:
        return store(stored(a) / stored(b), node.output)
    rank = max(a.rank, b.rank)
    return tosa.clamp(idioms.quotient(tosa.with_rank(a, rank), tosa.with_rank(b, rank)), -LARGEST, LARGEST)


def _divide_quantized(a: Operand, b: Operand, output: Format) -> Tensor:
    """Both operands are shifted left as far as they go, and the divisor is inverted in fixed point."""
    divisor = centre(b)
    sign = tosa.abs_(divisor) / divisor  # which also fails the run on a zero
    dividend, divisor = centre(a) * sign, divisor * sign
    zeros, headroom = tosa.clz(divisor), tosa.clz(dividend ^ dividend >> 31) - 1
    quotient = high_mul(dividend << headroom, reciprocal_of_one_plus((divisor << zeros) & 2**31 - 1))
    multiplier, shift = map(int, fixed_point(a.scale / (b.scale * output.scale)))
    scaled, places = high_mul(quotient, multiplier), headroom - zeros + shift
    steps = tosa.shift_right(scaled + (scaled >> 31), tosa.clamp(places, 1, 31), rounding=True)
    return saturate(tosa.select(places > 31, 0, steps) + output.zero_point, output)


@lowers("FLOOR_DIV", types=(*FLOAT, "int8", "int16", "int32"))
def floor_div(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    quotient, remainder = _floor_divide(stored(a), stored(b))
    if a.is_float:
        finite, ratio = tosa.abs_(remainder) < math.inf, a / b
        with node.part("Floor"):
            return tosa.select(finite, quotient, tosa.floor(ratio))
    return store(quotient, node.output)


@lowers("FLOOR_MOD", types=(*FLOAT, "int8", "int16", *INTEGERS))
def floor_mod(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    return store(_floor_divide(stored(a), stored(b))[1], node.output)


def _floor_divide(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The quotient rounded down, and the remainder, which has the divisor's sign."""
    if a.is_float:
        quotient, remainder = _long_division(a, b)
    else:
        quotient = a / b
        remainder = a - quotient * b
    over = tosa.select(b < 0, remainder > 0, remainder < 0)
    return tosa.select(over, quotient - 1, quotient), tosa.select(over, remainder + b, remainder)


def _long_division(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """A whole q near a / b, and exactly a - q * b. A digit times half of b has 24 bits, so no product rounds."""
    inverse, high = tosa.reciprocal(b), _upper_half(b)
    low, quotient, remainder = b - high, tosa.constant(0, "f32"), a
    for _ in range(_DIGITS):
        digit = _upper_half(tosa.floor(remainder * inverse + 0.5))
        quotient += digit
        remainder = tosa.select(tosa.equal(digit, 0), remainder, remainder - digit * high - digit * low)
    return quotient, remainder


def _upper_half(x: Tensor) -> Tensor:
    """x rounded to 12 bits, by adding a number that is 2^12 times as large and taking it away again."""
    large = x * 4096
    return (large + x) - large
