"""Sums, products and extremes of tensors, with broadcasting."""

import functools
import operator

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.signature import Quantization
from tosajit.dialects.tosa import Tensor

from . import complex_numbers
from .common_scale import on_common_scale, sum_on_common_scale
from .fixed_point import divide_by_power_of_two
from .halves import LARGEST_FLOAT16
from .node import Node
from .operands import Format, Operand, narrowed, store, stored
from .quantization import Rounding, centre, rescale, saturate
from .registry import BYTES, COMPLEX, FLOAT, NUMBERS, lowers
from .tables import power_of_two

LARGEST = float(np.finfo(np.float32).max)


def has_scale(x: Operand) -> bool:
    """Whether arithmetic is on the real values. An int16 without a scale is a plain integer."""
    return x.dtype in BYTES or (x.dtype == "int16" and x.format.is_quantized)


def _plain(node: Node, y: Tensor, *operands: Operand) -> Tensor:
    """LiteRT clamps a float result to the finite range. That matters for masks of infinities, and is skipped else."""
    if node.stated[0].dtype == "float16" and node.operator != "SUB":  # whose range is easily left
        return tosa.clamp(y, -LARGEST_FLOAT16, LARGEST_FLOAT16)
    if y.is_float and any(x.data is not None and np.isinf(x.data).any() for x in operands):
        return tosa.clamp(y, -LARGEST, LARGEST)
    return store(y, node.output)


@lowers("ADD", "SUB", types=NUMBERS)
def add(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    combine = operator.add if node.operator == "ADD" else operator.sub
    if not has_scale(a):
        return _plain(node, combine(stored(a), stored(b)), a, b)
    if shifts := _shifts_to_output(node, a, b):
        return saturate(combine(*map(divide_by_power_of_two, (centre(a), centre(b)), shifts)), node.output)
    a, b = _without_needless_scale(a, b, node.output), _without_needless_scale(b, a, node.output)
    return sum_on_common_scale(combine, a, b, node.output)


def _without_needless_scale(x: Operand, other: Operand, output: Format) -> Operand:
    """A scale so large that the reference aborts would leave the other operand no bits. Any value but 0 saturates the
    result, and it still does with a far smaller scale."""
    if x.scale < 2**19 * output.scale:
        return x
    scale = min(x.scale, 2 * (other.scale + output.scale) * (x.format.bounds[1] + 1))
    return Operand.of(x, Format(x.dtype, Quantization((scale,), (x.zero_point,))))


def _shifts_to_output(node: Node, a: Operand, b: Operand) -> list[int] | None:
    """With `pot_scale_int16` and scales that are powers of two, each operand is only shifted right.
    tflite-micro ignores the option."""
    if a.dtype != "int16" or node.is_micro or not node.option("pot_scale_int16", False):
        return None
    exponents = [e for x in (node.output, a.format, b.format) if (e := power_of_two(x.scale)) is not None]
    shifts = [min(exponents[0] - exponent, 31) for exponent in exponents[1:]]
    return shifts if len(exponents) == 3 and min(shifts) == 0 else None


@lowers("ADD_N", types=(*FLOAT, "int32"))
def add_n(node: Node, *terms: Operand) -> Tensor:
    node.require_one_type(*terms)
    shapes = list(dict.fromkeys(x.shape for x in terms))
    require(len(shapes) == 1, f"expected operands of one shape, found {' and '.join(str(list(s)) for s in shapes)}")
    return functools.reduce(operator.add, terms)


@lowers("MUL", types=(*NUMBERS, *COMPLEX, "uint32"), takes_pairs=True)
def mul(node: Node, a: Operand, b: Operand) -> Tensor:
    if a.dtype == b.dtype == "int16" and node.output.dtype in BYTES:  # Q0.15 to Q0.7, whatever the scales say
        product = divide_by_power_of_two(tosa.mul(stored(a), stored(b), 15), 8)
        return saturate(product + node.output.zero_point, node.output)
    node.require_one_type(a, b)
    if a.format.is_complex:
        return complex_numbers.product(a, b)
    if not has_scale(a):
        return _plain(node, a * b, a, b)
    return rescale(centre(a) * centre(b), a.scale * b.scale / node.output.scale, Rounding.DOUBLE, node.output)


@lowers("SQUARED_DIFFERENCE", types=(*FLOAT, "int8", "int32"))
def squared_difference(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    if not has_scale(a):
        return (difference := a - b) * difference
    first, second, step = on_common_scale(a, b, 7)
    difference = first - second
    return rescale(difference * difference, step * step / node.output.scale, Rounding.DOUBLE, node.output)


@lowers("MAXIMUM", "MINIMUM", types=NUMBERS)
def extreme(node: Node, a: Operand, b: Operand) -> Tensor:
    """Of the stored values: nothing is rescaled. If either float is NaN, the result is the second."""
    node.require_one_type(a, b)
    if a.is_float:
        return tosa.select(a > b if node.operator == "MAXIMUM" else a < b, a, b)
    choose = tosa.maximum if node.operator == "MAXIMUM" else tosa.minimum
    operands = [tosa.cast(x, "i32") if x.element in ("i8", "i16") else x for x in narrowed(a, b)]
    return tosa.cast(choose(*operands), a.element)
