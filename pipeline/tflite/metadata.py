"""What a model's TFLITE_METADATA says of its inputs and outputs, and the files that are zipped onto its end."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tflite as schema
from flatbuffers.number_types import Float32Flags, Int8Flags
from flatbuffers.table import Table

from tosajit.dialects.errors import ModelError

from ..sources import Content

# Fields and enumerators of metadata_schema.fbs, for which no small package has accessors.
_SUBGRAPHS, _INPUTS, _OUTPUTS, _PROCESS_UNITS, _FILES = 3, 2, 3, 4, 6
_NORMALIZATION, _AXIS_LABELS = 1, 2
_LARGEST_LABELS = 1 << 26


def normalization(content: Content, position: int) -> tuple[list[float], list[float]] | None:
    """The mean and the standard deviation for an input's pixels."""
    with _reading():
        for tensor in _tensors(content, _INPUTS)[position : position + 1]:
            for unit in _tables(tensor, _PROCESS_UNITS):
                if unit.GetSlot(_slot(0), 0, Int8Flags) == _NORMALIZATION:
                    options = Table(unit.Bytes, unit.Indirect(unit.Pos + unit.Offset(_slot(1))))
                    return _floats(options, 0), _floats(options, 1)
    return None


def label_files(content: Content) -> Iterator[tuple[int | None, str, bytes]]:
    """The output that each packed label file is for, its name and its bytes. Without metadata its name must tell."""
    if not zipfile.is_zipfile(stream := io.BytesIO(content)):
        return
    with _reading(), zipfile.ZipFile(stream) as archive:
        sizes, outputs = {entry.filename: entry.file_size for entry in archive.infolist()}, _tensors(content, _OUTPUTS)
        found: list[tuple[int | None, str]] = [
            (position, file.String(file.Pos + file.Offset(_slot(0))).decode())
            for position, tensor in enumerate(outputs)
            for file in _tables(tensor, _FILES)
            if file.GetSlot(_slot(2), 0, Int8Flags) == _AXIS_LABELS
        ]
        for position, name in found if outputs else [(None, name) for name in sizes if "label" in name.lower()]:
            if sizes.get(name, _LARGEST_LABELS) < _LARGEST_LABELS:
                yield position, name, archive.read(name)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise ModelError("the model's metadata is damaged: give --labels, --mean and --std yourself") from None


def _tensors(content: Content, side: int) -> list[Any]:
    model = schema.Model.GetRootAs(content, 0)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == b"TFLITE_METADATA" and (buffer := model.Buffers(entry.Buffer())).DataLength():
            stored = buffer.DataAsNumpy().tobytes()
            root = Table(stored, struct.unpack_from("<I", stored)[0])
            return [tensor for graph in _tables(root, _SUBGRAPHS)[:1] for tensor in _tables(graph, side)]
    return []


def _slot(field: int) -> int:
    return 4 + 2 * field


def _tables(table: Any, field: int) -> list[Any]:
    offset = table.Offset(_slot(field))
    count = table.VectorLen(offset) if offset else 0
    return [Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * i)) for i in range(count)]


def _floats(table: Any, field: int) -> list[float]:
    offset = table.Offset(_slot(field))
    return table.GetVectorAsNumpy(Float32Flags, offset).tolist() if offset else []
