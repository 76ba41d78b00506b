"""Tiny sound models of every operator family and number format, for the fuzzer to damage."""

from functools import cache, partial

import layers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from models import Model
from one_node import QUANTIZED, USUAL
from reference import random

NUMBERS = ("float32", *QUANTIZED, "int32", "int64")
SCALED = ("float32", *QUANTIZED)
WINDOW = {"stride_h": 1, "stride_w": 2, "padding": "SAME"}


class X(tuple):
    """The shape of an operand that is given at run time."""


class Indices(tuple):
    """The same, for an int32 operand."""


class Mask(tuple):
    """The same, for a boolean operand."""


IMAGE, MATRIX = X((1, 4, 6, 2)), X((3, 4))

# Operators, the types to try, operands, and options. `results` is a count.
ONE_NODE = [
    ("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LOGISTIC TANH GELU", SCALED, [MATRIX], {}),
    ("LEAKY_RELU", SCALED, [MATRIX], {"alpha": 0.2}),
    ("ELU HARD_SWISH EXP LOG SQRT RSQRT ABS NEG L2_NORMALIZATION LOG_SOFTMAX", ("float32", "int8"), [MATRIX], {}),
    ("CEIL FLOOR ROUND SIN COS SIGN SQUARE ZEROS_LIKE", ("float32",), [MATRIX], {}),
    ("SOFTMAX", SCALED, [MATRIX], {"beta": 1.0}),
    ("ADD SUB MUL", NUMBERS, [MATRIX, X((4,))], {"fused_activation_function": "RELU"}),
    ("MAXIMUM MINIMUM FLOOR_MOD DIV FLOOR_DIV PRELU SQUARED_DIFFERENCE POW ATAN2", NUMBERS, [MATRIX, MATRIX], {}),
    ("ADD_N BITWISE_XOR RIGHT_SHIFT", ("float32", "int32"), [MATRIX, MATRIX], {}),
    ("GREATER LESS_EQUAL EQUAL NOT_EQUAL", NUMBERS, [MATRIX, X((4,))], {"dtype": "bool"}),
    ("LOGICAL_AND LOGICAL_OR", ("bool",), [MATRIX, MATRIX], {}),
    ("CAST", (*NUMBERS, "bool"), [MATRIX], {"dtype": "int32"}),
    ("QUANTIZE", SCALED, [MATRIX], {"dtype": "int8", "q": (0.1, 2)}),
    ("DEQUANTIZE", QUANTIZED, [MATRIX], {"dtype": "float32"}),
    ("SUM MEAN REDUCE_MAX REDUCE_PROD REDUCE_ANY", (*NUMBERS, "bool"), [IMAGE, [1, 2]], {"keep_dims": True}),
    ("ARG_MAX ARG_MIN", NUMBERS, [MATRIX, 1], {"dtype": "int64", "output_type": "INT64"}),
    ("CUMSUM", NUMBERS, [MATRIX, 1], {"exclusive": True}),
    ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", SCALED, [IMAGE], {"filter_height": 3, "filter_width": 2, **WINDOW}),
    ("LOCAL_RESPONSE_NORMALIZATION", ("float32",), [IMAGE], {"radius": 1, "bias": 1.0, "alpha": 0.5, "beta": 0.5}),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", SCALED, [IMAGE, [7, 9]], {"half_pixel_centers": True}),
    ("BATCH_MATMUL", SCALED, [X((2, 3, 4)), X((2, 4, 5))], {"adj_x": False}),
    ("RESHAPE", NUMBERS, [MATRIX, [2, -1]], {"new_shape": [2, 6]}),
    ("SQUEEZE", NUMBERS, [IMAGE], {"squeeze_dims": [0]}),
    ("EXPAND_DIMS", NUMBERS, [MATRIX, 1], {}),
    ("SHAPE RANK", ("float32",), [MATRIX], {"dtype": "int32"}),
    ("BROADCAST_TO", NUMBERS, [MATRIX, [2, 3, 4]], {}),
    ("FILL", NUMBERS, [[2, 3], X(())], {}),
    ("TRANSPOSE", NUMBERS, [IMAGE, [0, 3, 1, 2]], {}),
    ("TILE", NUMBERS, [MATRIX, [2, 3]], {}),
    ("REVERSE_V2", NUMBERS, [MATRIX, [1]], {}),
    ("REVERSE_SEQUENCE", NUMBERS, [MATRIX, Indices((3,))], {"seq_dim": 1, "batch_dim": 0}),
    ("SPACE_TO_DEPTH DEPTH_TO_SPACE", NUMBERS, [X((1, 2, 4, 4))], {"block_size": 2}),
    ("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", NUMBERS, [X((4, 4, 3, 2)), [2, 2], [[1, 1], [0, 1]]], {}),
    ("PAD", NUMBERS, [MATRIX, [[1, 2], [0, 1]]], {}),
    ("PADV2", NUMBERS, [MATRIX, [[1, 2], [0, 1]], X(())], {}),
    ("MIRROR_PAD", NUMBERS, [MATRIX, [[1, 2], [0, 1]]], {"mode": "REFLECT"}),
    ("SLICE", NUMBERS, [MATRIX, [1, 1], [2, -1]], {}),
    ("STRIDED_SLICE", NUMBERS, [IMAGE, [0, 1, 5], [1, 4, 0], [1, 2, -2]], {"shrink_axis_mask": 1}),
    ("CONCATENATION PACK", NUMBERS, [MATRIX, MATRIX], {"axis": 1}),
    ("UNPACK", NUMBERS, [MATRIX], {"axis": 0, "num": 3, "results": 3}),
    ("SPLIT", NUMBERS, [1, MATRIX], {"num_splits": 2, "results": 2}),
    ("SPLIT_V", NUMBERS, [MATRIX, [1, -1], 1], {"num_splits": 2, "results": 2}),
    ("GATHER", NUMBERS, [MATRIX, Indices((2,))], {"axis": 1}),
    ("GATHER_ND", NUMBERS, [MATRIX, Indices((3, 2))], {}),
    ("EMBEDDING_LOOKUP", NUMBERS, [Indices((2,)), MATRIX], {}),
    ("ONE_HOT", NUMBERS, [Indices((3,)), 5, X(()), X(())], {"axis": -1}),
    ("SELECT SELECT_V2", NUMBERS, [Mask((3, 4)), MATRIX, MATRIX], {}),
    ("DYNAMIC_UPDATE_SLICE", NUMBERS, [MATRIX, X((2, 2)), Indices((2,))], {}),
    ("SCATTER_ND", NUMBERS, [Indices((3, 1)), MATRIX, [5, 4]], {}),
    ("SEGMENT_SUM", NUMBERS, [MATRIX, [0, 0, 2]], {}),
    ("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_MAX", NUMBERS, [MATRIX, Indices((3,)), 2], {}),
    ("SPARSE_TO_DENSE", NUMBERS, [Indices((3, 2)), [4, 5], X((3,)), X(())], {}),
    ("MATRIX_SET_DIAG", NUMBERS, [MATRIX, X((3,))], {}),
    ("DILATE", NUMBERS, [MATRIX, [2, 3], X(())], {}),
    ("BITCAST", (*NUMBERS, "float16", "uint32"), [MATRIX], {"dtype": "uint8"}),
    ("BUCKETIZE", NUMBERS, [MATRIX], {"dtype": "int32", "boundaries": [0.0, 1.0]}),
    ("STABLEHLO_ADD STABLEHLO_MAXIMUM", (*NUMBERS, "float16", "uint16"), [MATRIX, MATRIX], {}),
    ("REDUCE_WINDOW", NUMBERS, [MATRIX, X(()), *np.int64([[2, 2], [1, 2], [2, 1]])], {"reduce_function": 4}),
]


