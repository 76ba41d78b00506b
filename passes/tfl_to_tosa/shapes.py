"""Operators that change or report a tensor's shape and leave its elements in order."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .registry import ANY, lowers


@lowers("RESHAPE", types=(*ANY, "float16", "complex64"))
def reshape(node: Node, x: Operand, shape: Operand | None = None) -> Tensor:
    """A vector of int32 as the second input wins over the options, where old files write a scalar as [0]."""
    if shape is not None and shape.rank == 1 and shape.dtype == "int32":
        sizes = shape.integers("the new shape")
    else:
        sizes = node.option("new_shape", np.empty(0, np.int32)).tolist()
        sizes = [] if sizes == [0] else sizes
    return tosa.reshape(x, sizes + [2] * (x.dtype == "complex64"))


@lowers("SQUEEZE", types=ANY)
def squeeze(node: Node, x: Operand) -> Tensor:
    axes = {tosa.normalize_axis(axis, x.rank) for axis in node.option("squeeze_dims", np.empty(0, np.int32))}
    require(all(x.shape[axis] == 1 for axis in axes), f"cannot squeeze the axes {sorted(axes)} of {list(x.shape)}")
    return tosa.reshape(x, [size for axis, size in enumerate(x.shape) if size != 1 or (axes and axis not in axes)])
