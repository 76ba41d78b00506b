"""TensorFlow's lists of tensors, in which Keras loops collect their steps. LiteRT runs these only with TensorFlow.

A list is held as its items, stacked. A reserved one does not know their shape until one is set, and is [length, 0].
"""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .indexing import as_index, take
from .node import Node
from .operands import Operand, hold
from .registry import INTEGERS, MOVABLE, lowers
from .scattering import put_rows
from .shapes import sizes_of

_LIST = ("variant",)


def is_reserved(x: Operand) -> bool:
    return x.dtype in _LIST and x.shape[1:] == (0,)


def _length(items: Operand) -> int:
    require(items.rank, "expected a list, found a scalar")
    return items.shape[0]


def _items(node: Node, items: Operand, item_shape: Operand) -> Tensor:
    """An item that was never set is zeros."""
    length = _length(items)
    if not is_reserved(items):
        return items
    shape = node.output.held_shape((length, *sizes_of(item_shape)))
    return tosa.broadcast_to(hold(np.zeros(()), node.output), shape)


@lowers("CUSTOM:FlexTensorListReserve", types=INTEGERS, main=1)
def reserve(node: Node, item_shape: Operand, length: Operand) -> Tensor:
    count = length.integer("the list's length")
    require(count >= 0, f"expected a length of 0 or more, found {count}")
    return tosa.constant(np.empty((count, 0)), "f32")


@lowers("CUSTOM:FlexTensorListFromTensor", types=MOVABLE, takes_pairs=True)
def from_tensor(node: Node, x: Operand, item_shape: Operand) -> Tensor:
    require(x.rank, "expected an input of rank 1 or more, found a scalar")
    return x


@lowers("CUSTOM:FlexTensorListLength", types=_LIST)
def length_of(node: Node, items: Operand) -> Tensor:
    return tosa.constant(_length(items), "i32")


@lowers("CUSTOM:FlexTensorListGetItem", "CUSTOM:FlexTensorListGather", types=_LIST)
def get_items(node: Node, items: Operand, indices: Operand, item_shape: Operand) -> Tensor:
    return take(_items(node, items, item_shape), 0, as_index(indices))


@lowers("CUSTOM:FlexTensorListSetItem", types=_LIST)
def set_item(node: Node, items: Operand, index: Operand, item: Operand) -> Tensor:
    """An index outside the list fails the run."""
    shape = (_length(items), *item.shape)
    whole = tosa.broadcast_to(hold(np.zeros(()), item.format), shape) if is_reserved(items) else items
    require(whole.shape == shape, f"expected an item of shape {list(whole.shape[1:])}, found {list(item.shape)}")
    rows = tosa.reshape(whole, (shape[0], item.size))
    return tosa.reshape(put_rows(rows, tosa.reshape(as_index(index), (1,)), item), shape)


@lowers("CUSTOM:FlexTensorListStack", types=_LIST)
def stack(node: Node, items: Operand, item_shape: Operand) -> Tensor:
    return _items(node, items, item_shape)
