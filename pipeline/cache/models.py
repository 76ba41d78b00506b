"""Large model files in the cache. A compiled model keeps its source, and a mapped copy takes no memory until read."""

import io
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..sources import Model, Source, read_source
from . import digests
from .disk import capacity, fetch, keep, key_of

LARGE_FILE = 16 << 20
_MOST_OF_CACHE = 1 / 3  # so that a file and the weights that are packed from it never push each other out


def mapped_source(model: Model) -> Source:
    """As `read_source`, with a large TFLite file's content mapped from the cache."""
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        with suppress(OSError, UnicodeError):  # `read_source` will say what is wrong
            file = next(each for each in (Path(path), *Path(path).parents) if each.exists())  # it may be a bundle
            if file.is_file() and LARGE_FILE <= file.stat().st_size <= _MOST_OF_CACHE * capacity():
                return _mapped(path, file)
    return read_source(model)


def _mapped(path: str, file: Path) -> Source:
    version = _version(file)
    with io.FileIO(file) as stream:
        digest = "/".join([digests.of_file(stream), *Path(path).relative_to(file).parts])
    if (content := fetch(key := key_of("content", digest))) is None:
        source = read_source(path)
        if source.kind != "tflite" or _version(file) != version:
            return source
        content = keep(key, np.frombuffer(source.content, np.uint8))
    return Source("tflite", content.data, path).with_known(digest=digest)


def _version(file: Path) -> tuple[int, ...]:
    """It differs if the file was written or replaced."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns
