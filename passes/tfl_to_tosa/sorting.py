"""The largest elements of each row."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor
from tosajit.dialects.tosa.idioms import pick, top_k

from .node import Node
from .operands import Operand
from .registry import NUMBERS, lowers


@lowers("TOPK_V2", types=NUMBERS)
def topk_v2(node: Node, x: Operand, k: Operand) -> list[Tensor]:
    require(x.rank, "expected an input of rank 1 or more, found a scalar")
    require(k.size == 1 and not k.is_float, f"expected one integer for k, found {k.dtype}{list(k.shape)}")
    require(k.data is not None, "a size that depends on data: k is only known at run time")
    count, length = int(np.asarray(k.data).item()), x.shape[-1]
    require(0 <= count <= length, f"expected k from 0 to {length}, found {count}")
    dtypes = [format.dtype for format in node.outputs[1:]]
    require(dtypes in (["int32"], ["int16"]), f"expected indices of type int32 or int16, found {dtypes}")
    rows = tosa.reshape(x, (math.prod(x.shape[:-1]), length))
    order, shape = top_indices(rows, count), (*x.shape[:-1], count)
    return [tosa.reshape(pick(rows, order), shape), tosa.reshape(tosa.cast(order, node.outputs[1].element), shape)]


def top_indices(rows: Tensor, count: int) -> Tensor:
    """Where the `count` largest of each row are, largest first."""
    if not count or not rows.size:
        return tosa.constant(np.empty((rows.shape[0], count)), "i32")
    return top_k(rows if rows.element in ("f32", "i64") else tosa.cast(rows, "i32"), count)
