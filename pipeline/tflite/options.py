"""A node's options as a dictionary, read by reflection on the schema's generated classes."""

import inspect
import re
from functools import cache
from typing import Any

import numpy as np
import tflite as schema

from tosajit.dialects.errors import ModelError


@cache
def enumerators(enumeration: type) -> dict[int, str]:
    """The names in one of the schema's enumerations, by value."""
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int)}


# The generated classes do not say which fields are enumerations.
_ENUMERATIONS = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    **dict.fromkeys(
        ("output_type", "out_type", "idx_out_type", "in_data_type", "out_data_type", "quantized_bias_type"),
        schema.TensorType,
    ),
}

# Any other operator's table has the operator's name.
_SHARED_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "Reducer"),
    **dict.fromkeys(("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"), "Random"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


@cache
def _accessors(table: type) -> dict[str, str]:
    """The method that reads each field, by the field's name in the schema."""
    methods = {name: member for name, member in vars(table).items() if inspect.isfunction(member)}
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name.removesuffix("AsNumpy")).lower(): name
        for name, method in methods.items()
        if method.__code__.co_argcount == 1
        and not name.endswith("IsNone")
        and not (name.endswith("Length") and f"{name.removesuffix('Length')}IsNone" in methods)
    }


def _belongs(table: str, operator: str) -> bool:
    expected = _SHARED_TABLES.get(operator, operator.replace("_", ""))
    return table.lower() == f"{expected}Options".lower()


def read_options(node: schema.Operator, operator: str) -> dict[str, Any]:
    """As in LiteRT, the table of another operator counts as none."""
    for union, kind, stored in (
        (schema.BuiltinOptions, node.BuiltinOptionsType(), node.BuiltinOptions()),
        (schema.BuiltinOptions2, node.BuiltinOptions2Type(), node.BuiltinOptions2()),
    ):
        name = enumerators(union).get(kind, "NONE")
        if stored is not None and _belongs(name, operator):
            table = getattr(schema, name)
            options = table()
            options.Init(stored.Bytes, stored.Pos)
            return {field: _read(field, options, method) for field, method in _accessors(table).items()}
    return {}


def _read(field: str, options: Any, method: str) -> Any:
    value = getattr(options, method)()
    if method.endswith("AsNumpy"):
        return np.array(value) if isinstance(value, np.ndarray) else None
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if field in _ENUMERATIONS:
        if value not in (names := enumerators(_ENUMERATIONS[field])):
            raise ModelError(f"expected the option {field} to be one of {', '.join(names.values())}, found {value}")
        return names[value]
    return value
