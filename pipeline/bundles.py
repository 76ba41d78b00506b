"""Files that hold TFLite models among other things: `.litertlm`, and `.task`, which is a zip."""

import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import partial

from flatbuffers.table import Table

from tosajit.dialects.errors import ModelError
from tosajit.dialects.limits import limits

Members = dict[str, Callable[[], bytes]]
"""By name, a function that gives the member's bytes."""

_HEADER = 32  # where a .litertlm file's flatbuffer starts
_TFLITE_SECTION = 3
_STRING_VALUE = 9
_MOST_INFLATION = 64
_DAMAGE = (struct.error, IndexError, TypeError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def model_in(content: bytes, name: str | None, path: str | None) -> bytes | None:
    """The member of that name, or else the only model. None if the bundle holds no model."""
    try:
        members = _sections(content) if content.startswith(b"LITERTLM") else _zipped(content)
        if name in members or (name is None and len(members) == 1):
            return members[name or next(iter(members))]()
    except ModelError:
        raise
    except _DAMAGE:
        kind = "LiteRT-LM bundle" if content.startswith(b"LITERTLM") else "zip archive"
        raise ModelError(f"expected a TFLite model or MLIR, found a damaged {kind}") from None
    if not members:
        return None
    found = f"found {name!r}" if name else "found no choice"
    example = f"{path or 'BUNDLE'}/{next(iter(members))}"
    listed = ", ".join(map(repr, members))
    raise ModelError(f"expected one of the bundle's models {listed}, {found}: give a path such as '{example}'")


def _zipped(content: bytes) -> Members:
    """Models and bundles are known by their first bytes, since those of language models have no suffix."""
    archive = zipfile.ZipFile(io.BytesIO(content))

    def read(member: zipfile.ZipInfo) -> bytes:
        limits.check("generated_bytes", member.file_size - _MOST_INFLATION * len(content), "the size of a member")
        return archive.read(member)

    members: Members = {}
    for member in archive.infolist():
        with archive.open(member) as file:
            start = file.read(8)
        if start[4:] == b"TFL3" or (member.filename.endswith(".task") and re.match(rb"\0{0,4}PK", start)):
            members[member.filename] = partial(read, member)
    return members


def _sections(content: bytes) -> Members:
    """The header lists sections, each with key-value pairs, a start, an end and a type."""
    if (version := struct.unpack_from("<I", content, 8)[0]) != 1:
        raise ModelError(f"expected a LiteRT-LM bundle of version 1, found version {version}")
    root = Table(content, _HEADER + struct.unpack_from("<I", content, _HEADER)[0])
    members: Members = {}
    for i, section in enumerate(_tables(_table(root, 1), 0)):
        if _number(section, 3, "B") == _TFLITE_SECTION:
            start, end = _number(section, 1, "Q"), _number(section, 2, "Q")
            if not start <= end <= len(content):
                raise ModelError(f"the bundle is truncated: a model ends at byte {end:,} of {len(content):,}")
            name = _model_type(section) or f"section_{i}"
            members[f"{name}_{i}" if name in members else name] = memoryview(content)[start:end].tobytes
    return members


def _model_type(section: Table) -> str | None:
    for pair in _tables(section, 0):
        if _text(pair, 0) == "model_type" and _number(pair, 1, "B") == _STRING_VALUE:
            return _text(_table(pair, 2), 0)
    return None


def _place(table: Table, field: int) -> int:
    """From the table's start, or 0 if the field is absent."""
    return table.Offset(4 + 2 * field)


def _number(table: Table, field: int, format: str) -> int:
    place = _place(table, field)
    return struct.unpack_from(f"<{format}", table.Bytes, table.Pos + place)[0] if place else 0


def _text(table: Table, field: int) -> str:
    place = _place(table, field)
    return table.String(table.Pos + place).decode(errors="replace") if place else ""


def _table(table: Table, field: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + _place(table, field)))


def _tables(table: Table, field: int) -> list[Table]:
    if not (place := _place(table, field)):
        return []
    limits.check("nodes", table.VectorLen(place), "the length of a list in the bundle's header")
    return [Table(table.Bytes, table.Indirect(table.Vector(place) + 4 * i)) for i in range(table.VectorLen(place))]
