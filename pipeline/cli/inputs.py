"""A model's inputs from files as users have them: NumPy arrays, pictures and raw bytes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import typer

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

from ..sources import Source
from .arrays import read_arrays, read_bytes
from .output import print_note

if TYPE_CHECKING:
    from .pictures import Normalization

_NOT_RAW = re.compile(r"\.(np[yz]|jpe?g|png|bmp|gif|webp|tiff?|p[bgnp]m|avif|txt|csv|json|wav)", re.IGNORECASE)


class InputReader:
    def __init__(self, source: Source, expected: Sequence[TensorInfo], mean: str | None, std: str | None) -> None:
        self._source, self._expected = source, expected
        self._mean, self._std = _numbers(mean, "--mean"), _numbers(std, "--std")
        if 0 in self._std:
            raise typer.BadParameter("expected a number other than 0", param_hint="--std")
        self._normalizations: dict[int, Normalization | None] = {}

    def read(self, paths: Sequence[Path]) -> list[np.ndarray]:
        """By name if the files have the inputs' names, else in their order."""
        found: list[tuple[str | None, np.ndarray]] = []
        for path in paths:
            content = read_bytes(path)
            try:
                found += self._decode(content, path.suffix, len(found))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        if (self._mean or self._std) and not self._normalizations:
            raise InputError("--mean and --std are for pictures, found none among the inputs")
        named = dict(found)
        if len(named) == len(found) and named.keys() == {info.name for info in self._expected}:
            return [named[info.name] for info in self._expected]
        return [array for _, array in found]

    def _decode(self, content: bytes, suffix: str, position: int) -> Sequence[tuple[str | None, np.ndarray]]:
        """Raw bytes can start like anything, so they are known by their size, unless the suffix says otherwise."""
        if position >= len(self._expected):
            raise InputError(f"expected {len(self._expected)} input{'s' * (len(self._expected) != 1)}, found more")
        info = self._expected[position]
        size = math.prod(info.shape) * info.dtype.itemsize
        if len(content) == size and not _NOT_RAW.fullmatch(suffix) and not content.startswith(b"\x93NUMPY"):
            values = np.frombuffer(content, np.uint8 if info.dtype == bool else info.dtype.newbyteorder("<"))
            return [(None, values.astype(info.dtype).reshape(info.shape))]
        if content.startswith((b"\x93NUMPY", b"PK")):
            return read_arrays(content)

        from . import pictures

        if (picture := pictures.decode(content)) is None:
            found = f"{len(content):,} bytes that start with {content[:16]!r}" if content else "an empty file"
            raise InputError(
                f"expected a .npy or .npz file, a picture or the {size:,} raw bytes of {info}, found {found}"
            )
        pictures.layout(info)
        if position not in self._normalizations:
            self._normalizations[position] = self._normalization(position)
        return [(None, pictures.to_input(picture, info, self._normalizations[position]))]

    def _normalization(self, position: int) -> "Normalization | None":
        """The user's; none for an input of bytes; else the one in the model's metadata; else the commonest."""
        from ..tflite import metadata
        from .pictures import Normalization

        if self._mean or self._std:
            return Normalization(self._mean or [0], self._std or [1])
        if self._expected[position].dtype.itemsize == 1:
            return None
        stated = metadata.normalization(self._source.content, position) if self._source.kind == "tflite" else None
        if stated and 0 not in stated[1]:
            return Normalization(*stated)
        print_note("the model does not say how to scale pixels, so they go from -1 to 1: see --mean and --std")
        return Normalization([127.5], [127.5])


def _numbers(text: str | None, option: str) -> list[float]:
    try:
        numbers = [] if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise typer.BadParameter(f"expected 127.5 or 123.7,116.3,103.5 or the like, found {text!r}", param_hint=option)
    return numbers


def files_in(folder: Path) -> list[Path]:
    """In the order of their names, with those in folders below it and without hidden ones."""
    found = sorted(p for p in folder.rglob("*") if p.is_file() and "/." not in f"/{p.relative_to(folder).as_posix()}")
    if not found:
        raise InputError(f"{folder}: expected a folder of inputs, found no file in it")
    return found
