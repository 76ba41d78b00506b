"""Integers narrower than a byte. A file packs them with the first in the lowest bits, and records give each a byte."""

import numpy as np

BITS = {"int2": 2, "int4": 4, "uint4": 4}


def unpack(raw: np.ndarray, dtype: str) -> np.ndarray:
    """Each byte becomes a word that has one field at the top of each of its bytes, from where a shift extends it."""
    bits = BITS[dtype]
    fields = 8 // bits
    word = np.left_shift(raw, 8 - bits, dtype=f"u{fields}")
    moved = word
    for _ in range(1, fields):
        word |= (moved := moved << 8 - bits)
    values: np.ndarray = word.view(np.uint8 if dtype.startswith("u") else np.int8)
    values >>= 8 - bits
    return values


def pack(values: np.ndarray, dtype: str) -> np.ndarray:
    bits = BITS[dtype]
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields = np.pad(values.ravel(), (0, -values.size % len(shifts))).view(np.uint8) & (1 << bits) - 1
    return np.bitwise_or.reduce(fields.reshape(-1, len(shifts)) << shifts, axis=1)
