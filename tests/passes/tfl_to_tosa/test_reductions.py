import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_node import DTYPES, QUANTIZED, Input, cases, check, check_refused, given_as, noise, quantizations, tensors

NUMBERS = DTYPES[:-1]
TYPES = {
    "SUM": NUMBERS,
    "MEAN": NUMBERS,
    "REDUCE_MAX": DTYPES,
    "REDUCE_MIN": DTYPES,
    "REDUCE_ANY": ("bool",),
    "REDUCE_ALL": ("bool",),
}


def axes_of(x):
    rank = x.values.ndim
    return st.lists(st.integers(-rank, rank - 1), min_size=1, max_size=rank)


@pytest.mark.parametrize(("operator", "dtype"), [(name, dtype) for name in TYPES for dtype in TYPES[name]])
def test_each_type(operator, dtype):
    check(operator, noise((2, 3, 2, 21), dtype), [1, 2], keep_dims=False)


@pytest.mark.parametrize("operator", ["SUM", "MEAN", "REDUCE_MAX"])
@given(st.data(), st.booleans())
def test_drawn_axes_and_scales(operator, data, keep):
    x = data.draw(tensors(dtypes=TYPES[operator]))
    q = data.draw(quantizations(x.values.dtype.name, 2, 200)) if operator != "REDUCE_MAX" else None
    check(operator, x, data.draw(axes_of(x)), q=q, keep_dims=keep)


@cases(no_axes=((3, 4), []), scalar=((), [0]), repeated=((3, 4), [1, -1]), empty=((3, 0), [1]), long=((2, 5000), [1]))
def test_sum(case):
    check("SUM", noise(case[0]), np.int32(case[1]), keep_dims=False)


@given(st.data(), st.sampled_from(["float32", "int32", "int64"]), st.booleans())
def test_product(data, dtype, keep):
    x = Input(np.random.default_rng(0).choice([-2, -1, 1, 1, 3], (3, 2, 3)).astype(dtype))
    check("REDUCE_PROD", x, data.draw(axes_of(x)), keep_dims=keep)


@given(st.data(), st.sampled_from(["int8", "int16"]), st.sampled_from([[0], [2], [0, 2], [2, 0]]))
def test_quantized_product(data, dtype, axes):
    x = noise((2, 40, 3), dtype, data.draw(quantizations(dtype, 1.5, 2)))
    check("REDUCE_PROD", x, axes, q=data.draw(quantizations(dtype, 1, 4)), keep_dims=False)


@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
@given(st.data(), st.sampled_from(["int32", "int64"]))
def test_arg_extremes(operator, data, result):
    x = data.draw(tensors(dtypes=("float32", "int8", "uint8", "int32", "bool")))
    check(operator, x, data.draw(axes_of(x))[:1], dtype=result, output_type=result.upper())


@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED[:2], "int32"])
def test_the_first_among_equals_wins(operator, dtype):
    x = given_as(np.random.default_rng(0).integers(0, 3, (9, 70)), dtype)
    check(operator, x, 1, dtype="int32", output_type="INT32")


@given(st.data(), tensors(dtypes=("float32", "int32", "int64")), st.booleans(), st.booleans())
def test_cumsum(data, x, exclusive, reverse):
    check("CUMSUM", x, data.draw(axes_of(x))[0], exclusive=exclusive, reverse=reverse)


def test_long_cumsum():
    check("CUMSUM", noise((2, 3001), "int32"), 1, exclusive=False)


def test_refusals():
    check_refused("depends on data", "SUM", noise((3, 4)), given_as([0], "int32"))
    check_refused("axis from -2 to 1, found 2", "REDUCE_MAX", noise((3, 4)), [2])
