"""The Fourier transform."""

import math
from collections.abc import Callable

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand
from .registry import FLOAT, lowers

Parts = list[Tensor]
"""The real part of a tensor of rank 3, and the imaginary part unless it is zero."""

_LONGEST_DIRECT = 128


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
    parts = _transform([planes], sizes[1] // 2 + 1)
    if sizes[0] > 1:
        parts = _swap(_transform(_swap(parts), sizes[0]))
    pairs = tosa.concat([tosa.reshape(part, (*part.shape, 1)) for part in parts], 3)
    return tosa.reshape(pairs, x.shape[:-2] + pairs.shape[1:])


def _transform(parts: Parts, count: int) -> Parts:
    """The first `count` frequencies along the last axis, by matrix products, which need no TOSA extension. A long axis
    is folded into a matrix and transformed along both of its axes (Cooley and Tukey)."""
    *outer, length = parts[0].shape
    if length <= _LONGEST_DIRECT:
        rows = [tosa.reshape(part, (1, -1, length)) for part in parts]
        spectrum = _times(rows, _roots(length, count, length), tosa.matmul)
        return [tosa.reshape(part, (*outer, count)) for part in spectrum]
    height = 1 << length.bit_length() // 2
    width = length // height
    columns = _transform(_swap([tosa.reshape(part, (-1, height, width)) for part in parts]), height)
    turned = _times(columns, _roots(width, height, length), tosa.mul)
    spectrum = _swap(_transform(_swap(turned), -(-count // height)))
    return [tosa.slice_axis(tosa.reshape(part, (*outer, -1)), -1, 0, count) for part in spectrum]


def _roots(rows: int, columns: int, length: int) -> np.ndarray:
    """e^(-2 pi i jk / length) at [0, j, k]."""
    spend("generated_bytes", 16 * rows * columns, f"the roots of unity for a length of {length:,}")
    return np.asarray(np.exp(-2j * np.pi / length * np.outer(np.arange(rows), np.arange(columns)))[None])


def _times(parts: Parts, factor: np.ndarray, product: Callable[[Tensor, Tensor], Tensor]) -> Parts:
    c, d = tosa.constant(factor.real, "f32"), tosa.constant(factor.imag, "f32")
    if len(parts) == 1:
        return [product(parts[0], c), product(parts[0], d)]
    a, b = parts
    return [product(a, c) - product(b, d), product(a, d) + product(b, c)]


def _swap(parts: Parts) -> Parts:
    return [tosa.transpose(part, (0, 2, 1)) for part in parts]
