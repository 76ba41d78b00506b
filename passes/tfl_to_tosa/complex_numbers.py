"""Complex numbers, which are pairs along an extra last axis."""

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand, paired, part_of
from .registry import COMPLEX, lowers


@lowers("REAL", "IMAG", types=COMPLEX, takes_pairs=True)
def real_or_imaginary(node: Node, x: Operand) -> Tensor:
    return part_of(x, int(node.operator == "IMAG"))


@lowers("COMPLEX_ABS", types=COMPLEX, takes_pairs=True)
def complex_abs(node: Node, x: Operand) -> Tensor:
    """Very large and very small numbers are first scaled by a power of two, so that their squares fit."""
    real, imaginary = tosa.abs_(part_of(x, 0)), tosa.abs_(part_of(x, 1))
    larger = tosa.maximum(real, imaginary)
    gain = tosa.select(larger > 2.0**50, 2.0**-80, tosa.select(larger < 2.0**-50, 2.0**100, tosa.constant(1, "f32")))
    a, b = real * gain, imaginary * gain
    return tosa.reciprocal(tosa.rsqrt(a * a + b * b)) / gain


def product(x: Operand, y: Operand) -> Tensor:
    a, b = part_of(x, 0), part_of(x, 1)
    c, d = part_of(y, 0), part_of(y, 1)
    return paired(a * c - b * d, a * d + b * c)
