"""Complex numbers, which are pairs along an extra last axis."""

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .registry import lowers


@lowers("REAL", "IMAG", types=("complex64",))
def real_or_imaginary(node: Node, x: Operand) -> Tensor:
    return _part(x, int(node.operator == "IMAG"))


@lowers("COMPLEX_ABS", types=("complex64",))
def complex_abs(node: Node, x: Operand) -> Tensor:
    real, imaginary = _part(x, 0), _part(x, 1)
    return tosa.reciprocal(tosa.rsqrt(real * real + imaginary * imaginary))


def _part(x: Tensor, index: int) -> Tensor:
    return tosa.reshape(tosa.slice_axis(x, -1, index, 1), x.shape[:-1])
