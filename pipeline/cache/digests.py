"""The digest of large content: the SHA-256 of the SHA-256 of each 8 MiB, which several cores can work out."""

import hashlib
import io
import os
from collections.abc import Callable

from ..host.spreading import spread

_PIECE = 8 << 20
_CHUNK = 256 << 10  # of a piece, that is read at once


def of_bytes(content: memoryview) -> str:
    return _digest(len(content), lambda start: content[start : start + _CHUNK])


def of_file(file: io.FileIO) -> str:
    """It is read and not mapped, so that its pages do not join the process."""
    return _digest(os.fstat(file.fileno()).st_size, lambda start: os.pread(file.fileno(), _CHUNK, start))


def _digest(size: int, chunk_at: Callable[[int], bytes | memoryview]) -> str:
    def of_piece(first: int) -> bytes:
        digest = hashlib.sha256()
        for start in range(first, min(first + _PIECE, size), _CHUNK):
            digest.update(chunk_at(start))
        return digest.digest()

    return hashlib.sha256(b"".join(spread(of_piece, range(0, size, _PIECE)))).hexdigest()
