"""The version of an operator that a new or changed node needs. A runtime refuses one that is newer than its kernel."""

from .records import Node, Subgraph

_INT8_ONLY = """ARG_MAX ARG_MIN EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL L2_NORMALIZATION LOG_SOFTMAX
SELECT SPACE_TO_DEPTH SQUARED_DIFFERENCE TOPK_V2"""
_BOTH_IN_2 = "ADD EXP GELU LOG REDUCE_PROD SUM"
_INT16_IN_3 = """ABS AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION DEQUANTIZE LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD PAD
PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 RSQRT SOFTMAX SUB TANH"""
_INT16_IN_4 = """BATCH_TO_SPACE_ND GATHER MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE
SPACE_TO_BATCH_ND SPLIT UNPACK"""

# The versions that brought int8 and int16.
_QUANTIZED = {
    **dict.fromkeys(f"{_INT8_ONLY} {_BOTH_IN_2} PACK SPLIT_V STRIDED_SLICE TRANSPOSE".split(), (2, 2)),
    **dict.fromkeys(_INT16_IN_3.split(), (2, 3)),
    **dict.fromkeys(_INT16_IN_4.split(), (2, 4)),
    "BROADCAST_TO": (3, 3),
    "CONV_2D": (3, 4),
    "DEPTHWISE_CONV_2D": (3, 5),
    "FULLY_CONNECTED": (4, 7),
    "LEAKY_RELU": (1, 2),
    "QUANTIZE": (1, 2),
    "SVDF": (3, 3),
}

# The version that brought an option, which older kernels would ignore.
_OPTIONS = {
    ("DEPTHWISE_CONV_2D", "dilation_h_factor"): 2,
    ("DEPTHWISE_CONV_2D", "dilation_w_factor"): 2,
    ("FULLY_CONNECTED", "keep_num_dims"): 5,
    ("FULLY_CONNECTED", "asymmetric_quantize_inputs"): 9,
    ("GATHER", "batch_dims"): 5,
    ("RESIZE_BILINEAR", "half_pixel_centers"): 3,
    ("RESIZE_NEAREST_NEIGHBOR", "align_corners"): 3,
    ("RESIZE_NEAREST_NEIGHBOR", "half_pixel_centers"): 3,
    ("TRANSPOSE_CONV", "fused_activation_function"): 4,
}


def version_for(node: Node, graph: Subgraph) -> int:
    needed = [2 if node.operator == "BROADCAST_TO" else 1]  # whose first version was withdrawn
    main = next((graph.tensors[i].dtype for i in node.inputs if i != -1), None)
    if main in ("int8", "int16") and node.operator in _QUANTIZED:
        needed.append(_QUANTIZED[node.operator][main == "int16"])
    for name, value in node.options.items():
        if (node.operator, name) in _OPTIONS and value not in ((1,) if "dilation" in name else (0, "NONE")):
            needed.append(_OPTIONS[node.operator, name])
    if node.operator == "FULLY_CONNECTED" and len(node.inputs) == 2:
        needed.append(6)
    if node.operator == "TRANSPOSE_CONV" and len(node.inputs) == 4:
        needed.append(3)
    return max(needed)
