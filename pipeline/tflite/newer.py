"""What files hold beyond the schema of the `tflite` package, read and written with `flatbuffers` alone."""

import struct
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers.table import Table

from .. import fields

LISTS: dict[str, dict[str, tuple[int, np.dtype]]] = {
    "FullyConnectedOptions": {"quant_spec": (5, np.dtype("uint8"))},
    "StablehloCaseOptions": {"branch_subgraph_indices": (0, np.dtype("int32"))},
}
"""By table, the slot and the type of each option that is a list."""

TYPES = {19: "int2", 20: "uint4"}
"""Members of `TensorType`."""

CASE_OPERATOR = 209
CASE_OPTIONS = 23
"""Its member of the union `BuiltinOptions2`."""

CUSTOM = 1
BLOCKWISE = 2
"""Members of the union `QuantizationDetails`."""

EXTERNAL_BUFFER = 10
"""A slot of `Tensor`."""

MOST_SLOTS = 32
"""More than any table has. A builder leaves out the last ones if they are empty."""


def has_fields_from(table: Table, slot: int) -> bool:
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    slots = struct.unpack_from("<H", table.Bytes, vtable)[0] // 2 - 2
    return any(fields.offset_of(table, later) for later in range(slot, min(slots, MOST_SLOTS)))


def read_blocks(table: Table) -> dict[str, Any]:
    """`tensors` has the indices of the scales and of the zero points, or -1."""
    scales, zero_points, size = (fields.number(table, slot, "i") for slot in range(3))
    shape = fields.array(table, 3, "int32")
    return {"tensors": (scales, zero_points), "size": size, "shape": () if shape is None else tuple(shape.tolist())}


def write_blocks(builder: flatbuffers.Builder, blocks: dict[str, Any]) -> int:
    shape = builder.CreateNumpyVector(np.array(blocks["shape"], np.int32)) if blocks["shape"] else 0
    builder.StartObject(4)
    for slot, value in enumerate((*blocks["tensors"], blocks["size"])):
        builder.PrependInt32Slot(slot, value, 0)
    builder.PrependUOffsetTRelativeSlot(3, shape, 0)
    return builder.EndObject()
