"""Operators that put values at places, or find their places."""

import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from models import Model
from one_node import EDGES, Input, build, cases, check, check_fails, check_refused, given_as, noise
from reference import assert_matches, assert_same, litert, random

import tosajit


@pytest.mark.parametrize("kind", ["MAX", "MIN", "PROD"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("constants", [0, 1, 2])
def test_unsorted_segments(kind, dtype, constants):
    ids = Input(np.int32([[0, 3, -1], [3, 3, 1]]), constant=constants > 0)
    x = noise((2, 3, 19), dtype, constant=constants > 1)
    content, inputs = build(f"UNSORTED_SEGMENT_{kind}", x, ids, 5)
    np.testing.assert_array_equal(tosajit.compile(content)(*inputs), litert(content)(*inputs))


def test_a_segments_extreme_skips_nan():
    check("UNSORTED_SEGMENT_MAX", given_as([np.nan, 1, np.nan], "float32"), given_as([0, 0, 0], "int32"), 1)


def test_a_shape_may_come_from_segments():
    m = Model()
    x = m.input((2, 3, 4))
    sizes = m.add("UNSORTED_SEGMENT_PROD", m.add("SHAPE", x, dtype="int32", out_type="INT32"), [0, 0, 1], 2)
    assert_matches(m.build(m.add("RESHAPE", x, sizes)))


@cases(scalar=(2, [5], ()), vector=([4, 0, 4], [5], (3,)), matrix=([[0, 1, 2], [1, 0, 0]], [2, 2, 3], ()))
@pytest.mark.parametrize(("dtype", "index_type"), [("float32", "int32"), ("uint8", "int64")])
def test_sparse_to_dense(case, dtype, index_type):
    indices, shape, value_shape = case
    operands = given_as(indices, index_type), np.array(shape, index_type), noise(value_shape, dtype)
    check("SPARSE_TO_DENSE", *operands, noise((), dtype, seed=1), dtype=dtype)


def test_sparse_to_dense_outside():
    check_fails("SparseToDense", "SPARSE_TO_DENSE", given_as([1, 5], "int32"), [5], 1.0, 0.0, dtype="float32")


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_diagonals(dtype):
    check("MATRIX_DIAG", noise((2, 5), dtype))
    for shape in [(3, 3), (2, 3, 7), (2, 1, 7, 3)]:
        check("MATRIX_SET_DIAG", noise(shape, dtype), noise((*shape[:-2], 3), dtype))


@pytest.mark.parametrize("count", [1, 2, 7, 8, 100])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_bucketize(count, dtype):
    x = np.arange(-120, 120).astype(dtype)
    boundaries = np.sort(random(count, "int32") / 2).astype(np.float32)
    check(
        "BUCKETIZE",
        Input(np.append(x * np.float32(0.5), EDGES) if dtype == "float32" else x),
        dtype="int32",
        boundaries=boundaries,
    )


def test_bucketize_needs_order():
    check_refused("ascending", "BUCKETIZE", noise((3,)), dtype="int32", boundaries=[1, 0])


@pytest.mark.parametrize(("shape", "dtype"), [((1,), "float32"), ((8, 3), "uint8"), ((13, 2, 2), "int32")])
def test_hashtable_lookup(shape, dtype):
    m = Model()
    operands = m.input((50,), "int32"), m.input(shape[:1], "int32"), m.input(shape, dtype)
    outputs = m.add("HASHTABLE_LOOKUP", *operands, outputs=[m.tensor((), dtype), m.tensor((), "uint8")])
    keys = np.arange(shape[0], dtype=np.int32) * 3 - 2
    assert_matches(m.build(*outputs), np.arange(-5, 45, dtype=np.int32), keys, random(shape, dtype))


def pool_and_unpool(shape, height, width, places_too=False):
    m = Model()
    options = [struct.pack("<10i", padding, width, height, width, height, *[0] * 5) for padding in (1, 2)]
    small = (shape[0], shape[1] // height, shape[2] // width, shape[3])
    outputs = [m.tensor(small), m.tensor(small)]
    m.add("CUSTOM:MaxPoolingWithArgmax2D", m.input(shape), outputs=outputs, custom_options=options[0])
    y = m.add("CUSTOM:MaxUnpooling2D", *outputs, shape=shape, custom_options=options[1])
    return m.build(y, *outputs[: 1 + places_too])


@pytest.mark.parametrize("window", [(2, 2), (3, 2)])
def test_mediapipe_pool_and_unpool(window):
    content, x = pool_and_unpool((2, 6, 8, 5), *window), random((2, 6, 8, 5))
    assert_same(tosajit.compile(content)(x), litert(content, OpResolverType.AUTO)(x))


def test_mediapipe_places_count_along_rows():
    x = np.float32([[0, 5, 1, 1], [5, 0, 2, 1]]).reshape(1, 2, 4, 1)
    *_, places = tosajit.compile(pool_and_unpool(x.shape, 2, 2, places_too=True))(x)
    np.testing.assert_array_equal(places.ravel(), np.float32([1.1, 2.1]))
