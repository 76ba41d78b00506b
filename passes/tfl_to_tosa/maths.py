"""Functions from C's mathematics library."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from .arithmetic import has_scale
from .fixed_point import high_mul, inverse_square_root
from .node import Node
from .operands import Operand, store, stored
from .quantization import Rounding, centre, fixed_point, multiply, rescale
from .registry import FLOAT, INTEGERS, lowers
from .tables import from_steps, libm, precompute, reals, tabulate

SIGNED = ("int8", "int16")
_DIRECT = {"CEIL": tosa.ceil, "FLOOR": tosa.floor, "SIN": tosa.sin, "COS": tosa.cos}


@lowers(*_DIRECT, types=FLOAT)
def direct(node: Node, x: Operand) -> Tensor:
    return _DIRECT[node.operator](x)


@lowers("ROUND", types=FLOAT)
def round_to_even(node: Node, x: Operand) -> Tensor:
    below = tosa.floor(x)
    return tosa.select(tosa.select(_is_odd(below), x - below >= 0.5, x - below > 0.5), below + 1, below)


@lowers("ABS", types=(*FLOAT, *SIGNED, "int32"))
def abs_(node: Node, x: Operand) -> Tensor:
    node.require_one_type(x)
    if not has_scale(x):
        return store(tosa.abs_(stored(x)), node.output)
    return rescale(tosa.abs_(centre(x)), x.scale / node.output.scale, Rounding.DOUBLE, node.output)


@lowers("NEG", types=(*FLOAT, *SIGNED, *INTEGERS))
def neg(node: Node, x: Operand) -> Tensor:
    """Of the stored value, whatever the quantization."""
    node.require_one_type(x)
    return store(-stored(x), node.output)


@lowers("SIGN", types=(*FLOAT, "int32"))
def sign(node: Node, x: Operand) -> Tensor:
    return tosa.select(x > 0, 1, tosa.select(x < 0, -1, x))


@lowers("SQUARE", types=FLOAT)
def square(node: Node, x: Operand) -> Tensor:
    return x * x


@lowers("EXP", types=(*FLOAT, *SIGNED))
def exp(node: Node, x: Operand) -> Tensor:
    return tosa.exp(x) if x.is_float else tabulate(libm("expf"), x, node.output)


@lowers("LOG", types=(*FLOAT, *SIGNED))
def log(node: Node, x: Operand) -> Tensor:
    if x.is_float:
        return tosa.log(x)
    node.require_one_type(x)
    lowest = reals(node.output)[0]
    return tabulate(lambda v: np.where(v > 0, libm("logf")(v), lowest), x, node.output)


@lowers("SQRT", types=(*FLOAT, *SIGNED))
def sqrt(node: Node, x: Operand) -> Tensor:
    """A quantized root is truncated, not rounded."""
    node.require_one_type(x)
    if x.is_float:
        return idioms.square_root(x)
    with np.errstate(over="ignore"):
        steps = np.sqrt(reals(x.format).clip(0)) / np.float32(node.output.scale)
    return from_steps(x, np.trunc(steps), node.output)


@lowers("RSQRT", types=(*FLOAT, *SIGNED))
def rsqrt(node: Node, x: Operand) -> Tensor:
    node.require_one_type(x)
    if x.is_float:
        return tosa.rsqrt(x)
    output = node.output
    if x.dtype == "int16":
        return tabulate(lambda v: np.where(v > 0, 1 / np.sqrt(v), reals(output)[-1]), x, output)

    def in_fixed_point(x: Operand) -> Tensor:
        value = centre(x)
        root, places = inverse_square_root(value)
        q20 = high_mul(root, tosa.shift_right(1 << 20, places))
        multiplier, shift = fixed_point(1 / (math.sqrt(x.scale) * output.scale) / 2**20)
        return tosa.select(value > 0, multiply(q20, multiplier, shift, Rounding.DOUBLE, output), output.bounds[1])

    return precompute(in_fixed_point, x)


@lowers("POW", types=(*FLOAT, "int32"))
def power(node: Node, x: Operand, exponent: Operand) -> Tensor:
    node.require_one_type(x, exponent)
    shape = tosa.broadcast_shape(x.shape, exponent.shape)
    values = np.unique(exponent.data).tolist() if exponent.data is not None else []
    require(x.is_float or min(values, default=0) >= 0, f"expected no negative exponent for int32, found {values[:1]}")
    match values:
        case [0.5]:
            return tosa.broadcast_to(idioms.square_root(x), shape)
        case [n] if n in range(-16, 17):
            y = _multiply_out(x, abs(int(n)))
            return tosa.broadcast_to(tosa.reciprocal(y) if n < 0 else y, shape)
    return _real_power(x, exponent) if x.is_float else _integer_power(x, exponent)


def _multiply_out(x: Tensor, n: int) -> Tensor:
    if n < 2:
        return x if n else tosa.constant(1, x.element)
    half = _multiply_out(x, n // 2)
    return half * half * x if n % 2 else half * half


def _integer_power(x: Tensor, exponent: Tensor) -> Tensor:
    """By squaring, once for each bit of the exponent."""
    y = tosa.constant(1, "i32") / tosa.cast(exponent >= 0, "i32")  # a negative exponent fails the run
    for bit in range(31):
        y, x = tosa.select((exponent & 1 << bit) > 0, y * x, y), x * x
    return y


def _real_power(x: Tensor, y: Tensor) -> Tensor:
    """TOSA's POW takes only a finite positive base and a finite exponent. The rest follows C's rules."""
    base, one = tosa.abs_(x), tosa.constant(1, "f32")
    regular = (base > 0) & (base < math.inf) & (tosa.abs_(y) < math.inf)
    growth = (base - 1) * y
    level = tosa.select(tosa.equal(y, 0) | tosa.equal(base, 1), one, math.nan)
    limit = tosa.select(growth > 0, math.inf, tosa.select(growth < 0, 0, level))
    size = tosa.select(regular, tosa.pow_(tosa.select(regular, base, 1), tosa.select(regular, y, 1)), limit)
    signed = tosa.select(_has_sign_bit(x) & _is_odd(y), -size, size)
    return tosa.select((x < 0) & (base < math.inf) & ~tosa.equal(tosa.floor(y), y), math.nan, signed)


@lowers("ATAN2", types=FLOAT)
def atan2(node: Node, y: Operand, x: Operand) -> Tensor:
    """A polynomial for the first eighth of the circle, reflected into the other seven."""
    node.require_one_type(y, x)
    rise, run = tosa.abs_(y), tosa.abs_(x)
    ratio = tosa.minimum(rise, run) / tosa.maximum(rise, run)
    slope = tosa.select(tosa.equal(rise, run), tosa.cast(run > 0, "f32"), ratio)
    fit = np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(np.sqrt(s)) / np.sqrt(s), 8, domain=[0, 1])
    squared, series = slope * slope, tosa.constant(0, "f32")
    for coefficient in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]:
        series = series * squared + coefficient
    angle = series * slope
    angle = tosa.select(rise > run, math.pi / 2 - angle, angle)
    angle = tosa.select(_has_sign_bit(x), math.pi - angle, angle)
    return tosa.select(_has_sign_bit(y), -angle, angle)


def _is_odd(x: Tensor) -> Tensor:
    return tosa.equal(x - 2 * tosa.floor(x * 0.5), 1)


def _has_sign_bit(x: Tensor) -> Tensor:
    """True for -0 too, whose reciprocal is negative."""
    return x + tosa.reciprocal(x) < 0
