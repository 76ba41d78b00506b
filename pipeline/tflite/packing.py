"""Integers narrower than a byte. A file packs them with the first in the lowest bits, and records give each a byte."""

import numpy as np

BITS = {"int2": 2, "int4": 4, "uint4": 4}


def unpack(raw: np.ndarray, dtype: str) -> np.ndarray:
    bits = BITS[dtype]
    held = raw if dtype.startswith("u") else raw.view(np.int8)
    return np.stack([held << above >> 8 - bits for above in range(8 - bits, -1, -bits)], axis=1).ravel()


def pack(values: np.ndarray, dtype: str) -> np.ndarray:
    bits = BITS[dtype]
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields = np.pad(values.ravel(), (0, -values.size % len(shifts))).view(np.uint8) & (1 << bits) - 1
    return np.bitwise_or.reduce(fields.reshape(-1, len(shifts)) << shifts, axis=1)
