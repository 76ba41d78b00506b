import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from reference import assert_matches, random

import tosajit

RESULTS = {
    ("float32", "float32"): None,
    ("int8", "int8"): (1 / 256, -128),
    ("uint8", "uint8"): (1 / 256, 0),
    ("int8", "int16"): (1 / 65536, -32768),
    ("uint8", "int16"): (1 / 65536, -32768),
    ("int16", "int16"): (1 / 32768, 0),
}
LOG_RESULTS = {"float32": None, "int8": (1 / 16, 127), "uint8": (1 / 16, 255)}


def source(m, shape, dtype, scale):
    return m.input(shape, dtype, {"float32": None, "int16": (scale / 256, 0)}.get(dtype, (scale, 7)))


def softmax(types, shape, scale=0.1, beta=1.0):
    m = Model()
    return m.build(m.add("SOFTMAX", source(m, shape, types[0], scale), dtype=types[1], q=RESULTS[types], beta=beta))


def log_softmax(dtype, shape, scale):
    m = Model()
    return m.build(m.add("LOG_SOFTMAX", source(m, shape, dtype, scale), q=LOG_RESULTS[dtype]))


@pytest.mark.parametrize("types", RESULTS, ids="-".join)
def test_softmax_is_over_the_last_axis(types):
    assert_matches(softmax(types, (40, 2, 3), 0.03, beta=0.7))


@pytest.mark.parametrize("scale", [1e-4, 0.0625, 0.3, 7.0, 100.0])
def test_exponentials_are_the_kernels_own(scale):
    assert_matches(softmax(("int8", "int16"), (500, 16), scale))


@pytest.mark.parametrize("classes", [511, 512, 1001, 4096, 30000])
@pytest.mark.parametrize(("dtype", "steps"), [("int8", 256), ("int16", 65536)])
def test_flat_logits_where_the_reference_aborts(classes, dtype, steps):
    (y,) = tosajit.compile(softmax(("int8", dtype), (1, classes)))(np.full((1, classes), 5, np.int8))
    assert np.abs(y.astype(int) + steps // 2 - steps / classes).max() <= 0.5


def test_a_long_row_with_a_small_sum_keeps_every_bit():
    assert_matches(softmax(("int8", "int16"), (2, 5000), 0.2))


def test_large_float_logits():
    assert_matches(softmax(("float32", "float32"), (1, 3)), np.float32([[1e4, -np.inf, 9999]]))


@pytest.mark.parametrize("dtype", LOG_RESULTS)
@pytest.mark.parametrize("scale", [0.003, 0.06, 0.5])
def test_log_softmax(dtype, scale):
    assert_matches(log_softmax(dtype, (3000, 9), scale))


def test_log_softmax_of_a_long_flat_row():
    (y,) = tosajit.compile(log_softmax("int8", (1, 10000), 0.1))(np.zeros((1, 10000), np.int8))
    assert (y == 127 - round(16 * np.log(10000))).all()


shapes, scales = st.lists(st.integers(1, 40), min_size=1, max_size=3), st.floats(-9, 2).map(lambda e: 2.0**e)


@given(st.sampled_from(list(RESULTS)), shapes, scales, st.floats(0.25, 4))
def test_any_softmax(types, shape, scale, beta):
    assert_matches(softmax(types, shape, scale, beta))


@given(st.sampled_from(list(LOG_RESULTS)), shapes, scales)
def test_any_log_softmax(dtype, shape, scale):
    assert_matches(log_softmax(dtype, shape, scale), random(shape, dtype))
