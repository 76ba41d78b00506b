import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from reference import assert_matches, random

import tosajit

TYPES = ["float32", "int8", "uint8", "int16", "int32", "int64"]


def top_k(shape, dtype, k, indices="int32"):
    m = Model()
    outputs = [m.tensor((), dtype), m.tensor((), indices)]
    return m.build(*m.add("TOPK_V2", m.input(shape, dtype), m.input((), "int32") if k is None else k, outputs=outputs))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("k", [5, 300], ids=["selected", "sorted"])
def test_top_k(dtype, k):
    assert_matches(top_k((2, 300), dtype, k))


@pytest.mark.parametrize("length", [7, 100, 300])
@pytest.mark.parametrize(("dtype", "values"), [("float32", [-np.inf, 0, np.inf]), ("int32", [-(2**31), 0, 2**31 - 1])])
def test_equal_and_extreme_values_keep_their_order(length, dtype, values):
    assert_matches(
        top_k((3, length), dtype, length), np.random.default_rng(0).choice(np.array(values, dtype), (3, length))
    )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("length", "k"), [(513, 2), (5001, 5), (1203, 70)])
def test_long_rows(dtype, length, k):
    assert_matches(top_k((2, length), dtype, k))


@pytest.mark.parametrize(("dtype", "lowest"), [("float32", -np.inf), ("int32", -(2**31))])
def test_a_long_row_of_ties_that_ends_inside_a_group(dtype, lowest):
    x = np.full((3, 1001), lowest, dtype)
    x[1, [1000, 3, 999]], x[2, ::97] = 1, 2
    assert_matches(top_k(x.shape, dtype, 20), x)


@pytest.mark.parametrize(("k", "indices"), [(0, "int32"), (1, "int32"), (2, "int16")])
def test_few(k, indices):
    assert_matches(top_k((6,), "float32", k, indices))


@pytest.mark.parametrize(
    ("k", "reason"), [(None, "a size that depends on data"), (7, "expected k from 0 to 6, found 7")]
)
def test_refusals(k, reason):
    with pytest.raises(tosajit.Error, match=reason):
        tosajit.compile(top_k((6,), "float32", k))


@given(st.sampled_from(TYPES), st.lists(st.integers(1, 3), max_size=2), st.integers(1, 200), st.floats(0, 1))
def test_any_top_k(dtype, outer, length, share):
    assert_matches(top_k((*outer, length), dtype, round(share * length)), random((*outer, length), dtype))
