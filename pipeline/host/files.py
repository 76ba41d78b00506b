"""Writing files so that none is ever seen half-written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tosajit.dialects.errors import InputError

AnyPath = str | os.PathLike[str]


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete, and is removed if it never is."""
    draft = path.with_name(f".{path.name[:64]}.{os.urandom(6).hex()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: AnyPath, content: str | bytes) -> None:
    """Write all of `content` or change nothing. Missing folders are made; links and permissions are kept."""
    path = Path(path)
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            path.write_bytes(data)
            return
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        with replacing(real) as file:
            if real.exists():
                os.fchmod(file.fileno(), real.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"cannot write '{path}': {error.strerror}") from None
