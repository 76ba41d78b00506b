"""NumPy's files."""

import io
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tosajit.dialects.errors import InputError

from ..host.files import write_file


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None


def read_arrays(content: bytes) -> list[tuple[str | None, np.ndarray]]:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return [(None, loaded)] if isinstance(loaded, np.ndarray) else list(loaded.items())
    except Exception as error:  # NumPy passes on whatever its header parser, zipfile and zlib raise
        raise InputError(f"expected arrays of numbers, found a file that NumPy refuses: {error}") from None


def write_outputs(path: Path, names: Sequence[str], arrays: Sequence[np.ndarray], files: Sequence[str] = ()) -> None:
    """An `.npz` file in the model's order. If a name repeats or would be no safe member's name, all are numbered."""
    unsafe = any(not name.isprintable() or re.search(r"^$|^/|\.\.|\\", name) for name in names)
    if unsafe or len(set(names)) < len(names) or (files and "files" in names):
        names = [f"output_{i}" for i in range(len(names))]
    if files:
        names = [*names, "files"]
        arrays = [*arrays, np.array(files)]
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:  # `np.savez` would take "file" for its own argument
        for name, array in zip(names, arrays, strict=True):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype == object else array)  # strings need no pickle
    write_file(path, stream.getvalue())
