"""The one place that reads what a user passes as a model. Content decides the kind, never a suffix."""

from __future__ import annotations

import hashlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, runtime_checkable

from tosajit.dialects.errors import InputError, ModelError
from tosajit.dialects.limits import limits

from .foreign import identify, is_bundle
from .host.files import AnyPath

if TYPE_CHECKING:
    from mlir import ir

Model: TypeAlias = "AnyPath | bytes | bytearray | memoryview | ir.Module | Editable | Source"
Kind = Literal["tflite", "tosa", "bytecode", "text"]
Content = bytes | memoryview
"""A view is of a TFLite file in the cache."""


@dataclass(frozen=True)
class Source:
    """A model's bytes, which later changes to the user's file or module do not reach."""

    kind: Kind
    content: Content = field(repr=False)
    path: str | None = None
    verified: bool = False
    """Whether MLIR has just written it, from a module that verifies."""
    stage: str | None = None
    """Of that module."""
    node_indices: tuple[tuple[int, ...], ...] = ()
    """For each subgraph of an edited model, if its nodes' indices are no longer their positions in the file."""
    memo: dict[bool, Any] | None = field(default=None, compare=False, repr=False)
    """Where the reader keeps its records, for an owner that compiles the model many times."""

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(self.content)
        if self.node_indices:
            digest.update(repr(self.node_indices).encode())
        return digest.hexdigest()

    def with_known(self, **facts: object) -> Source:
        """The same model with its `digest` or a `memo`. Unlike `replace`, this does not make it read the content."""
        source = object.__new__(Source)
        vars(source).update(vars(self), **facts)
        return source

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"content": bytes(self.content)}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before any complaint about its content."""
        try:
            yield
        except ModelError as error:
            raise (type(error)(f"{self.path}: {error}") if self.path else error) from None


@runtime_checkable
class Editable(Protocol):
    """A `tosajit.Graph`."""

    def _as_source(self) -> Source: ...


def is_module(model: object) -> bool:
    return "mlir.ir" in sys.modules and isinstance(model, sys.modules["mlir.ir"].Module)


def read_source(model: Model) -> Source:
    """This imports no MLIR, so that a cache hit need not."""
    if isinstance(model, Source):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return _classify(_unbundled(bytes(model), None), None)
    if isinstance(model, str | os.PathLike):
        path = os.fsdecode(model)
        return _classify(_unbundled(_read(path), path), path)
    if isinstance(model, Editable):
        return model._as_source()
    if is_module(model):
        return _of_module(model)
    raise InputError(f"expected a model as a path, bytes, a Graph or an mlir.ir.Module, found {type(model).__name__}")


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except NotADirectoryError:  # it names a member of a bundle
        bundle = next(parent for parent in Path(path).parents if parent.exists())
        return _member(_read(str(bundle)), Path(path).relative_to(bundle).as_posix(), str(bundle))
    except IsADirectoryError:
        saved_model = (Path(path) / "saved_model.pb").exists()
        found = "a TensorFlow SavedModel: convert it to TFLite first" if saved_model else "a folder"
        raise ModelError(f"{path}: expected a model file, found {found}") from None
    except (OSError, ValueError) as error:
        if "func.func" in path:
            raise ModelError("expected a path, found a string of MLIR: pass it as bytes, with `.encode()`") from None
        raise ModelError(f"cannot read '{path[:1000]}': {getattr(error, 'strerror', error)}") from None


def _member(content: bytes, name: str, path: str) -> bytes:
    """A name may go on into a bundle that is itself a member."""
    outer, separator, inner = name.partition(".task/")
    if not is_bundle(content) or (found := _model_in(content, outer + separator.rstrip("/"), path)) is None:
        raise ModelError(f"cannot read '{path}/{name}': {path} is no folder and no bundle of models")
    return _member(found, inner, f"{path}/{outer}.task") if inner else found


def _unbundled(content: bytes, path: str | None) -> bytes:
    for _ in range(limits.nesting):
        if not is_bundle(content) or (found := _model_in(content, None, path)) is None:
            break
        content = found
    return content


def _model_in(bundle: bytes, name: str | None, path: str | None) -> bytes | None:
    from .bundles import model_in

    with Source("tflite", bundle, path).blamed():
        return model_in(bundle, name, path)


def _of_module(module: ir.Module) -> Source:
    from tosajit.dialects.modules import stage_of
    from tosajit.dialects.verification import verify_stage

    verify_stage(module)
    module.operation.write_bytecode(stream := io.BytesIO())
    return Source("bytecode", stream.getvalue(), verified=True, stage=stage_of(module))


def _classify(content: bytes, path: str | None) -> Source:
    if content[4:8] == b"TFL3":
        return Source("tflite", content, path)
    if content[4:8] == b"TOSA":
        return Source("tosa", content, path)
    if content[:4] == b"ML\xefR":
        return Source("bytecode", content, path)
    expected = f"{f'{path}: ' if path else ''}expected a TFLite model or MLIR"
    if found := identify(content):
        raise ModelError(f"{expected}, found {found}")
    found = f"{len(content):,} bytes that start with {content[:16]!r}"
    try:
        text = decode_text(content)
    except InputError as error:
        raise ModelError(f"{expected}, found {found}. If this is MLIR: {error}") from None
    if "func" not in text:
        raise ModelError(f"{expected}, found {found}")
    return Source("text", text.encode(), path)


def decode_text(content: bytes) -> str:
    """UTF-8, or the encoding that a byte order mark states. Any other is refused, since it could only be guessed."""
    import webencodings  # which a warm start does not need

    expected = "expected text in UTF-8, or in UTF-16 with a byte order mark"
    try:
        text = webencodings.decode(content, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{expected}, found the byte {error.object[error.start]:#04x} in line {line}") from None
    if "\0" in text:
        raise InputError(f"{expected}, found NUL characters")
    return text
