"""Reading what a file holds that no compilation needs, so that it can be written again. Absent fields are left out."""

import io
import zipfile
from typing import Any

import numpy as np
import tflite as schema

from tosajit.dialects.limits import spend

from ..fields import offset_of
from . import newer


def of_tensor(stored: schema.Tensor) -> dict[str, Any]:
    spend("generated_bytes", 1024 * stored.VariantTensorsLength(), "the types in a variant")
    variants = map(stored.VariantTensors, range(stored.VariantTensorsLength()))
    found = {
        "has_rank": stored.HasRank(),
        "variants": [{"shape": _list(v.ShapeAsNumpy()), "type": v.Type(), "has_rank": v.HasRank()} for v in variants],
    }
    if offset_of(stored._tab, newer.EXTERNAL_BUFFER):
        found["unread"] = "its values, which are in another file,"
    if (q := stored.Quantization()) is not None:
        found["min"] = _list(q.MinAsNumpy())
        found["max"] = _list(q.MaxAsNumpy())
        if q.ScaleLength() <= 1 or stored.ShapeLength() == 1:  # else it is the axis of the scales
            found["quantized_dimension"] = q.QuantizedDimension()
    return {name: value for name, value in found.items() if value}


def of_details(q: schema.QuantizationParameters | None, tensors: int) -> dict[str, Any]:
    """A quantization that is no list of scales. Compiling needs this too."""
    if q is None or not (kind := q.DetailsType()):
        return {}
    blocks = newer.read_blocks(q.Details()) if kind == newer.BLOCKWISE and q.Details() else None
    if blocks and all(-1 <= index < tensors for index in blocks["tensors"]):
        return {"details": kind, "blocks": blocks}
    return {"details": kind, "unread": "its custom quantization"}


def of_node(stored: schema.Operator) -> dict[str, Any]:
    mutating = _list(stored.MutatingVariableInputsAsNumpy())
    return _debug_index(stored) | ({"mutating_variable_inputs": mutating} if mutating else {})


def of_subgraph(stored: schema.SubGraph) -> dict[str, Any]:
    name = stored.Name()
    spend("generated_bytes", 8 * len(name or b""), "another name from the file")
    return _debug_index(stored) | ({} if name is None else {"name": name.decode(errors="replace")})


def archive_of(content: bytes) -> bytes:
    """The zip of associated files that ends a model, if there is one."""
    if not zipfile.is_zipfile(stream := io.BytesIO(content)):
        return b""
    with zipfile.ZipFile(stream) as archive:
        return content[min((member.header_offset for member in archive.infolist()), default=archive.start_dir) :]


def _debug_index(stored: schema.Operator | schema.SubGraph) -> dict[str, Any]:
    return {"debug_metadata_index": index} if (index := stored.DebugMetadataIndex()) >= 0 else {}


def _list(vector: np.ndarray | int) -> list[Any]:
    spend("generated_bytes", 64 * np.size(vector), "another list from the file")
    return vector.tolist() if isinstance(vector, np.ndarray) else []
