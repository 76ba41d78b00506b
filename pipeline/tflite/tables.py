"""One call for each table that is written, over the schema's generated functions."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite as schema


def table(builder: flatbuffers.Builder, kind: str, /, **fields: Any) -> int:
    """Fields are spelled as in the generated functions. A list holds tables, an array numbers, and None is absent."""
    stored = {name: child(builder, value) for name, value in fields.items() if value is not None}
    getattr(schema, f"{kind}Start")(builder)
    for name, value in stored.items():
        getattr(schema, f"{kind}Add{name}")(builder, value)
    return builder.EndObject()


def child(builder: flatbuffers.Builder, value: Any) -> Any:
    """The offset of a string or a vector, which must be written before its table. A number is itself."""
    match value:
        case str():
            return builder.CreateString(value)
        case np.ndarray():
            return builder.CreateNumpyVector(value)
        case list():
            builder.StartVector(4, len(value), 4)
            for offset in reversed(value):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
    return value


def vector(values: Sequence[float] | np.ndarray | None, dtype: str = "int32") -> np.ndarray | None:
    """None if there are no values."""
    return None if values is None or not len(values) else np.array(values, dtype)
