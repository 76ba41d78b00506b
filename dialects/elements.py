"""The types of single numbers. This loads without MLIR."""

from __future__ import annotations

from enum import StrEnum

import numpy as np


class Element(StrEnum):
    """A signless integer or a float. Its text is MLIR's name for it."""

    I1 = "i1"
    I4 = "i4"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I48 = "i48"
    I64 = "i64"
    F16 = "f16"
    F32 = "f32"
    F64 = "f64"

    def __init__(self, text: str) -> None:
        self.bits = int(text[1:])
        self.is_float = text[0] == "f"
        self.bytes = next(size for size in (1, 2, 4, 8) if 8 * size >= self.bits)
        """In memory."""
        self.dtype = np.dtype(bool if self.bits == 1 else f"{text[0]}{self.bytes}")

    @staticmethod
    def of(dtype: np.dtype) -> Element:
        return I1 if dtype.kind == "b" else Element(f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}")

    @staticmethod
    def integer(bits: int) -> Element:
        return Element(f"i{bits}")

    @property
    def in_memory(self) -> Element:
        """Whole bytes. MLIR cannot lower a load of an `i1`."""
        return self if self.bits == 8 * self.bytes else Element.integer(8 * self.bytes)

    @property
    def in_registers(self) -> Element:
        return self if self is I1 else self.in_memory

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer."""
        half = 1 << self.bits - 1
        return (0, 1) if self is I1 else (-half, half - 1)


I1, I4, I8, I16, I32, I48, I64, F16, F32, F64 = Element
