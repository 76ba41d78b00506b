"""Layer names: `Type:nodeIndex`, in the spelling of Arm NN's TFLite delegate. See docs/reference.md."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Operators whose layer is not simply their name in camel case.
_SPELLINGS = {
    "ARG_MAX": "Max",
    "ARG_MIN": "Min",
    "AVERAGE_POOL_2D": "Pooling2d",
    "AveragePool3D": "Pooling3d",
    "BATCH_MATMUL": "BatchMatMul",
    "CONCATENATION": "Concat",
    "CONV_2D": "Convolution2d",
    "CONV_3D": "Convolution3d",
    "DEPTHWISE_CONV_2D": "DepthwiseConvolution2d",
    "EXPAND_DIMS": "ReshapeExpandDims",
    "FLOOR_DIV": "Div",
    "GREATER_EQUAL": "GreaterOrEqual",
    "L2_POOL_2D": "Pooling2d",
    "LEAKY_RELU": "LeakyReLu",
    "LESS_EQUAL": "LessOrEqual",
    "LOCAL_RESPONSE_NORMALIZATION": "Normalization",
    "LOGISTIC": "Sigmoid",
    "LOG_SOFTMAX": "Softmax",
    "MAX_POOL_2D": "Pooling2d",
    "MIRROR_PAD": "Pad",
    "MaxPool3D": "Pooling3d",
    "PACK": "Stack",
    "PADV2": "Pad",
    "POW": "Power",
    "REDUCE_MAX": "Reduce",
    "REDUCE_MIN": "Reduce",
    "REDUCE_PROD": "Reduce",
    "RELU": "ReLu",
    "RELU6": "BoundedReLu",
    "RELU_N1_TO_1": "BoundedReLu",
    "SPLIT": "Splitter",
    "SPLIT_V": "Splitter",
    "SQUARED_DIFFERENCE": "SqDiff",
    "SQUEEZE": "ReshapeSqueeze",
    "SUM": "Reduce",
    "TANH": "TanH",
    "TFLite_Detection_PostProcess": "DetectionPostProcess",
    "TRANSPOSE_CONV": "TransposeConvolution2d",
    "UNPACK": "SplitterUnpack",
}

_WEIGHTED = {0: "ConstantInput", 1: "ConstantFilter", 2: "ConstantBias"}
_CONSTANTS = {
    "CONV_2D": _WEIGHTED,
    "CONV_3D": _WEIGHTED,
    "DEPTHWISE_CONV_2D": _WEIGHTED,
    "FULLY_CONNECTED": _WEIGHTED,
    "Convolution2DTransposeBias": _WEIGHTED,
    "TRANSPOSE_CONV": {1: "ConstantFilter", 2: "ConstantInput", 3: "ConstantBias"},
    "PRELU": {1: "ConstantAlpha"},
}

_NAME = re.compile(r"(?:g(\d+)/)?\w+:(\d+)(?:\.\d+)?", re.ASCII)


def newer_operator(code: int) -> str:
    """The name of a built-in that our schema lacks."""
    return {209: "STABLEHLO_CASE"}.get(code, f"BUILTIN_{code}")


@lru_cache(1024)
def layer_type(operator: str) -> str:
    """The layer type of a built-in operator, a custom operator's code or a fused activation."""
    words = re.findall(r"[A-Za-z0-9]+", operator)
    camel = "".join(word.capitalize() if word.isupper() else word[0].upper() + word[1:] for word in words)
    return _SPELLINGS.get(operator) or camel or "Custom"


def constant_type(operator: str, operand: int) -> str:
    return _CONSTANTS.get(operator, {}).get(operand, "Constant")


def layer_name(layer: str, node: int, subgraph: int = 0, repeat: int = 0) -> str:
    return f"{f'g{subgraph}/' if subgraph else ''}{layer}:{node}{f'.{repeat}' if repeat else ''}"


def node_of(name: str) -> tuple[int, int] | None:
    """The subgraph and node index in a layer name, or None for any other text."""
    match = _NAME.fullmatch(name)
    return (int(match[1] or 0), int(match[2])) if match else None


def nodes_of(names: Iterable[str]) -> list[int]:
    """The node indices in some layer names, in order and each once."""
    return sorted({node[1] for node in map(node_of, names) if node})