def one_node(operator, element, operands, options):
    m, options = Model(), dict(options)
    q = (1 / 256, {"int8": -128, "uint8": 0}.get(element)) if operator in ("SOFTMAX", "LOGISTIC") else (0, None)
    options = {"dtype": element, "q": q if q[1] is not None else USUAL.get(options.get("dtype", element))} | options
    types = {X: element, Indices: "int32", Mask: "bool"}
    refs = [m.input(x, types[type(x)], USUAL.get(types[type(x)])) if type(x) in types else x for x in operands]
    if count := options.pop("results", 0):
        options["outputs"] = [m.tensor((), element, options["q"]) for _ in range(count)]
    results = m.add(operator, *refs, **options)
    return m.build(*(results if count else [results]))


def weighted(operator, format):
    m, rng = Model(), np.random.default_rng(0)
    shape, axis, options = {
        "FULLY_CONNECTED": ((3, 2), 0, {"keep_num_dims": True}),
        "CONV_2D": ((3, 3, 2, 2), 0, {"dilation_h_factor": 2, **WINDOW}),
        "DEPTHWISE_CONV_2D": ((1, 3, 2, 4), 3, {"depth_multiplier": 2, **WINDOW}),
        "TRANSPOSE_CONV": ((3, 3, 2, 2), 0, WINDOW),
    }[operator]
    x = layers.layer_input(m, IMAGE, format, rng)
    weights, bias, more = layers.weighted(m, x, format, shape, axis, rng)
    operands = ([1, 4, 12, 3], weights, x) if operator == "TRANSPOSE_CONV" else (x, weights)
    return m.build(m.add(operator, *operands, bias, **{"dtype": x.dtype} | options | more))


