"""The diagonals of matrices, which lie along the last two axes."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand, hold
from .registry import MOVABLE, lowers


@lowers("MATRIX_DIAG", types=MOVABLE)
def matrix_diag(node: Node, diagonal: Operand) -> Tensor:
    """The other elements are a stored 0, whatever the zero point."""
    node.require_one_type(diagonal)
    require(diagonal.rank, "expected an input of rank 1 or more, found a scalar")
    size = diagonal.shape[-1]
    return _with_diagonal(hold(np.zeros(()), diagonal.format), diagonal, size, size)


@lowers("MATRIX_SET_DIAG", types=MOVABLE)
def matrix_set_diag(node: Node, x: Operand, diagonal: Operand) -> Tensor:
    node.require_one_type(x, diagonal)
    fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], min(x.shape[-2:]))
    require(fits, f"expected matrices and their diagonals, found {list(x.shape)} and {list(diagonal.shape)}")
    return _with_diagonal(x, diagonal, *x.shape[-2:])


def _with_diagonal(others: Tensor, diagonal: Tensor, rows: int, columns: int) -> Tensor:
    *batch, length = diagonal.shape
    by_column = tosa.pad(diagonal, [*[(0, 0)] * len(batch), (0, columns - length)])
    is_diagonal = tosa.equal(tosa.reshape(tosa.arange(rows), (rows, 1)), tosa.arange(columns))
    return tosa.select(is_diagonal, tosa.reshape(by_column, (*batch, 1, columns)), others)
