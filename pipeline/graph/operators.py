"""What TFLite expects of a node that its lowering does not say: usual options, and the types of its results."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import Quantization
from tosajit.dialects.tfl import OPERATORS

from ..tflite.options import default_options
from ..tflite.records import Node, Tensor
from .values import QUANTIZED

BUILT_IN = OPERATORS - {"UNKNOWN", "ACTIVATION"}

_COMPARISONS = ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
_ARITHMETIC = "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD POW MAXIMUM MINIMUM SQUARED_DIFFERENCE"
OF_ONE_TYPE = frozenset((*_COMPARISONS, *_ARITHMETIC.split()))
"""Their operands are."""

BIASED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
"""The positions of the input, the weights and the bias."""

UNACTIVATED = ("CONCATENATION", "L2_NORMALIZATION")
"""They have the option for a fused activation, but no kernel that applies one."""

# The types that we compile and LiteRT does not run.
_NO_KERNEL = {
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), ("int16", "int64")),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), ("int16", "bool")),
    **dict.fromkeys(("RELU_0_TO_1", "RELU_N1_TO_1", "SCATTER_ND", "ONE_HOT"), ("int16",)),
    **dict.fromkeys(("SPLIT", "SPLIT_V"), ("bool",)),
    "REVERSE_SEQUENCE": ("int8", "bool"),
    "UNPACK": ("int64",),
    "ZEROS_LIKE": (*QUANTIZED, "bool"),
}

# These copy or compare stored integers, whatever the scales say.
_SCALE_KEEPING = """AVERAGE_POOL_2D MAX_POOL_2D RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE PAD PADV2 MIRROR_PAD SLICE
STRIDED_SLICE SPLIT SPLIT_V UNPACK GATHER GATHER_ND TILE BROADCAST_TO REVERSE_V2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
SPACE_TO_DEPTH DEPTH_TO_SPACE SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND REDUCE_MAX REDUCE_MIN MAXIMUM MINIMUM"""
_KEEPS_SCALE = frozenset(_SCALE_KEEPING.split())

# The scale and zero point of an int8 result.
_FIXED = {
    "LOGISTIC": (1 / 256, -128),
    "SOFTMAX": (1 / 256, -128),
    "LOG_SOFTMAX": (1 / 16, 127),
    "TANH": (1 / 128, 0),
    "L2_NORMALIZATION": (1 / 128, 0),
}

_MAIN_INPUT = {
    **dict.fromkeys(("SPLIT", "FILL", "SELECT", "SELECT_V2", "EMBEDDING_LOOKUP", "SCATTER_ND"), 1),
    **dict.fromkeys(("TRANSPOSE_CONV", "ONE_HOT"), 2),
}
_RESULT_TYPES = {**dict.fromkeys(_COMPARISONS, "bool"), "DEQUANTIZE": "float32", "RANK": "int32", "WHERE": "int64"}

# The schema's default for each of these is 0, which is of no use.
_USUAL = {
    **dict.fromkeys(("stride_h", "stride_w", "stride_d", "depth_multiplier"), 1),
    **dict.fromkeys(("output_type", "out_type", "idx_out_type"), "INT32"),
    "beta": 1.0,
}


def nearest_operators(name: str) -> list[str]:
    return difflib.get_close_matches(name.upper(), BUILT_IN, cutoff=0.8)


def checked_operator(name: object) -> str:
    if not isinstance(name, str) or name not in BUILT_IN:
        nearest = nearest_operators(str(name)) or ["RELU6", "CONV_2D"]
        expected = f"an operator such as {' or '.join(nearest)}, or 'CUSTOM' with code='...'"
        raise InputError(f"expected {expected}, found {name!r}")
    return name


def usual_options(operator: str, inputs: int) -> dict[str, Any]:
    usual = _USUAL | {"values_count": inputs}
    return {name: usual.get(name, default) for name, default in default_options(operator).items()}


def main_input(node: Node, tensors: Sequence[Tensor]) -> Tensor | None:
    """The one that its results are like."""
    position = _MAIN_INPUT.get(node.operator, 0)
    return tensors[node.inputs[position]] if node.inputs[position : position + 1] not in ((), (-1,)) else None


def result_types(operator: str, options: Mapping[str, Any], like: str) -> list[str]:
    """For a node whose main input has the type `like`."""
    if operator in ("TOPK_V2", "UNIQUE"):
        return [like, options.get("idx_out_type", "INT32").lower()]
    stated = options.get("output_type", options.get("out_type", "")).lower()
    return [stated or _RESULT_TYPES.get(operator, like)] * min(
        options.get("num_splits", options.get("num", 1)), 1 << 16
    )


def required_quantization(node: Node, result: Tensor, tensors: Sequence[Tensor]) -> Quantization | None:
    """None if the result may have any."""
    x = main_input(node, tensors)
    if x is None or x.dtype != result.dtype or x.dtype not in QUANTIZED:
        return None
    if node.operator not in _FIXED:
        keeps = node.operator in _KEEPS_SCALE and x.quantization and not x.quantization.per_channel
        return x.quantization if keeps else None
    scale, zero_point = (1 / 32768, 0) if x.dtype == "int16" else _FIXED[node.operator]
    return Quantization((scale,), (zero_point + 128 * (x.dtype == "uint8"),))


def require_runnable(node: Node, tensors: Sequence[Tensor]) -> None:
    """Refuse what we would compile, but LiteRT would not run."""
    if node.operator in UNACTIVATED and node.options.get("fused_activation_function", "NONE") != "NONE":
        raise InputError(f"{node} cannot have a fused activation: insert one as a node of its own")
    if (x := main_input(node, tensors)) and x.dtype in _NO_KERNEL.get(node.operator, ()):
        raise InputError(f"{node}: LiteRT has no kernel for an input of type {x.dtype}")
    if node.operator == "PACK" and (count := node.options.get("values_count")) != len(node.inputs):
        raise InputError(f"{node}: expected values_count to be its {len(node.inputs)} inputs, found {count}")


def mismatch(node: Node, required: Quantization) -> str:
    return f"{node}: its result must have the scale {required.scale:g} and the zero point {required.zero_point}"
