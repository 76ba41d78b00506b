"""A model's inputs from files, and its outputs to one."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import TensorInfo

from ..files import write_file


def read_inputs(paths: Sequence[Path], expected: Sequence[TensorInfo]) -> list[np.ndarray]:
    """The arrays in some `.npy` and `.npz` files: by name if they have the inputs' names, else in their order."""
    found = [pair for path in paths for pair in _read(path)]
    named = dict(found)
    if len(named) == len(found) and named.keys() == {info.name for info in expected}:
        return [named[info.name] for info in expected]
    return [array for _, array in found]


def _read(path: Path) -> list[tuple[str | None, np.ndarray]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    if not content.startswith((b"\x93NUMPY", b"PK")):
        found = f"{len(content):,} bytes that start with {content[:16]!r}" if content else "an empty file"
        raise InputError(f"{path}: expected a .npy or .npz file, found {found}")
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return [(None, loaded)] if isinstance(loaded, np.ndarray) else list(loaded.items())
    except Exception as error:  # NumPy passes on whatever its header parser, zipfile and zlib raise
        raise InputError(f"{path}: expected arrays of numbers, found a file that NumPy refuses: {error}") from None


def write_outputs(path: Path, infos: Sequence[TensorInfo], arrays: Sequence[np.ndarray]) -> None:
    """An `.npz` file in the model's order. If a name repeats or would be no safe member's name, all are numbered."""
    names = [info.name for info in infos]
    unsafe = any(not name.isprintable() or re.search(r"^$|^/|\.\.|\\", name) for name in names)
    if unsafe or len(set(names)) < len(names):
        names = [f"output_{i}" for i in range(len(names))]
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:  # `np.savez` would take "file" for its own argument
        for name, array in zip(names, arrays, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    write_file(path, stream.getvalue())
