"""The disk cache of programs, kernels and weights. It only ever saves time: where it fails, compilation goes on.

It needs no locks. A file appears by a rename, is never changed, and stays readable to whoever has it open.
"""

import hashlib
import io
import os
import re
import stat
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import llvmlite
import numpy as np

from tosajit import dialects, passes
from tosajit.dialects.arrays import aligned_bytes
from tosajit.dialects.errors import InputError
from tosajit.dialects.limits import limits

from ..host.files import AnyPath, replacing
from ..host.spreading import spread
from . import digests, entries
from .mapping import mapped

T = TypeVar("T")

_CAPACITY = 8 << 30
_MOST_FILES = 10_000  # a writer looks at each
_ROOT = 0
_ABANDONED = 3600  # seconds after which a draft's writer is taken for dead

# The folder may be one that holds the user's own files, so only these names are ever removed.
_ENTRY = re.compile(r"[0-9a-f]{64}\.(entry|block)")
_DRAFT = re.compile(r"\.[0-9a-f]{64}\.[0-9a-f]+\.tmp")

_blocks: "WeakValueDictionary[tuple[str, int], np.ndarray]" = WeakValueDictionary()
"""Those in use, by name and inode, so that each is mapped once."""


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
    """The key of what this very compiler makes of a model's or a form's digest and some settings."""
    return hashlib.sha256(repr((_compiler(), limits, facts)).encode()).hexdigest()


def fetch(key: str) -> Any:
    """None unless the entry and all its blocks are there, and whole."""
    return _fetch(key, checks_blocks=True)


def keep(key: str, records: T) -> T:
    """Store them, and give them back with their large arrays mapped, which other shapes and processes then share."""
    found = _fetch(key, checks_blocks=False) if store({key: records}) else None
    return records if found is None else found


def _fetch(key: str, checks_blocks: bool) -> Any:
    if (place := folder()) is None:
        return None
    try:
        with _opened(place, f"{key}.entry") as file:
            file.readinto((entry := aligned_bytes(os.fstat(file.fileno()).st_size)).data)
        return entries.decode(entry, key, partial(_block, place, checks_blocks))
    except OSError:
        return None


def _block(place: Path, checks: bool, name: str) -> np.ndarray:
    with _opened(place, f"{name}.block") as file:
        if checks and digests.of_file(file) != name:
            raise OSError("the block is damaged")
        return _blocks.setdefault((name, os.fstat(file.fileno()).st_ino), mapped(file))


@contextmanager
def _opened(place: Path, name: str) -> Iterator[io.FileIO]:
    """An entry is machine code, so a file that any user but this one and root could have written is not read."""
    with io.FileIO(os.open(f"{place}/{name}", os.O_RDONLY | os.O_NOFOLLOW)) as file:
        status = os.fstat(file.fileno())
        if status.st_uid not in (os.geteuid(), _ROOT) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError
        with suppress(OSError):
            os.utime(file.fileno())  # the least recently used go first
        yield file


def store(records: Mapping[str, object]) -> bool:
    """Write an entry for each key, after the blocks that it needs. Returns whether all are there now."""
    blocks: dict[str, memoryview] = {}
    encoded = {}
    for key, each in records.items():
        content, named = entries.encode(each, key)
        blocks |= {f"{name}.block": block.data for name, block in named.items()}
        encoded[f"{key}.entry"] = memoryview(content)
    files = blocks | encoded
    if (room := capacity() - sum(map(len, files.values()))) < 0 or (place := folder()) is None:
        return False
    with suppress(OSError):
        mode = 0o755 if _is_for_everyone(place) else 0o700
        place.mkdir(mode, parents=True, exist_ok=True)
        status = place.stat()
        if status.st_uid not in (os.geteuid(), _ROOT) or status.st_mode & stat.S_IWOTH:
            warnings.warn(f"tosajit caches nothing in '{place}', since other users can write to it", stacklevel=1)
            return False
        _shrink(place, room, files.keys())
        write = partial(_write, place, mode & 0o666)
        spread(lambda name: write(name, blocks[name]), list(blocks))
        for name, entry in encoded.items():
            write(name, entry)
        return True
    return False


def _write(place: Path, mode: int, name: str, content: memoryview) -> None:
    if not _holds(place, name, content):
        with replacing(place / name, mode) as file:
            file.write(content)


def _holds(place: Path, name: str, content: memoryview) -> bool:
    try:
        with _opened(place, name) as file:
            return np.array_equal(mapped(file), np.asarray(content))
    except OSError:
        return False


def _is_for_everyone(place: Path) -> bool:
    """What root stores outside its own home is for other users, as when a container's image is built."""
    home = os.path.expanduser("~root")  # noqa: PTH111 (pathlib's fails where there is no list of users)
    return os.geteuid() == _ROOT and not place.resolve().is_relative_to(home)


def capacity() -> int:
    stated = os.environ.get("TOSAJIT_CACHE_BYTES") or str(_CAPACITY)
    if not stated.isdecimal():
        raise InputError(f"TOSAJIT_CACHE_BYTES: expected a number of bytes, found {stated!r}")
    return int(stated)


def _shrink(place: Path, size: int, spared: Collection[str]) -> None:
    """Make the files that are not spared fit in this size."""
    found = []
    for file in os.scandir(place):
        with suppress(FileNotFoundError):  # another process was quicker
            if _ENTRY.fullmatch(file.name) and file.name not in spared:
                found.append((file.stat(), file.name))
            elif _DRAFT.fullmatch(file.name) and file.stat().st_mtime < time.time() - _ABANDONED:
                (place / file.name).unlink()
    for count, (status, name) in enumerate(sorted(found, key=lambda pair: -pair[0].st_mtime_ns), len(spared)):
        if (size := size - status.st_size) < 0 or count >= _MOST_FILES:
            (place / name).unlink(missing_ok=True)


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
