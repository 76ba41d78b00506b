"""What a model's TFLITE_METADATA says of its inputs and outputs, and the files that are zipped onto its end."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tflite as schema

from tosajit.dialects.errors import ModelError

from .. import fields
from ..sources import Content

# Fields and enumerators of metadata_schema.fbs, for which no small package has accessors.
_SUBGRAPHS, _INPUTS, _OUTPUTS, _PROCESS_UNITS, _FILES = 3, 2, 3, 4, 6
_NORMALIZATION, _AXIS_LABELS = 1, 2
_LARGEST_LABELS = 1 << 26


def normalization(content: Content, position: int) -> tuple[list[float], list[float]] | None:
    """The mean and the standard deviation for an input's pixels."""
    with _reading():
        for tensor in _tensors(content, _INPUTS)[position : position + 1]:
            for unit in fields.children(tensor, _PROCESS_UNITS):
                if fields.number(unit, 0, "b") == _NORMALIZATION:
                    options = fields.child(unit, 1)
                    return _floats(options, 0), _floats(options, 1)
    return None


def label_files(content: Content) -> Iterator[tuple[int | None, str, bytes]]:
    """The output that each packed label file is for, its name and its bytes. Without metadata its name must tell."""
    if not zipfile.is_zipfile(stream := io.BytesIO(content)):
        return
    with _reading(), zipfile.ZipFile(stream) as archive:
        sizes, outputs = {entry.filename: entry.file_size for entry in archive.infolist()}, _tensors(content, _OUTPUTS)
        found: list[tuple[int | None, str]] = [
            (position, fields.text(file, 0))
            for position, tensor in enumerate(outputs)
            for file in fields.children(tensor, _FILES)
            if fields.number(file, 2, "b") == _AXIS_LABELS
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
            graphs = fields.children(fields.root(buffer.DataAsNumpy().tobytes()), _SUBGRAPHS)
            return fields.children(graphs[0], side) if graphs else []
    return []


def _floats(table: Any, slot: int) -> list[float]:
    values = fields.array(table, slot, "float32")
    return [] if values is None else values.tolist()
