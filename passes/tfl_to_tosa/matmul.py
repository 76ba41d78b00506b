"""Matrix products."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from . import hybrid
from .blocks import block_scales, blockwise_dot, specified_dot
from .node import Node
from .operands import Operand, require_kind
from .quantization import Rounding, rescale
from .registry import FLOAT, QUANTIZED, lowers
from .weighted import add_bias, float_dot, pointwise, require_rank, require_weights, weighted_sum

_SECOND_FACTORS = {"float32": ("float32", "int8"), "int8": ("int8",), "int16": ("int16", "int8")}


@lowers("FULLY_CONNECTED", types=(*FLOAT, *QUANTIZED))
def fully_connected(node: Node, x: Operand, weights: Operand, bias: Operand | None = None) -> Tensor:
    """tflite-micro rounds like a convolution. So does the reference's kernel for weights that are stored sparse."""
    require_rank(weights, 2, "weights")
    require_kind(node.option("weights_format", "DEFAULT") == "DEFAULT", "shuffled weights are not supported")
    units, depth = weights.shape
    scales = block_scales(node, weights)
    require_weights(x, weights, bias, units, in_blocks=scales is not None)
    keep = node.option("keep_num_dims", False)
    fits = x.shape[-1:] == (depth,) if keep else not x.size % depth
    require(fits, f"expected rows of {depth} inputs, as in the weights, found {list(x.shape)}")
    rows = Operand.of(tosa.reshape(x, (-1, depth)), x.format)
    if node.integers("quant_spec"):
        y = add_bias(specified_dot(node, rows, weights), bias)
    elif scales is not None:
        y = add_bias(blockwise_dot(rows, weights, scales), bias)
    elif x.is_float:
        y = float_dot(node, rows, weights, bias)
    else:
        rounding = Rounding.DOUBLE if node.is_micro or node.option("sparse_weights", False) else Rounding.REAL
        y = weighted_sum(node, pointwise, rows, weights, bias, rounding)
    with node.part("Reshape") if keep and x.rank != 2 else node.op.location:
        return tosa.reshape(y, (*x.shape[:-1], units) if keep else (rows.shape[0], units))


@lowers("BATCH_MATMUL", types=tuple(_SECOND_FACTORS))
def batch_matmul(node: Node, a: Operand, b: Operand) -> Tensor:
    require(min(a.rank, b.rank) >= 2, f"expected matrices, found {list(a.shape)} and {list(b.shape)}")
    allowed = _SECOND_FACTORS[a.dtype]
    require_kind(b.dtype in allowed, f"expected to multiply {a.dtype} by {' or '.join(allowed)}, found {b.dtype}")
    left, right = (_adjoint(x) if node.option(key, False) else x for x, key in ((a, "adj_x"), (b, "adj_y")))
    require(left.shape[-1] == right.shape[-2], f"cannot multiply {list(left.shape)} by {list(right.shape)}")
    if hybrid.is_hybrid(a, b):
        return _hybrid_product(left, right, b.format.scales, node.option("asymmetric_quantize_inputs", False))
    if a.is_float or (a.dtype, node.output.dtype) == ("int8", "int32"):  # the reference ignores zero points here
        return _product(left, right)
    if b.format.scales.size > 1:  # every kernel of LiteRT reads a scale of 0 from such a tensor
        shape = (*tosa.broadcast_shape(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        return tosa.broadcast_to(tosa.constant(node.output.zero_point, node.output.element), shape)
    ratio = a.scale * b.scale / node.output.scale
    finish = partial(rescale, ratio=ratio, rounding=Rounding.DOUBLE, output=node.output)
    return _product(left, tosa.cast(right, a.element), (a.zero_point, b.zero_point), finish)


def _adjoint(x: Tensor) -> Tensor:
    return tosa.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def _product(
    left: Tensor, right: Tensor, zero_points: Sequence[int] = (0, 0), finish: Callable[[Tensor], Tensor] = lambda y: y
) -> Tensor:
    """A MATMUL with broadcast batches. `finish` comes before the last RESHAPE, which takes no i48."""
    batches = tosa.broadcast_shape(left.shape[:-2], right.shape[:-2])
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    # One matrix may serve all along the last batch axes, as in grouped-query attention. Those are just more rows.
    shared = next((i for i, size in enumerate(reversed(right.shape[:-2])) if size != 1), len(batches))
    own = batches[: len(batches) - shared]
    count, more = math.prod(own), math.prod(batches[len(own) :])
    left = tosa.reshape(tosa.broadcast_to(left, (*batches, rows, depth)), (count, more * rows, depth))
    right = tosa.reshape(tosa.broadcast_to(right, (*own, *[1] * shared, depth, columns)), (count, depth, columns))
    return tosa.reshape(finish(tosa.matmul(left, right, zero_points)), (*batches, rows, columns))


def _hybrid_product(left: Tensor, right: Tensor, scales: np.ndarray, asymmetric: bool) -> Tensor:
    columns = right.shape[-1]
    require(scales.size in (1, columns), f"expected 1 or {columns} scales for the weights, found {scales.size}")
    rows = hybrid.quantize_rows(left, (-1,), asymmetric)
    return rows.without_zero_point(_product(tosa.cast(rows.codes, "i8"), right), right, -2) * (rows.scale * scales)
