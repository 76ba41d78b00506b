"""Operators that put the elements in another order, or repeat them."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .indexing import as_index, take, within
from .node import Node
from .operands import Operand
from .registry import MOVABLE, lowers


@lowers("TRANSPOSE", types=(*MOVABLE, "int4"))
def transpose(node: Node, x: Operand, order: Operand) -> Tensor:
    return tosa.transpose(x, [tosa.normalize_axis(axis, x.rank) for axis in order.integers("the permutation")])


@lowers("TILE", types=MOVABLE)
def tile(node: Node, x: Operand, multiples: Operand) -> Tensor:
    return tosa.tile(x, multiples.integers("the list of multiples"))


@lowers("REVERSE_V2", types=MOVABLE)
def reverse(node: Node, x: Operand, axes: Operand) -> Tensor:
    y: Tensor = x
    for axis in sorted({tosa.normalize_axis(axis, x.rank) for axis in axes.integers("the list of axes")}):
        y = tosa.reverse(y, axis)
    return y


@lowers("REVERSE_SEQUENCE", types=MOVABLE)
def reverse_sequence(node: Node, x: Operand, lengths: Operand) -> Tensor:
    batch, time = (tosa.normalize_axis(node.option(name, 0), x.rank) for name in ("batch_dim", "seq_dim"))
    require(batch != time, f"expected different axes for the batch and the sequence, found {batch} for both")
    require(lengths.shape == (x.shape[batch],), f"expected {x.shape[batch]} lengths, found {list(lengths.shape)}")
    length, steps = tosa.reshape(as_index(lengths), (lengths.size, 1)), tosa.arange(x.shape[time])
    sources = tosa.select(steps < length, length - 1 - steps, steps)
    order = [batch, time, *(axis for axis in range(x.rank) if axis not in (batch, time))]
    y = take(tosa.transpose(x, order), 1, tosa.select(within(length, x.shape[time] + 1), sources, -1), batch_dims=1)
    return tosa.transpose(y, np.argsort(order).tolist())


def _block_size(node: Node, x: Tensor) -> int:
    require(x.rank == 4, f"expected an input of rank 4, found {list(x.shape)}")
    block = node.option("block_size", 0)
    require(block > 0, f"expected a positive block size, found {block}")
    return block


@lowers("SPACE_TO_DEPTH", types=MOVABLE)
def space_to_depth(node: Node, x: Operand) -> Tensor:
    block = _block_size(node, x)
    n, h, w, c = x.shape
    require(h % block == w % block == 0, f"expected a height and width that {block} divides, found {h} and {w}")
    blocks = tosa.reshape(x, (n * h // block, block, w // block, block * c))
    return tosa.reshape(tosa.transpose(blocks, (0, 2, 1, 3)), (n, h // block, w // block, block * block * c))


@lowers("DEPTH_TO_SPACE", types=MOVABLE)
def depth_to_space(node: Node, x: Operand) -> Tensor:
    block = _block_size(node, x)
    n, h, w, c = x.shape
    require(c % block**2 == 0, f"expected a number of channels that {block**2} divides, found {c}")
    blocks = tosa.reshape(x, (n * h, w, block, c // block))
    return tosa.reshape(tosa.transpose(blocks, (0, 2, 1, 3)), (n, h * block, w * block, c // block**2))


def _block_shape(x: Tensor, block_shape: Operand) -> list[int]:
    blocks = block_shape.integers("the block shape")
    sound = len(blocks) < x.rank and min(blocks, default=0) > 0
    require(sound, f"expected from 1 to {x.rank - 1} positive block sizes, found {blocks}")
    return blocks


def _blocks_first(count: int) -> list[int]:
    """The permutation from [batch, rows, row in block, columns, column in block, rest] to
    [row in block, column in block, batch, rows, columns, rest], for `count` spatial axes."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]


@lowers("SPACE_TO_BATCH_ND", types=MOVABLE)
def space_to_batch(node: Node, x: Operand, block_shape: Operand, paddings: Operand) -> Tensor:
    """tflite-micro pads with a stored 0, not with the zero point."""
    blocks = _block_shape(x, block_shape)
    rest = x.shape[1 + len(blocks) :]
    filler = 0 if node.is_micro and x.dtype == "int8" else x.zero_point
    padded = tosa.pad(x, [(0, 0), *paddings.pairs("the padding", len(blocks)), *[(0, 0)] * len(rest)], filler)
    counts, extras = np.divmod(space := padded.shape[1 : 1 + len(blocks)], blocks)
    require(not extras.any(), f"expected padded sizes that {blocks} divide, found {list(space)}")
    split = tosa.reshape(padded, (x.shape[0], *np.stack([counts, blocks], 1).ravel(), math.prod(rest)))
    moved = tosa.transpose(split, _blocks_first(len(blocks)))
    return tosa.reshape(moved, (math.prod(blocks) * x.shape[0], *counts, *rest))


@lowers("BATCH_TO_SPACE_ND", types=MOVABLE)
def batch_to_space(node: Node, x: Operand, block_shape: Operand, crops: Operand) -> Tensor:
    blocks = _block_shape(x, block_shape)
    counts, rest = x.shape[1 : 1 + len(blocks)], x.shape[1 + len(blocks) :]
    batch, extra = divmod(x.shape[0], math.prod(blocks))
    require(not extra, f"expected a batch size that {math.prod(blocks)} divides, found {x.shape[0]}")
    split = tosa.reshape(x, (*blocks, batch, *counts, math.prod(rest)))
    moved = tosa.transpose(split, np.argsort(_blocks_first(len(blocks))).tolist())
    y = tosa.reshape(moved, (batch, *np.multiply(counts, blocks), *rest))
    for axis, (before, after) in enumerate(crops.pairs("the cropping", len(blocks)), 1):
        y = tosa.slice_axis(y, axis, before, y.shape[axis] - before - after)
    return y
