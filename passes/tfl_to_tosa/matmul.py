"""Matrix products."""

import math

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window

from .convolution import require_rank, weighted_sum
from .node import Node
from .operands import Operand
from .quantization import Rounding, rescale
from .registry import FLOAT, QUANTIZED, lowers


@lowers("FULLY_CONNECTED", types=(*FLOAT, *QUANTIZED))
def fully_connected(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """TOSA has no such op, so this is a 1x1 convolution with a pixel for each row."""
    require_rank(weights, 2, "weights")
    require(node.option("weights_format", "DEFAULT") == "DEFAULT", "shuffled weights are not supported")
    units, depth = weights.shape
    rows = Operand.of(tosa.reshape(x, (-1, 1, 1, depth)), x.format)
    weights = Operand.of(tosa.reshape(weights, (units, 1, 1, depth)), weights.format)
    y = weighted_sum(node, "conv2d", rows, weights, bias, [Window(1)] * 2, Rounding.REAL)
    return tosa.reshape(y, (*x.shape[:-1], units) if node.option("keep_num_dims", False) else (-1, units))


@lowers("BATCH_MATMUL", types=(*FLOAT, "int8", "int16"))
def batch_matmul(node: Node, a: Operand, b: Operand) -> Tensor:
    require(min(a.rank, b.rank) >= 2, f"expected matrices, found {list(a.shape)} and {list(b.shape)}")
    batches = tosa.broadcast_shape(a.shape[:-2], b.shape[:-2])
    left, right = (_adjoint(x) if node.option(key, False) else x for x, key in ((a, "adj_x"), (b, "adj_y")))
    shape = (*batches, left.shape[-2], right.shape[-1])
    if math.prod(right.shape[:-2]) == 1:  # one matrix serves every batch, so the batches are just more rows
        left, right = tosa.reshape(left, (1, -1, left.shape[-1])), tosa.reshape(right, (1, *right.shape[-2:]))
    else:
        left, right = (
            tosa.reshape(tosa.broadcast_to(x, batches + x.shape[-2:]), (-1, *x.shape[-2:])) for x in (left, right)
        )
    total = tosa.matmul(left, right, (a.zero_point, b.zero_point))
    if not a.is_float:
        total = rescale(total, a.scale * b.scale / node.output.scale, Rounding.DOUBLE, node.output)
    return tosa.reshape(total, shape)


def _adjoint(x: Tensor) -> Tensor:
    return tosa.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))
