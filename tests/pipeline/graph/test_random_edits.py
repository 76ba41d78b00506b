"""Any edit is refused and changes nothing, or gives a model on which we and LiteRT agree."""

from random import Random

import numpy as np
import pytest
from models import Model
from reference import assert_same, litert, random
from samples import DIGITS
from specimens import network

import tosajit

UNARY = """RELU RELU6 HARD_SWISH TANH LOGISTIC SOFTMAX NEG ABS LEAKY_RELU DEQUANTIZE QUANTIZE CAST MAX_POOL_2D
AVERAGE_POOL_2D SQUEEZE SHAPE L2_NORMALIZATION SPACE_TO_DEPTH CONV_2D Relu"""
BINARY = "ADD SUB MUL MAXIMUM CONCATENATION RESHAPE TRANSPOSE MEAN PAD GREATER FULLY_CONNECTED ARG_MAX TILE PRELU PACK"
OPTIONS = {
    "stride_h": [0, 1, 2, 3, -1, 1.5],
    "stride_w": [1, 2],
    "padding": ["SAME", "VALID", "same"],
    "filter_width": [0, 1, 2, 9],
    "filter_height": [1, 2],
    "dilation_h_factor": [0, 1, 2],
    "fused_activation_function": ["NONE", "RELU", "RELU6", "TANH", "SIGN_BIT", 1],
    "axis": [0, 1, -1, 7],
    "keep_dims": [True, False],
    "keep_num_dims": [True, False],
    "block_size": [0, 2],
    "beta": [1.0, 0.5],
    "alpha": [0.2],
    "strides": [1],
}
CONSTANTS = [
    2,
    0.5,
    [1],
    [1, 2],
    [-1],
    [1, -1],
    [0, 2, 1, 3],
    [[0, 0], [1, 0], [0, 1], [0, 0]],
    [1, 1, 2, 1],
    None,
    "x",
]


def floats():
    m = Model()
    x = m.input((1, 6, 6, 3))
    y = m.add("CONV_2D", x, random((3, 3, 3, 3)) / 4, random(3), stride_h=1, stride_w=1, padding="SAME")
    y = m.add("ADD", m.add("HARD_SWISH", y), x, fused_activation_function="RELU")
    y = m.add("MAX_POOL_2D", y, filter_height=2, filter_width=2, stride_h=2, stride_w=2)
    y = m.add("FULLY_CONNECTED", m.add("RESHAPE", y, [1, 27]), random((4, 27)), random(4), keep_num_dims=False)
    m.signature("serve", {"x": x}, {"y": y})
    return m.build(y)


def edit(graph, rng, seen):
    """`seen` has every node and tensor so far, so some are stale."""
    seen["nodes"] += graph.nodes
    seen["tensors"] += graph.tensors
    node = rng.choice(seen["nodes"] if rng.random() < 0.1 else graph.nodes or seen["nodes"])
    tensor = rng.choice(seen["tensors"] if rng.random() < 0.1 else graph.tensors)
    computed = [each for each in graph.tensors if each.value is None]
    x, y = rng.choices(computed or graph.tensors, k=2)
    operand = rng.choice([x, x, y, *rng.sample(CONSTANTS, 3)])
    scale = rng.choice([0.02, 0.05, 0.1, 0]), rng.choice([0, -128, 5, 300])
    window = {"filter_height": 2, "filter_width": rng.choice([1, 2])}
    unary = rng.choice(UNARY.split())
    keywords = window if "POOL" in unary else rng.choice([{}, {}, {"dtype": "int8", "quantization": scale}])
    match rng.randrange(14):
        case 0:
            graph.insert(x, unary, **keywords)
        case 1:
            graph.insert(x, rng.choice(BINARY.split()), operand)
        case 2:
            with graph.transaction():
                graph.outputs.append(graph.add(rng.choice(BINARY.split()), x, operand))
        case 3:
            graph.replace(node, unary, *node.inputs[:1], **keywords)
        case 4:
            graph.replace(x, y)
        case 5:
            graph.remove(node)
        case 6:
            name = rng.choice([name for name in OPTIONS if name in node.options] or list(OPTIONS))
            node.options[name] = rng.choice(OPTIONS[name])
        case 7:
            values = np.atleast_1d(0 if tensor.value is None else tensor.value)
            tensor.value = rng.choice([values[::-1], values // 2, values[1:], values[..., :1], values[None]])
        case 8:
            tensor.quantization = scale
        case 9:
            graph.outputs = rng.choice([[x], [*graph.outputs, tensor], []])
        case 10:
            graph.inputs = rng.choice([[x], [*graph.inputs, x]])
        case 11:
            shape = list(x.shape if not graph.inputs else (x := graph.inputs[0]).shape) or [1]
            shape[rng.randrange(len(shape))] = rng.choice([1, 2, 3, 8, -1])
            x.shape = shape
        case 12:
            graph.cut(**rng.choice([{"nodes": range(node.index, node.index + 3)}, {"inputs": [x]}, {"outputs": [x]}]))
        case 13:
            tensor.name = rng.choice(["a", "b", ""])


def content(graph, path):
    tosajit.save(graph, path)
    return path.read_bytes()


@pytest.mark.parametrize("seed", range(18))
def test_random_edits(seed, tmp_path):
    rng, path = Random(seed), tmp_path / "edited.tflite"
    graph = tosajit.Graph([floats(), DIGITS, floats(), DIGITS, network("uint8"), network("int16")][seed % 6])
    seen = {"nodes": [], "tensors": []}
    accepted = 0
    while accepted < 5:
        before = content(graph, path), repr(graph)
        try:
            edit(graph, rng, seen)
        except tosajit.Error:
            assert (content(graph, path), repr(graph)) == before
            continue
        accepted += 1
        inputs = [random(x.shape, x.dtype, seed) for x in graph.inputs]
        theirs = litert(content(graph, path))(*inputs)
        assert [y.shape for y in theirs] == [y.shape for y in graph.outputs]
        assert_same(tosajit.compile(graph, cache=False)(*inputs), theirs)
