"""Joining tensors along an axis, and cutting one into parts."""

import itertools
from collections.abc import Sequence

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Format, Operand, narrowed
from .quantization import round_away
from .registry import MOVABLE, lowers
from .splicing import splice_of
from .tables import from_steps


def _join(parts: Sequence[Tensor], axis: int) -> Tensor:
    return tosa.cast(tosa.concat(narrowed(*parts), axis), parts[0].element)


@lowers("CONCATENATION", types=MOVABLE)
def concatenation(node: Node, *parts: Operand) -> Tensor:
    node.require_one_type(*parts)
    converted = [_on_scale(part, node.output) for part in parts]
    if splice := splice_of(node):
        return splice.apply(*converted[:2])
    return _join([tosa.with_rank(part, max(part.rank, 1)) for part in converted], node.option("axis", 0))


def _on_scale(x: Operand, output: Format) -> Tensor:
    """Only uint8 is rescaled, and in float32. LiteRT refuses int8 that would need it, and copies other types."""
    if x.element != "i8" or not (x.format.is_quantized and output.is_quantized):
        return x
    found, expected = (x.scale, x.zero_point), (output.scale, output.zero_point)
    if found == expected:
        return x
    require(x.dtype == "uint8", f"expected the result's scale and zero point {expected} on each input, found {found}")
    with np.errstate(all="ignore"):
        ratio = np.float32(x.scale) * (1 / np.float32(output.scale))
        steps = np.arange(256, dtype=np.float32) * ratio - np.float32(x.zero_point + 128) * ratio
    return from_steps(x, round_away(steps), output)


@lowers("PACK", types=MOVABLE)
def pack(node: Node, *parts: Operand) -> Tensor:
    node.require_one_type(*parts)
    axis = tosa.normalize_axis(node.option("axis", 0), parts[0].rank + 1)
    return _join([tosa.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


def _cut(node: Node, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    require(len(sizes) == len(node.outputs), f"expected {len(sizes)} results, found {len(node.outputs)}")
    require(sum(sizes) == x.shape[axis], f"cannot cut an axis of {x.shape[axis]} into parts of {list(sizes)}")
    ends = itertools.accumulate(sizes)
    return [tosa.slice_axis(x, axis, end - size, size) for end, size in zip(ends, sizes, strict=True)]


@lowers("UNPACK", types=MOVABLE)
def unpack(node: Node, x: Operand) -> list[Tensor]:
    axis = tosa.normalize_axis(node.option("axis", 0), x.rank)
    results = []
    for i, piece in enumerate(_cut(node, x, axis, [1] * len(node.outputs))):
        with node.part("ReshapeUnpack", i):
            results.append(tosa.reshape(piece, x.shape[:axis] + x.shape[axis + 1 :]))
    return results


@lowers("SPLIT", types=MOVABLE, main=1)
def split(node: Node, axis: Operand, x: Operand) -> list[Tensor]:
    along, count = tosa.normalize_axis(axis.integer("the axis"), x.rank), len(node.outputs)
    return _cut(node, x, along, [x.shape[along] // count for _ in range(count)])


@lowers("SPLIT_V", types=MOVABLE)
def split_v(node: Node, x: Operand, sizes: Operand, axis: Operand) -> list[Tensor]:
    """One size may be -1, for what the others leave."""
    along, stated = tosa.normalize_axis(axis.integer("the axis"), x.rank), sizes.integers("the list of sizes")
    require(stated.count(-1) <= 1, f"expected at most one size of -1, found {stated}")
    rest = x.shape[along] - sum(size for size in stated if size != -1)
    return _cut(node, x, along, [rest if size == -1 else size for size in stated])
