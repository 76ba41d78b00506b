import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_node import (
    EDGES,
    Input,
    all_pairs,
    check,
    check_each,
    check_fails,
    check_refused,
    every,
    given_as,
    noise,
    quantizations,
    run,
)

UNARY = ["ABS", "NEG", "SIGN", "SQUARE", "CEIL", "FLOOR", "ROUND", "EXP", "LOG", "SQRT", "RSQRT", "SIN", "COS"]
SIGNED = st.sampled_from(["int8", "int16"])


@pytest.mark.parametrize("operator", UNARY)
def test_float(operator):
    check(operator, Input(np.linspace(-10, 10, 801, dtype=np.float32)))
    check_each(operator, Input(EDGES))


def test_round_sends_ties_to_even():
    check_each("ROUND", given_as([0.49999997, -0.49999997, 1.5, -1.5, 4194304.5, 8388607.5, 8388609], "f4"), rtol=0)


def test_sqrt_of_a_square_is_exact():
    check_each("SQRT", Input(np.arange(4096, dtype=np.float32) ** 2), rtol=0)


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [("ABS", "int16"), ("ABS", "int32"), ("SIGN", "int32"), *(("NEG", f"int{bits}") for bits in (8, 16, 32, 64))],
)
def test_plain_integers(operator, dtype):
    check(operator, every(dtype) if dtype in ("int8", "int16") else given_as(range(-20, 20), dtype))


@pytest.mark.parametrize("operator", ["ABS", "EXP", "LOG"])
@given(st.data(), SIGNED)
def test_quantized(operator, data, dtype):
    check(operator, every(dtype, data.draw(quantizations(dtype, 1, 9))), q=data.draw(quantizations(dtype)))


@pytest.mark.parametrize("operator", ["SQRT", "RSQRT"])
@given(st.data(), SIGNED)
def test_quantized_roots(operator, data, dtype):
    q = data.draw(quantizations(dtype))
    check(operator, every(dtype, q, start=q[1]), q=data.draw(quantizations(dtype, 1, 10)))


def test_quantized_root_of_a_negative_number_is_that_of_zero():
    x = given_as([-100, 0], "int8", (0.1, 0))
    assert run("SQRT", x).tolist() == [0, 0]
    assert run("RSQRT", x).tolist() == [127, 127]


def test_pow():
    check_each("POW", *all_pairs(given_as(np.linspace(-4, 4, 33), "f4"), given_as(np.linspace(-5, 5, 41), "f4")))
    check_each("POW", *all_pairs(Input(EDGES), Input(EDGES)))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, -1, -2, 0.5, 1.5, 21])
def test_pow_with_a_constant_exponent(exponent):
    check_each("POW", given_as(np.linspace(-4, 4, 33), "float32"), np.full((2, 1), exponent, np.float32))


def test_integer_pow():
    check("POW", *all_pairs(given_as(range(-8, 9), "int32"), given_as(range(11), "int32")))
    check("POW", *all_pairs(given_as([-1, 0, 1], "int32"), given_as([30, 31, 32, 63, 64, 1001], "int32")))
    check("POW", noise((9,), "int32"), 3)
    check("POW", noise((9,), "int32"), given_as(44, "int32"))  # which wraps around


def test_integer_pow_takes_no_negative_exponent():
    check_fails("Power:0", "POW", given_as([2, 2], "int32"), given_as([1, -1], "int32"))
    check_refused("negative exponent", "POW", given_as([2, 2], "int32"), [1, -1])


def test_atan2():
    check_each("ATAN2", noise((999,)), noise((999,), seed=1))
    y, x = np.meshgrid(EDGES, EDGES)
    check_each("ATAN2", Input(y), Input(x))
