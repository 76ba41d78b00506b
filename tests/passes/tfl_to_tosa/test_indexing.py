import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from one_node import DTYPES, Input, build, cases, check, check_fails, check_refused, given_as, noise, shapes, tensors
from reference import assert_matches

import tosajit

INDEX = st.sampled_from(["int32", "int64"])


def indices(shape, sizes, dtype="int32", constant=False):
    return Input(np.asarray(np.random.default_rng(0).integers(0, sizes, shape), dtype), constant=constant)


@given(st.data(), tensors(), shapes(0, 2), INDEX, st.booleans())
def test_gather(data, x, shape, index, constant):
    axis = data.draw(st.integers(0, x.values.ndim - 1))
    batch_dims = data.draw(st.integers(0, axis))
    positions = indices(x.values.shape[:batch_dims] + shape, x.values.shape[axis], index, constant)
    check("GATHER", x, positions, axis=axis, batch_dims=batch_dims)


@cases(one=2, run=[1, 2, 3], every_other=[0, 2, 4], backwards=[[4, 3], [2, 1]], repeated=[1, 1], uneven=[0, 1, 4])
def test_gather_at_constant_indices(case):
    check("GATHER", noise((2, 5, 3)), case, axis=-2)


@given(st.data(), tensors(), shapes(0, 2), INDEX)
def test_gather_nd(data, x, shape, index):
    depth = data.draw(st.integers(1, x.values.ndim))
    check("GATHER_ND", x, indices((*shape, depth), x.values.shape[:depth], index))


@pytest.mark.parametrize("dtype", ["float32", "int8", "int32"])
def test_embedding_lookup(dtype):
    table = noise((11, 3, 6), dtype, constant=True)
    check("EMBEDDING_LOOKUP", indices((7,), 11), table, dtype=dtype, q=table.q)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int4"])
@cases(one_scale=0.03, scale_by_row=np.linspace(0.01, 0.1, 11))
def test_embedding_lookup_dequantizes(dtype, case):
    m = Model()
    table = m.constant(np.random.default_rng(0).integers(-8, 8, (11, 6)), dtype, q=(case, 0))
    content = m.build(m.add("EMBEDDING_LOOKUP", m.input((7,), "int32"), table, dtype="float32"))
    assert_matches(content, indices((7,), 11).values)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32", "int64", "bool"])
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_one_hot(dtype, axis):
    on, off = np.array(5, dtype), given_as(0, dtype)
    check("ONE_HOT", given_as([[0, 3, -1], [4, 2, 2**32]], "int64"), 4, on, off, axis=axis, dtype=dtype)


@given(st.data(), shapes(1, 3), shapes(1, 2), st.sampled_from(["float32", "int8", "uint8", "int32", "int64", "bool"]))
def test_scatter_nd(data, shape, outer, dtype):
    depth = data.draw(st.integers(1, len(shape)))
    positions = indices((*outer, depth), shape[:depth], constant=data.draw(st.booleans()))
    updates = noise(outer + shape[depth:], dtype)
    check("SCATTER_ND", positions, updates, list(shape), dtype=dtype, q=updates.q)


@cases(few_updates=9, many_updates=3)
def test_scatter_nd_adds_repeats_and_keeps_infinity_in_its_place(case):
    positions, updates = given_as([[2], [0], [2], [1], [2]], "int32"), given_as([1, np.inf, 2, 8, 4], "float32")
    check("SCATTER_ND", positions, updates, [case], dtype="float32")


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segment_sums(dtype):
    x = noise((5, 3), dtype)
    check("UNSORTED_SEGMENT_SUM", x, given_as([3, -1, 0, 3, 1], "int32"), 5)
    sums = tosajit.compile(build("SEGMENT_SUM", x, [0, 0, 1, 1, 1])[0])(x.values)[0]  # not among the reference kernels
    np.testing.assert_allclose(sums, np.add.reduceat(x.values, [0, 2]), rtol=1e-5)


@given(st.data(), tensors(dtypes=[d for d in DTYPES if d != "uint8"]), INDEX, st.booleans())
def test_dynamic_update_slice(data, x, index, constant):
    update = noise(tuple(data.draw(st.integers(1, size)) for size in x.values.shape), x.values.dtype.name, x.q, 1)
    start = np.array([data.draw(st.integers(-2, 8)) for _ in x.values.shape], index)
    check("DYNAMIC_UPDATE_SLICE", x, update, Input(start, constant=constant))


@cases(
    past_the_end=("Gather:0", "GATHER", noise((4, 3)), given_as([0, 4], "int32")),
    negative=("Gather:0", "GATHER", noise((4, 3)), given_as([-1], "int32")),
    beyond_32_bits=("Gather:0", "GATHER", noise((4, 3)), given_as([2**32], "int64")),
    into_the_next_row=("GatherNd:0", "GATHER_ND", noise((4, 3)), given_as([[0, 3]], "int32")),
    into_the_row_before=("GatherNd:0", "GATHER_ND", noise((4, 3)), given_as([[1, -1]], "int32")),
    embedding=("EmbeddingLookup:0", "EMBEDDING_LOOKUP", given_as([4], "int32"), noise((4, 3), "int32")),
    few_updates=("ScatterNd:0", "SCATTER_ND", given_as([[4]], "int32"), given_as([1], "int32"), [4]),
    many_updates=("ScatterNd:0", "SCATTER_ND", given_as([[0], [1]], "int32"), given_as([1, 1], "int32"), [1]),
    segment=("UnsortedSegmentSum:0", "UNSORTED_SEGMENT_SUM", noise((1,)), given_as([3], "int32"), 3),
)
def test_an_index_out_of_range_fails_the_run(case):
    check_fails(*case)


def test_the_model_runs_again_after_a_failure():
    content, (x, _) = build("GATHER", noise((4, 3)), given_as([0], "int32"))
    model = tosajit.compile(content)
    with pytest.raises(tosajit.Error):
        model(x, np.int32([9]))
    np.testing.assert_array_equal(model(x, np.int32([2]))[0], x[2:3])


def test_refusals():
    x = noise((4, 3))
    check_refused("indices from 0 to 3, found .4.", "GATHER", x, [0, 4])
    check_refused("indices of type", "GATHER", x, [0.0])
    check_refused("at most 2 indices", "GATHER_ND", x, [[0, 0, 0]])
    check_refused("updates of shape", "SCATTER_ND", [[0]], x, [4, 3])
    check_refused("does not fit", "DYNAMIC_UPDATE_SLICE", x, noise((5, 3)), [0, 0])
    check_refused("depends on data", "SEGMENT_SUM", x, given_as([0, 0, 1, 1], "int32"))
