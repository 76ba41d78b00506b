import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from one_node import (
    DTYPES,
    EDGES,
    QUANTIZED,
    Input,
    all_pairs,
    broadcastable,
    cases,
    check,
    every,
    given_as,
    noise,
    quantizations,
)
from reference import assert_matches

import tosajit

COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]


@pytest.mark.parametrize("operator", COMPARISONS)
@cases(
    float32=Input(EDGES),
    int32=given_as([-(2**31), -1, 0, 1, 2**31 - 1], "int32"),
    int64=given_as([-(2**63), -(2**32), 0, 1, 2**32, 2**63 - 1], "int64"),
    fine_int8=every("int8", (0.001, 7)),
)
def test_comparisons(operator, case):
    check(operator, *all_pairs(case, case), dtype="bool")


@given(st.data(), st.sampled_from(COMPARISONS), st.sampled_from(QUANTIZED))
def test_quantized_comparisons(data, operator, dtype):
    a, b = (noise((300,), dtype, data.draw(quantizations(dtype, 0.3, 30)), seed) for seed in (0, 1))
    check(operator, *all_pairs(a, b), dtype="bool")


@pytest.mark.parametrize("operator", ["EQUAL", "NOT_EQUAL", "LOGICAL_AND", "LOGICAL_OR"])
def test_booleans(operator):
    check(operator, *all_pairs(noise((5,), "bool"), noise((37,), "bool")))


def test_logical_not():
    check("LOGICAL_NOT", noise((3, 37), "bool"))


@given(st.sampled_from(DTYPES), broadcastable())
def test_select_v2(dtype, pair):
    a, b = noise(pair[0], dtype), noise(pair[1], dtype, seed=1)
    shape = np.broadcast_shapes(*pair)
    check("SELECT_V2", noise(pair[1], "bool", seed=2), a, b, dtype=dtype, q=a.q, shape=shape)


@cases(each=(4, 4), rows=(4,), scalar=())
def test_select(case):
    check("SELECT", noise(case, "bool"), noise((4, 4)), noise((4, 4), seed=1), dtype="float32")


@pytest.mark.parametrize("dtype", [*QUANTIZED, "int32"])
def test_bits(dtype):
    x = Input(noise((50,), dtype).values)
    check("BITWISE_XOR", *all_pairs(x, x))
    check("RIGHT_SHIFT", *all_pairs(x, Input(np.arange(-2, 35).astype(dtype))))


def test_an_int64_from_arg_max_stays_in_standard_tosa():
    m = Model()
    best = m.add("ARG_MAX", m.input((20, 3)), 1, dtype="int64", output_type="INT64")
    is_first = m.add("EQUAL", best, np.int64(0), dtype="bool")
    content = m.build(m.add("SELECT_V2", is_first, np.int64(-1), best, dtype="int64"))
    assert_matches(content)
    assert not any(node.custom_ops for node in tosajit.check(content))
