"""Fields of flatbuffer tables that no package has accessors for. A field is known by its slot, counted from 0."""

import struct

import numpy as np
from flatbuffers.table import Table

from tosajit.dialects.limits import limits


def root(content: bytes, start: int = 0) -> Table:
    return Table(content, start + struct.unpack_from("<I", content, start)[0])


def offset_of(table: Table, slot: int) -> int:
    """From the table's start, or 0 for a field that is absent."""
    return table.Offset(4 + 2 * slot)


def number(table: Table, slot: int, format: str) -> int:
    """`format` is one of `struct`'s letters."""
    offset = offset_of(table, slot)
    return struct.unpack_from(f"<{format}", table.Bytes, table.Pos + offset)[0] if offset else 0


def text(table: Table, slot: int) -> str:
    offset = offset_of(table, slot)
    return table.String(table.Pos + offset).decode(errors="replace") if offset else ""


def array(table: Table, slot: int, dtype: np.dtype | str) -> np.ndarray | None:
    offset = offset_of(table, slot)
    return np.frombuffer(table.Bytes, dtype, table.VectorLen(offset), table.Vector(offset)) if offset else None


def child(table: Table, slot: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + offset_of(table, slot)))


def children(table: Table, slot: int) -> list[Table]:
    if not (offset := offset_of(table, slot)):
        return []
    limits.check("nodes", table.VectorLen(offset), "the length of a list of tables")
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * i)) for i in range(table.VectorLen(offset))]
