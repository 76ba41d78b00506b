"""Normalization over the last axis."""

import operator

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .fixed_point import inverse_square_root, scale_by
from .node import Node
from .operands import Operand
from .quantization import centre, saturate
from .registry import BYTES, FLOAT, lowers
from .weighted import require_rank
from .windows import sliding


@lowers("L2_NORMALIZATION", types=(*FLOAT, *BYTES))
def l2_normalization(node: Node, x: Operand) -> Tensor:
    """A float norm is at least 1e-6. A quantized result counts 128ths: uint8 scales the values, and int8 the factor."""
    node.require_one_type(x)
    if x.is_float:
        return x * tosa.minimum(tosa.rsqrt(tosa.reduce("sum", x * x, [-1])), 1e6)
    centred = centre(x)
    multiplier, shift = inverse_square_root(tosa.reduce("sum", centred * centred, [-1]))
    early = 7 if x.dtype == "uint8" else 0
    return saturate(scale_by(centred << early, multiplier, shift + (early - 7)), node.output)


@lowers("LOCAL_RESPONSE_NORMALIZATION", types=FLOAT)
def local_response_normalization(node: Node, x: Operand) -> Tensor:
    """The window runs from c - radius to c + radius, as documented. The reference kernel leaves out the last cell."""
    require_rank(x, 4, "an input")
    radius = min(node.option("radius", 0), x.shape[3])
    require(radius >= 0, f"expected a radius of 0 or more, found {radius}")
    squares = sliding(operator.add, x * x, 3, Window(2 * radius + 1, before=radius, after=radius))
    return x * tosa.pow_(squares * node.option("alpha", 0.0) + node.option("bias", 0.0), -node.option("beta", 0.0))
