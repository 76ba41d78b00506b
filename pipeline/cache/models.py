"""Large model files in the cache. A compiled model keeps its source, and a mapped copy takes no memory until read."""

import hashlib
import os
from pathlib import Path

import numpy as np

from ..sources import Model, Source, read_source
from .disk import capacity, fetch, key_of, store

LARGE_FILE = 16 << 20
_MOST_OF_CACHE = 1 / 3  # so that a file and the weights that are packed from it never push each other out


def mapped_source(model: Model) -> Source:
    """As `read_source`, with a large TFLite file's content mapped from the cache."""
    if not isinstance(model, str | os.PathLike) or (key := _key(path := os.fsdecode(model))) is None:
        return read_source(model)
    if (found := fetch(key)) is None:
        source = read_source(path)
        if source.kind == "tflite" and _key(path) == key:  # else it changed while we read it
            store({key: (source.digest, np.frombuffer(source.content, np.uint8))})
        if (found := fetch(key)) is None:
            return source
    digest, content = found
    return Source("tflite", content.data, path).with_known(digest=digest)


def _key(path: str) -> str | None:
    """Of the file's bytes and, where the path goes on into a bundle, the member's name."""
    try:
        place = next(each for each in (Path(path), *Path(path).parents) if each.exists())
        if not place.is_file() or not LARGE_FILE <= place.stat().st_size <= _MOST_OF_CACHE * capacity():
            return None
        with place.open("rb") as file:
            return key_of(hashlib.file_digest(file, "sha256").hexdigest(), Path(path).relative_to(place).parts)
    except (OSError, ValueError):  # `read_source` will say what is wrong
        return None
