"""Which weights get the layout of `Streams`. It follows from their values and the target, never from the rows."""

import numpy as np

from tosajit.dialects.arrays import aligned_copy
from tosajit.dialects.elements import F32, I8, I32
from tosajit.dialects.frame import LARGE_BLOCK
from tosajit.dialects.kernel import Blockwise, Kernel, Ref
from tosajit.dialects.kernel.legality import streams_problem
from tosajit.dialects.kernel.schedules import SPAN, WIDTHS
from tosajit.dialects.target import Target

from .arithmetic import centred_weights

_VOCABULARY_BYTES = 1 << 20
_VOCABULARY_DEPTH = 256


def bits_of(values: np.ndarray) -> int | None:
    """The least of the widths that holds them all."""
    if values.dtype.kind == "f" and not all((np.rint(part) == part).all() for part in (values[..., :1], values)):
        return None
    if values.dtype == np.int8 and values[..., :1].max() >= 1 << WIDTHS[-2] - 1:  # most bytes show it at once
        return WIDTHS[-1]
    low, high = values.min(), values.max()
    return next((bits for bits in WIDTHS if -(1 << bits - 1) <= low and high < 1 << bits - 1), None)


def streamed_bits(kernel: Kernel, target: Target) -> int | None:
    """For a matmul: those of its weights, if they are narrower than a byte or belong to a hybrid layer."""
    x, weights = kernel.operands["input"], kernel.operands["weights"]
    if isinstance(kernel.computation, Blockwise):
        return bits_of(weights.values)
    if streams_problem(kernel) or weights.view.size < LARGE_BLOCK or x.shape[3] < SPAN:
        return None
    bits = bits_of(centred_weights(kernel))
    is_hybrid = x.element is I8 and kernel.output.element in (F32, I32) and not target.small_memory
    return bits if bits != 8 or is_hybrid else None


def table_bits(table: Ref) -> int | None:
    """For a gather: those of a table that is narrower than a byte, or is as large as a vocabulary's. That is often the
    output layer too, if only in another signature."""
    batches, rows, depth = table.shape
    if not table.is_constant or table.element is not I8 or batches > 1 or depth % SPAN or rows * depth < LARGE_BLOCK:
        return None
    bits = bits_of(table.values)
    return bits if bits != 8 or (rows * depth >= _VOCABULARY_BYTES and depth >= _VOCABULARY_DEPTH) else None


def pack_streams(matrix: np.ndarray, blocks: int, bits: int, group: int, width: int) -> np.ndarray:
    """[channel, k] as bytes [panel, block, word, channel, k in group]."""
    channels = len(matrix)
    by_block = matrix.astype(np.int8, copy=False).reshape(channels, blocks, -1)
    if by_block.shape[2] % SPAN or channels < width:
        by_block = np.pad(by_block, [(0, max(width - channels, 0)), (0, 0), (0, -by_block.shape[2] % SPAN)])
    if bits < 8:
        by_block = by_block + np.int8(1 << bits - 1)
    # A group is moved as one number, whose bytes cannot carry into each other.
    groups = np.ascontiguousarray(by_block).view(f"u{group}").reshape(len(by_block), blocks, -1, 8 // bits)
    words = groups[..., 0]
    for field in range(1, 8 // bits):
        words = words | groups[..., field] << field * bits
    return in_panels(words, width)[..., None].view(np.int8)


def in_panels(values: np.ndarray, width: int) -> np.ndarray:
    """[channel, ...] as [panel, ..., channel]."""
    return aligned_copy(np.moveaxis(cut_panels(np.moveaxis(values, 0, -1), width), -2, 0))


def cut_panels(values: np.ndarray, columns: int) -> np.ndarray:
    """The last axis cut into tiles, as a new axis before it. The last tile overlaps the one before, or is padded."""
    channels = values.shape[-1]
    if channels < columns:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, columns - channels)])
    elif channels % columns:
        values = np.concatenate([values[..., : channels - channels % columns], values[..., -columns:]], axis=-1)
    return values.reshape(*values.shape[:-1], -1, columns)
