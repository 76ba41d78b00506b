"""A model's inputs from files as users have them: NumPy arrays, pictures and raw bytes."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tosajit.dialects.errors import InputError

from ..model import CompiledModel
from ..sources import Source
from .arrays import read_arrays, read_bytes
from .reals import is_quantized

if TYPE_CHECKING:
    from .pictures import Normalization

Scaling = float | Sequence[float] | None
"""A mean or a deviation: one for all channels, or one for each."""

_NOT_RAW = re.compile(r"\.(np[yz]|jpe?g|png|bmp|gif|webp|tiff?|p[bgnp]m|avif|txt|csv|json|wav)", re.IGNORECASE)
_POSITIONAL = re.compile(r"arr_\d+")  # what `np.savez` calls an array that is given no name

_USUAL_SCALINGS = (
    "`--mean 127.5 --std 127.5` for -1 to 1, `--mean 0 --std 255` for 0 to 1, `--mean 0 --std 1` for 0 to 255, "
    "or `--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375` for ImageNet's statistics"
)


class InputReader:
    def __init__(self, source: Source, model: CompiledModel, mean: Scaling, std: Scaling, real: bool = False) -> None:
        """With `real`, a picture that is scaled stays in float32, even for a quantized input."""
        self._source = source
        self._expected = model.inputs
        self._positions = model._positions
        self._real = real
        self._mean = _numbers(mean, "mean")
        self._std = _numbers(std, "std")
        if 0 in self._std:
            raise InputError("std: expected a number other than 0")
        self._normalizations: dict[int, Normalization | None] = {}

    def read(self, paths: Sequence[Path]) -> list[np.ndarray]:
        """An array with a name is for the input of that name, and anything else for the first that is still open."""
        found: dict[int, np.ndarray] = {}
        for path in paths:
            content = read_bytes(path)
            try:
                for name, array in self._decode(content, path.suffix, self._first_open(found)):
                    found[self._position(name, found)] = array
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        self.require_pictures()
        if len(found) < len(self._expected):
            raise InputError(f"{self._expectation()}, found nothing for {self._names(self._first_open(found))}")
        return [found[position] for position in sorted(found)]

    def require_pictures(self) -> None:
        if (self._mean or self._std) and not self._normalizations:
            raise InputError("--mean and --std are for pictures, found none among the inputs")

    def _position(self, name: str | None, taken: Container[int]) -> int:
        if name in self._positions:
            if self._positions[name] in taken:
                raise InputError(f"{self._expectation()}, found {name!r} twice")
            return self._positions[name]
        if name is None or _POSITIONAL.fullmatch(name):
            return self._first_open(taken)
        raise InputError(f"{self._expectation()}, found an array named {name!r}")

    def _first_open(self, taken: Container[int]) -> int:
        for position in range(len(self._expected)):
            if position not in taken:
                return position
        raise InputError(f"{self._expectation()}, found more")

    def _expectation(self) -> str:
        count = len(self._expected)
        return f"expected {count} input{'s' * (count != 1)} ({', '.join(map(self._names, range(count)))})"

    def _names(self, position: int) -> str:
        """An input's name in the signature, and that of its tensor."""
        names = [name for name, named in self._positions.items() if named == position]
        return " or ".join(map(repr, names or [self._expected[position].name]))

    def _decode(self, content: bytes, suffix: str, position: int) -> Sequence[tuple[str | None, np.ndarray]]:
        """Raw bytes can start like anything, so they are known by their size, unless the suffix says otherwise."""
        info = self._expected[position]
        if len(content) == info.bytes and not _NOT_RAW.fullmatch(suffix) and not content.startswith(b"\x93NUMPY"):
            values = np.frombuffer(content, np.uint8 if info.dtype == bool else info.dtype.newbyteorder("<"))
            return [(None, values.astype(info.dtype).reshape(info.shape))]
        if content.startswith((b"\x93NUMPY", b"PK")):
            return read_arrays(content)

        from . import pictures

        if (picture := pictures.decode(content)) is None:
            found = f"{len(content):,} bytes that start with {content[:16]!r}" if content else "an empty file"
            raise InputError(
                f"expected a .npy or .npz file, a picture or the {info.bytes:,} raw bytes of {info}, found {found}"
            )
        pictures.layout(info)
        if position not in self._normalizations:
            self._normalizations[position] = self._normalization(position)
        if self._real and self._normalizations[position] and is_quantized(info):
            info = replace(info, dtype=np.dtype(np.float32))
        return [(None, pictures.to_input(picture, info, self._normalizations[position]))]

    def _normalization(self, position: int) -> "Normalization | None":
        """The user's; none for an input of bytes; else the one in the model's metadata."""
        from ..tflite import metadata
        from .pictures import Normalization

        if self._mean or self._std:
            return Normalization(self._mean or [0], self._std or [1])
        if self._expected[position].dtype.itemsize == 1:
            return None
        stated = metadata.normalization(self._source.content, position) if self._source.kind == "tflite" else None
        if stated and 0 not in stated[1]:
            return Normalization(*stated)
        raise InputError(f"the model does not say how its pixels are scaled: give {_USUAL_SCALINGS}")


def _numbers(given: Scaling, name: str) -> list[float]:
    try:
        numbers = [] if given is None else np.array(given, float).ravel().tolist()
    except (TypeError, ValueError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{name}: expected a finite number, or one for each channel, found {given!r}")
    return numbers


def files_in(folder: Path) -> list[Path]:
    """In the order of their names, with those in folders below it and without hidden ones."""
    found = sorted(p for p in folder.rglob("*") if p.is_file() and "/." not in f"/{p.relative_to(folder).as_posix()}")
    if not found:
        raise InputError(f"{folder}: expected a folder of inputs, found no file in it")
    return found