def network(dtype):
    m, rng = Model(), np.random.default_rng(0)
    x = layers.layer_input(m, (1, 6, 6, 8), dtype, rng)
    weights, bias, more = layers.weighted(m, x, dtype, (8, 3, 3, 8), 0, rng)
    padded = m.add("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = m.add("CONV_2D", padded, weights, bias, stride_h=1, stride_w=1, padding="VALID", **more)
    y = m.add("MEAN", m.add("ADD", x, y, fused_activation_function="RELU6"), [1, 2])
    m.signature("serving_default", {"image": x}, {"means": y})
    return m.build(y)


def volume():
    m = Model()
    return m.build(m.add("CONV_3D", m.input((1, 3, 3, 3, 2)), random((2, 2, 2, 2, 3)), None, stride_d=1, **WINDOW))


def sparse():
    m = Model()
    stored = m.tensor((2, 4), data=random(3).tobytes())
    rows, columns = schema.DimensionMetadataT(), schema.DimensionMetadataT()
    rows.denseSize, columns.format = 2, schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values, columns.arrayIndices.values = [0, 1, 3], [2, 0, 3]
    sparsity = m.graph.tensors[stored.index].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.dimMetadata = [0, 1], [rows, columns]
    return m.build(m.add("FULLY_CONNECTED", m.input(MATRIX), m.add("DENSIFY", stored, shape=(2, 4)), None))


def folded_shapes():
    m = Model()
    x = m.input(MATRIX)
    count = m.add("REDUCE_PROD", m.add("SHAPE", x, dtype="int32"), [0])
    ramp = m.add("CAST", m.add("RANGE", m.constant(0), count, 1), dtype="float32")
    return m.build(m.add("ADD", m.add("RESHAPE", x, [-1]), ramp))


def top_k(dtype):
    m = Model()
    x = m.input((2, 6), dtype, USUAL.get(dtype))
    return m.build(*m.add("TOPK_V2", x, 3, outputs=[m.tensor((), dtype, x.q), m.tensor((), "int32")]))


def spectrum():
    m = Model()
    return m.build(m.add("COMPLEX_ABS", m.add("RFFT2D", m.input((2, 4)), [2, 4], dtype="complex64"), dtype="float32"))


def detector(regular):
    m = Model()
    options = {"num_classes": 2, "max_detections": 2, "max_classes_per_detection": 1, "use_regular_nms": regular}
    options |= {"nms_score_threshold": 0.2, "nms_iou_threshold": 0.3} | {f"{axis}_scale": 5.0 for axis in "yxhw"}
    operands, raw = (m.input((1, 5, 4)), m.input((1, 5, 3)), random((5, 4))), bytes(flexbuffers.Dumps(options))
    outputs = [m.tensor() for _ in range(4)]
    return m.build(*m.add("CUSTOM:TFLite_Detection_PostProcess", *operands, outputs=outputs, custom_options=raw))


def recurrent(operator, dtype):
    m, options = Model(), {"fused_activation_function": "TANH"}

    def weights(*shape):
        return m.constant(random(shape, dtype), q=(0.01, 0) if dtype == "int8" else None)

    x, state = m.input((1, 3, 2) if "SEQUENCE" in operator else (1, 2)), m.tensor((1, 4), variable=True)
    if operator == "SVDF":
        operands, options = [weights(2, 2), weights(2, 2), random(2), state], {"rank": 1}
    elif operator.endswith("RNN"):
        operands = [weights(4, 2), weights(4, 4), random(4), state]
    else:
        gates = [weights(4, 2)] * 4 + [weights(4, 4)] * 4 + [None] * 3 + [m.constant(random(4))] * 4
        operands = [*gates, None, None, state, m.tensor((1, 4), variable=True), *[None] * 4]
    return m.build(m.add(operator, x, *operands, **options))


def integer_lstm():
    m, q = Model(), (1 / 128, 3)
    gates = [m.constant(random((4, size), "int8"), q=(0.01, 0)) for size in (2, 4) for _ in range(4)]
    biases = [m.constant(random(4, "int32"), q=(1e-4, 0))] * 4
    states = m.tensor((1, 4), "int8", q, variable=True), m.tensor((1, 4), "int16", (2**-11, 0), variable=True)
    operands = m.input((1, 3, 2), "int8", q), *gates, *[None] * 3, *biases, None, None, *states, *[None] * 4
    inner = [*(m.tensor((0,), "int16", (2**-12, 0)) for _ in range(4)), m.tensor((0,), "int8", q)]
    options = {"fused_activation_function": "TANH", "intermediates": inner}
    return m.build(m.add("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **options))


def function(m, refs, compute):
    g = m.subgraph()
    return g.returns(*compute(g, *(g.input(ref.shape, ref.dtype) for ref in refs)))


def branch():
    m = Model()
    condition, x = m.input((1,), "bool"), m.input((3,))
    then, otherwise = (function(m, [x], lambda g, x, name=name: [g.add(name, x)]) for name in ("NEG", "ABS"))
    return m.build(m.add("IF", condition, x, dtype="float32", then_subgraph_index=then, else_subgraph_index=otherwise))


def loop(grows):
    def step(g, i, x):
        return [g.add("ADD", i, 1), g.add("PAD", x, [[0, 1]]) if grows else g.add("NEG", x)]

    m = Model()
    refs = [m.constant(0), m.input((3,))]
    graphs = {"cond_subgraph_index": function(m, refs, lambda g, i, x: [g.add("LESS", i, 3, dtype="bool")])}
    graphs["body_subgraph_index"] = function(m, refs, step)
    return m.build(*m.add("WHILE", *refs, outputs=[m.tensor((), "int32"), m.tensor((3,))], **graphs))


def variable():
    def handle(g):
        return g.add("VAR_HANDLE", dtype="resource", container="", shared_name="total")

    m = Model()
    first = m.subgraph()
    first.add("ASSIGN_VARIABLE", handle(first), random(3), outputs=[])
    m.add("CALL_ONCE", outputs=[], init_subgraph_index=first.index)
    resource = handle(m)
    total = m.add("ADD", m.add("READ_VARIABLE", resource, dtype="float32", shape=(3,)), m.input((3,)))
    m.add("ASSIGN_VARIABLE", resource, total, outputs=[])
    return m.build(total)


def _families():
    for operators, dtypes, operands, options in ONE_NODE:
        yield [partial(one_node, o, dtype, operands, options) for o in operators.split() for dtype in dtypes]
    for operator in ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        integers = [format for format in layers.INTEGERS if "bias32" not in format or "DEPTHWISE" not in operator]
        for formats in (layers.FLOATS + layers.HYBRIDS, integers):
            yield [partial(weighted, operator, format) for format in formats]
    for operators in (("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"), ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")):
        yield [partial(recurrent, operator, dtype) for operator in operators for dtype in ("float32", "int8")]
    for build, choices in ((network, SCALED), (top_k, NUMBERS), (detector, (False, True)), (loop, (False, True))):
        yield [partial(build, choice) for choice in choices]
    yield from ([build] for build in (volume, sparse, folded_shapes, spectrum, integer_lstm, branch, variable))


FAMILIES = [[cache(build) for build in family] for family in _families()]
"""Lists of functions that give a model's bytes. A few pair an operator with a type that it does not take."""
