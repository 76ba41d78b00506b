"""The disk cache of compiled programs. It only ever saves time: where it cannot be used, compilation goes on.

It needs no locks. An entry appears by a rename, is never changed, and stays readable to whoever has it open.
"""

import hashlib
import io
import mmap
import os
import re
import stat
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from tosajit import dialects, passes
from tosajit.dialects.errors import InputError
from tosajit.dialects.limits import limits

from ..host.files import AnyPath, replacing
from ..native.code import aligned_bytes
from . import entries

_CAPACITY = 2 << 30
_WORTH_MAPPING = 1 << 20  # a mapping holds a file descriptor open
_ROOT = 0
_ABANDONED = 3600  # seconds after which a draft's writer is taken for dead

# The folder may be one that holds the user's own files, so only these names are ever removed.
_ENTRY = r"[0-9a-f]{64}\.entry"
_DRAFT = r"\.[0-9a-f]{64}\.[0-9a-f]+\.tmp"


def folder() -> Path | None:
    """None if it would be in the home of a user who has none."""
    try:
        if chosen := os.environ.get("TOSAJIT_CACHE_DIR"):
            return Path(chosen).expanduser()
        from platformdirs import user_cache_path

        return user_cache_path("tosajit").expanduser()
    except RuntimeError:
        return None


def key_of(*facts: object) -> str:
    """The key of what this very compiler makes of a model's digest and some settings."""
    return hashlib.sha256(repr((_compiler(), limits, facts)).encode()).hexdigest()


def fetch(key: str) -> Any:
    """An entry is machine code, so one that any user but this one and root could have written is not read."""
    if (place := folder()) is None:
        return None
    try:
        with os.fdopen(os.open(place / f"{key}.entry", os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if status.st_uid not in (os.geteuid(), _ROOT) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return None
            with suppress(OSError):
                os.utime(file.fileno())  # the least recently used go first
            if status.st_size >= _WORTH_MAPPING:
                entry = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
            else:
                file.readinto((entry := aligned_bytes(status.st_size)).data)
    except OSError:
        return None
    return entries.decode(entry, key)


def store(key: str, records: object) -> None:
    pieces = list(entries.encode(records, key))
    if (room := _capacity() - sum(map(len, pieces))) < 0 or (place := folder()) is None:
        return
    with suppress(OSError):
        mode = 0o755 if _is_for_everyone(place) else 0o700
        place.mkdir(mode, parents=True, exist_ok=True)
        status = place.stat()
        if status.st_uid not in (os.geteuid(), _ROOT) or status.st_mode & stat.S_IWOTH:
            warnings.warn(f"tosajit caches nothing in '{place}', since other users can write to it", stacklevel=1)
            return
        _shrink(place, room)
        with replacing(place / f"{key}.entry", mode & 0o666) as file:
            file.writelines(pieces)


def _is_for_everyone(place: Path) -> bool:
    """What root stores outside its own home is for other users, as when a container's image is built."""
    home = os.path.expanduser("~root")  # noqa: PTH111 (pathlib's fails where there is no list of users)
    return os.geteuid() == _ROOT and not place.resolve().is_relative_to(home)


def _capacity() -> int:
    stated = os.environ.get("TOSAJIT_CACHE_BYTES") or str(_CAPACITY)
    if not stated.isdecimal():
        raise InputError(f"TOSAJIT_CACHE_BYTES: expected a number of bytes, found {stated!r}")
    return int(stated)


def _shrink(place: Path, size: int) -> None:
    found = []
    for path in place.iterdir():
        with suppress(FileNotFoundError):  # another process was quicker
            if re.fullmatch(_ENTRY, path.name):
                found.append((path.stat(), path))
            elif re.fullmatch(_DRAFT, path.name) and path.stat().st_mtime < time.time() - _ABANDONED:
                path.unlink()
    for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
        if (size := size - status.st_size) < 0:
            path.unlink(missing_ok=True)


@cache
def _compiler() -> tuple[object, ...]:
    """Our own source, and what tells the versions of the libraries that shape the code without importing MLIR."""
    digest = hashlib.sha256()
    roots = [Path(__file__).parents[1], Path(dialects.__file__).parent, Path(passes.__file__).parent]
    for source in sorted({source for root in roots for source in _sources(root)}):
        with io.FileIO(source) as file:
            digest.update(file.readall())
    spec = find_spec("mlir")
    homes = spec.submodule_search_locations or () if spec else ()
    files = (file for home in homes for file in os.scandir(Path(home, "_mlir_libs")))
    mlir = sorted((file.name, file.stat().st_size) for file in files if file.name.startswith("lib"))
    return digest.hexdigest(), mlir, llvmlite.__version__, np.__version__


def _sources(place: AnyPath) -> Iterator[str]:
    """Every warm start reads them, and pathlib would take longer to find them than that takes."""
    for entry in os.scandir(place):
        if entry.name.endswith((".py", ".ll")):
            yield entry.path
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path)
