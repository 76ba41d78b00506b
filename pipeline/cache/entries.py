"""Records, such as a program, as the bytes of a cache entry.

    SHA-256 of the key and of all that follows | length of the JSON, as 8 bytes | JSON | buffers, each aligned to 64

A large array is left out, and named by its digest. It is a *block*, which is stored once for all that name it.
The JSON's first line lists those names. The second holds the records, and the place of each buffer and block.
Reading it can make no other kind of object.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from tosajit.dialects.frame import LARGE_BLOCK, Interface
from tosajit.dialects.signature import Quantization, Signature, TensorInfo, Tie
from tosajit.dialects.target import Target

from ..host.spreading import spread
from ..program import Program, Step, Variable
from ..tflite.outline import Outline
from ..tflite.records import Tensor
from . import digests

_KINDS = (Program, Step, Interface, Variable, Target, TensorInfo, Quantization, Signature, Tie, Outline, Tensor)
_RECORDS = {kind.__name__: kind for kind in _KINDS}
_DIGEST = 32
_HEADER = 40
_ALIGNMENT = 64


def encode(records: object, key: str) -> tuple[bytes, dict[str, np.ndarray]]:
    """The entry, and the blocks that it names."""
    buffers = bytearray()
    blocks: list[np.ndarray] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype):
            return {"is": "dtype", "name": value.name}
        if isinstance(value, np.ndarray) and len(value) >= LARGE_BLOCK:
            blocks.append(value)
            return {"is": "block", "position": len(blocks) - 1}
        if isinstance(value, bytes | np.ndarray):
            start = len(buffers)
            buffers.extend(bytes(value) + bytes(-len(value) % _ALIGNMENT))
            return {"is": type(value).__name__, "start": start, "size": len(value)}
        kind = _RECORDS[type(value).__name__]
        return {"is": kind.__name__} | {name: getattr(value, name) for name in kind.__dataclass_fields__}

    described = json.dumps(records, default=plain)
    names = spread(digests.of_bytes, [block.data for block in blocks])
    text = f"{json.dumps(names)}\n{described}".encode()
    text += b" " * (-(_HEADER + len(text)) % _ALIGNMENT)
    content = len(text).to_bytes(8, "little") + text + buffers
    return hashlib.sha256(key.encode() + content).digest() + content, dict(zip(names, blocks, strict=True))


def decode(entry: np.ndarray, key: str, block: Callable[[str], np.ndarray]) -> Any:
    """The records in some aligned bytes, whose arrays are views of them or blocks. None if they are damaged."""
    digest = hashlib.sha256(key.encode())
    digest.update(entry[_DIGEST:].data)
    if digest.digest() != entry[:_DIGEST].tobytes():
        return None
    end = _HEADER + int.from_bytes(entry[_DIGEST:_HEADER].tobytes(), "little")
    names, described = entry[_HEADER:end].tobytes().split(b"\n")
    blocks = spread(block, json.loads(names))

    def record(fields: dict[str, Any]) -> Any:
        if (kind := fields.pop("is", None)) is None:
            return fields
        if kind == "dtype":
            return np.dtype(fields["name"])
        if kind == "block":
            return blocks[fields["position"]]
        if kind in ("bytes", "ndarray"):
            buffer = entry[end + fields["start"] :][: fields["size"]]
            return buffer.tobytes() if kind == "bytes" else buffer
        return _RECORDS[kind](**{name: _tuples(value) for name, value in fields.items()})

    return _tuples(json.loads(described, object_hook=record))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
