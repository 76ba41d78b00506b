import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

RESULTS = {"float32": None, "int8": (1 / 128, 0), "uint8": (1 / 128, 128)}


def l2_normalization(dtype, shape, zero_point=3):
    m = Model()
    x = m.input(shape, dtype, RESULTS[dtype] and (0.1, zero_point))
    return m.build(m.add("L2_NORMALIZATION", x, q=RESULTS[dtype], fused_activation_function="NONE"))


@pytest.mark.parametrize("dtype", RESULTS)
@pytest.mark.parametrize("shape", [(2000, 3), (2, 30000)], ids=["short", "long"])
def test_l2_normalization(dtype, shape):
    assert_matches(l2_normalization(dtype, shape))


@pytest.mark.parametrize("dtype", RESULTS)
def test_l2_normalization_near_zero(dtype):
    steps = np.array(list(np.ndindex(7, 7))) - 3
    assert_matches(l2_normalization(dtype, steps.shape), (steps + 3 if RESULTS[dtype] else steps * 5e-7).astype(dtype))


@given(st.sampled_from(list(RESULTS)), st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(0, 127))
def test_any_l2_normalization(dtype, shape, zero_point):
    assert_matches(l2_normalization(dtype, shape, zero_point))


@given(st.integers(1, 30), st.integers(0, 9), st.floats(0.5, 2), st.floats(0, 2), st.sampled_from([0.5, 0.75, 1.0]))
def test_local_response_normalization_follows_the_documented_window(channels, radius, bias, alpha, beta):
    m, x = Model(), random((2, 3, 2, channels))
    options = {"radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
    content = m.build(m.add("LOCAL_RESPONSE_NORMALIZATION", m.input(x.shape), **options))
    assert_same(tosajit.compile(content)(x), litert(content, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)(x))
