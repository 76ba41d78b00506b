"""Arithmetic on two tensors, with broadcasting."""

import operator

from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .quantization import Rounding, centre, rescale
from .registry import NUMBERS, QUANTIZED, lowers


def require_one_type(node: Node, *operands: Operand) -> None:
    dtypes = list(dict.fromkeys([*(x.dtype for x in operands), node.output.dtype]))
    require(len(dtypes) == 1, f"expected operands and a result of one type, found {' and '.join(dtypes)}")


@lowers("ADD", "SUB", types=NUMBERS)
def add(node: Node, a: Operand, b: Operand) -> Tensor:
    """Quantized operands are shifted left for headroom, and brought to twice the larger of their scales."""
    require_one_type(node, a, b)
    combine = operator.add if node.operator == "ADD" else operator.sub
    if a.dtype not in QUANTIZED:
        return combine(a, b)
    headroom, common = 15 if a.dtype == "int16" else 20, 2 * max(a.scale, b.scale)
    terms = [rescale(centre(x) << headroom, x.scale / common, Rounding.DOUBLE) for x in (a, b)]
    return rescale(combine(*terms), common / (2**headroom * node.output.scale), Rounding.DOUBLE, node.output)


@lowers("MUL", types=NUMBERS)
def mul(node: Node, a: Operand, b: Operand) -> Tensor:
    if a.dtype not in QUANTIZED:
        return a * b
    return rescale(centre(a) * centre(b), a.scale * b.scale / node.output.scale, Rounding.DOUBLE, node.output)
