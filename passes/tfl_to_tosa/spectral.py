"""The Fourier transform."""

import math

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .registry import FLOAT, lowers


@lowers("RFFT2D", types=FLOAT)
def rfft2d(node: Node, x: Operand, lengths: Operand) -> Tensor:
    """The last two axes are cut, or padded with zeros, to the lengths."""
    require(x.rank >= 2 and x.size, f"expected a non-empty input of rank 2 or more, found {list(x.shape)}")
    sizes = lengths.integers("the transform's lengths")
    fits = len(sizes) == 2 and all(size > 0 and size.bit_count() == 1 for size in sizes)
    require(fits, f"expected two powers of two as the lengths, found {sizes}")
    count, (height, width) = math.prod(x.shape[:-2]), map(min, sizes, x.shape[-2:])
    planes = tosa.slice_(tosa.reshape(x, (count, *x.shape[-2:])), (0, 0, 0), (count, height, width))
    planes = tosa.pad(planes, [(0, 0), (0, sizes[0] - height), (0, sizes[1] - width)])
    pairs = tosa.concat([tosa.reshape(part, (*part.shape, 1)) for part in tosa.rfft2d(planes)], 3)
    return tosa.reshape(pairs, x.shape[:-2] + pairs.shape[1:])
