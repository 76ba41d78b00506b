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

from . import fields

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
    root = fields.root(content, _HEADER)
    members: Members = {}
    for i, section in enumerate(fields.children(fields.child(root, 1), 0)):
        if fields.number(section, 3, "B") == _TFLITE_SECTION:
            start, end = fields.number(section, 1, "Q"), fields.number(section, 2, "Q")
            if not start <= end <= len(content):
                raise ModelError(f"the bundle is truncated: a model ends at byte {end:,} of {len(content):,}")
            name = _model_type(section) or f"section_{i}"
            members[f"{name}_{i}" if name in members else name] = memoryview(content)[start:end].tobytes
    return members


def _model_type(section: Table) -> str | None:
    for pair in fields.children(section, 0):
        if fields.text(pair, 0) == "model_type" and fields.number(pair, 1, "B") == _STRING_VALUE:
            return fields.text(fields.child(pair, 2), 0)
    return None
