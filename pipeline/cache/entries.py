"""Records, such as a program, as the bytes of a cache entry.

    SHA-256 of the key and of all that follows | length of the JSON, as 8 bytes | JSON | buffers, each aligned to 64

The JSON holds the records, and the place of each buffer. Reading it can make no other kind of object.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tosajit.dialects.signature import Quantization, Signature, TensorInfo
from tosajit.dialects.target import Target

from ..program import Program, Step, Variable
from ..tflite.outline import Outline
from ..tflite.records import Tensor

_KINDS = (Program, Step, Variable, Target, TensorInfo, Quantization, Signature, Outline, Tensor)
_RECORDS = {kind.__name__: kind for kind in _KINDS}
_DIGEST = 32
_HEADER = 40
_ALIGNMENT = 64


def encode(records: object, key: str) -> Iterator[bytes | memoryview]:
    """The pieces of the entry, which are views of the records' buffers rather than copies."""
    buffers: list[bytes | memoryview] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype):
            return {"is": "dtype", "name": value.name}
        if isinstance(value, bytes | np.ndarray):
            start = sum(map(len, buffers))
            buffers.extend([value if isinstance(value, bytes) else value.data, bytes(-len(value) % _ALIGNMENT)])
            return {"is": type(value).__name__, "start": start, "size": len(value)}
        kind = _RECORDS[type(value).__name__]
        return {"is": kind.__name__} | {name: getattr(value, name) for name in kind.__dataclass_fields__}

    text = json.dumps(records, default=plain).encode()
    text += b" " * (-(_HEADER + len(text)) % _ALIGNMENT)
    pieces = [len(text).to_bytes(8, "little"), text, *buffers]
    digest = hashlib.sha256(key.encode())
    for piece in pieces:
        digest.update(piece)
    yield digest.digest()
    yield from pieces


def decode(entry: np.ndarray, key: str) -> Any:
    """The records in some aligned bytes, whose arrays are views of them. None if they are damaged."""
    digest = hashlib.sha256(key.encode())
    digest.update(entry[_DIGEST:].data)
    if digest.digest() != entry[:_DIGEST].tobytes():
        return None
    end = _HEADER + int.from_bytes(entry[_DIGEST:_HEADER].tobytes(), "little")

    def record(fields: dict[str, Any]) -> Any:
        if (kind := fields.pop("is", None)) is None:
            return fields
        if kind == "dtype":
            return np.dtype(fields["name"])
        if kind in ("bytes", "ndarray"):
            buffer = entry[end + fields["start"] :][: fields["size"]]
            return buffer.tobytes() if kind == "bytes" else buffer
        return _RECORDS[kind](**{name: _tuples(value) for name, value in fields.items()})

    return _tuples(json.loads(entry[_HEADER:end].tobytes(), object_hook=record))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
