"""The ways in which a file can store one model."""

import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}


def test_the_larger_of_the_two_operator_codes_counts():
    m = Model()
    y = m.add(
        "CUMSUM", m.add("CONV_2D", m.input((1, 3, 3, 2)), random((4, 1, 1, 2)), random(4), **WINDOW), 1, reverse=False
    )
    m.file.operatorCodes[0].builtinCode = 0
    assert_matches(m.build(y))


def test_a_buffer_stored_by_offset():
    m, weights = Model(), random((3, 4))
    y = m.add("FULLY_CONNECTED", m.input((1, 4)), weights, None)
    inline, buffer = m.build(y), m.file.buffers[1]
    buffer.data, buffer.offset, buffer.size = None, 4096, weights.nbytes
    x = random((1, 4))
    assert_same(tosajit.compile(m.build(y).ljust(4096, b"\0") + weights.tobytes())(x), litert(inline)(x))


def test_a_bias_that_states_its_filters_axis():
    def model(axis):
        m, scales = Model(), np.float32([0.01, 0.02])
        x, weights = m.input((1, 3, 3, 2), "int8", (0.5, 1)), m.constant(random((1, 2, 2, 2), "int8"), q=(scales, 0, 3))
        bias = m.constant([700, -900], q=(scales / 2, 0, axis))
        return m.build(m.add("DEPTHWISE_CONV_2D", x, weights, bias, q=(4, 0), depth_multiplier=1, **WINDOW))

    x = random((1, 3, 3, 2), "int8")
    assert_same(tosajit.compile(model(3))(x), litert(model(0))(x))


def test_an_empty_buffer_does_not_make_a_constant():
    m = Model()
    x = m.input((1, 56, 80, 8))
    y = m.add("CONV_2D", x, random((2, 1, 1, 8)), random(2), **WINDOW)
    plain, values = m.build(y), random(x.shape)
    m.graph.tensors[x.index].buffer = len(m.file.buffers)
    m.file.buffers.append(schema.BufferT())
    m.file.buffers[-1].data = np.empty(0, np.uint8)
    assert_same(tosajit.compile(m.build(y))(values), litert(plain)(values))


def test_hybrid_weights_that_an_old_file_calls_uint8():
    m = Model()
    weights = m.constant(np.maximum(random((5, 20), "int8"), -127).view(np.uint8), q=(0.01, 0))
    assert_matches(m.build(m.add("FULLY_CONNECTED", m.input((2, 20)), weights, None)))


def sparse(m, dense, block, q=None):
    """A matrix in CSR form, with blocks of 1 by `block`."""
    blocks = dense.reshape(len(dense), -1, block)
    kept = blocks.any(axis=2)
    ref = m.tensor(dense.shape, dense.dtype.name, q, data=blocks[kept].tobytes())
    rows, columns, inside = (schema.DimensionMetadataT() for _ in range(3))
    rows.denseSize, inside.denseSize, columns.format = len(dense), block, schema.DimensionType.SPARSE_CSR
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    columns.arraySegments.values = [0, *itertools.accumulate(kept.sum(axis=1).tolist())]
    columns.arrayIndices.values = kept.nonzero()[1].tolist()
    m.graph.tensors[ref.index].sparsity = sparsity = schema.SparsityParametersT()
    levels = 2 + (block > 1)
    sparsity.traversalOrder, sparsity.blockMap = list(range(levels)), [1] * (block > 1)
    sparsity.dimMetadata = [rows, columns, inside][:levels]
    return ref


def pruned(dtype, block):
    return random((24, 64), dtype) * random((24, 64 // block), "bool").repeat(block, axis=1)


@pytest.mark.parametrize(("dtype", "block"), [("float32", 1), ("float16", 4), ("int8", 16)])
def test_sparse_weights_behind_densify(dtype, block):
    m = Model()
    weights = m.add(
        "DENSIFY", sparse(m, pruned(dtype, block), block, (0.01, 0) if dtype == "int8" else None), shape=(24, 64)
    )
    if dtype != "float32":
        weights = m.add("DEQUANTIZE", weights, dtype="float32", shape=(24, 64))
    assert_matches(m.build(m.add("FULLY_CONNECTED", m.input((3, 64)), weights, None)))


@pytest.mark.parametrize(("dtype", "block"), [("float32", 1), ("float32", 4), ("int8", 16)])
def test_sparse_weights_read_directly(dtype, block):
    m, integer = Model(), dtype == "int8"
    x, bias = m.input((500, 64), dtype, (0.1, 3) if integer else None), random(24, "int32" if integer else dtype)
    weights = sparse(m, pruned(dtype, block), block, (0.01, 0) if integer else None)
    bias = m.constant(bias, q=(0.001, 0) if integer else None)
    assert_matches(m.build(m.add("FULLY_CONNECTED", x, weights, bias, q=(0.37, -2) if integer else None)))


def classifier(shape):
    m, q = Model(), (0.05, -3)
    x = m.input(shape, "int8", q, name="image")
    m.graph.tensors[x.index].shapeSignature = [-1, -1, -1, 3]
    weights, bias = m.constant(random((4, 3, 3, 3), "int8"), q=(0.001, 0)), m.constant([1, 2, 3, 4], q=(5e-5, 0))
    features = m.add("MEAN", m.add("CONV_2D", x, weights, bias, shape=(*shape[:3], 4), **WINDOW), [1], shape=(1, 5, 4))
    weights = m.constant(random((3, 4), "int8"), q=(0.01, 0))
    return m.build(m.add("FULLY_CONNECTED", features, weights, None, shape=(1, 5, 3), keep_num_dims=True))


def test_an_unknown_size_defaults_to_the_stored_one():
    assert assert_matches(classifier((1, 5, 5, 3)))[0].shape == (1, 5, 3)


@pytest.mark.parametrize("key", [0, "image"])
def test_resized_input(key):
    x = random((3, 9, 2, 3), "int8")
    resized = tosajit.compile(classifier((1, 5, 5, 3)), input_shapes={key: x.shape})
    assert_same(resized(x), litert(classifier(x.shape))(x))


@pytest.mark.parametrize(("key", "function"), [("negate", np.negative), ("square", np.square)])
def test_each_signature_compiles_and_resizes(key, function):
    first = Model()
    for m, name, operator in ((first, "negate", "NEG"), (first.subgraph(), "square", "SQUARE")):
        m.returns(y := m.add(operator, x := m.input((2,)), shape=(2,)))
        m.signature(name, {"x": x}, {"y": y})
    x = random(5)
    assert_same(tosajit.compile(first.build(), signature=key, input_shapes={"x": (5,)})(x), [function(x)])
