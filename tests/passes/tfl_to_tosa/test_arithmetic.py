import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_node import (
    EDGES,
    QUANTIZED,
    Input,
    all_pairs,
    broadcastable,
    build,
    cases,
    check,
    check_each,
    check_fails,
    check_refused,
    every,
    given_as,
    noise,
    quantizations,
)
from reference import litert

import tosajit

TYPES = {
    "ADD": ("float32", *QUANTIZED, "int32", "int64"),
    "SUB": ("float32", *QUANTIZED, "int32", "int64"),
    "MUL": ("float32", *QUANTIZED, "int32", "int64"),
    "MAXIMUM": ("float32", *QUANTIZED, "int32", "int64"),
    "MINIMUM": ("float32", *QUANTIZED, "int32", "int64"),
    "SQUARED_DIFFERENCE": ("float32", "int8", "int32"),
}
PLAIN, GENERAL = {"fused_activation_function": "NONE"}, {"pot_scale_int16": False}


def options(operator):
    return {"ADD": GENERAL, "SUB": GENERAL, "MUL": PLAIN, "DIV": PLAIN}.get(operator, {})


@pytest.mark.parametrize(("operator", "dtype"), [(name, dtype) for name in TYPES for dtype in TYPES[name]])
def test_each_type(operator, dtype):
    q = (0.3, 5) if operator == "SQUARED_DIFFERENCE" and dtype == "int8" else None
    check(operator, noise((2, 3, 19), dtype), noise((3, 1), dtype, constant=True), q=q, **options(operator))


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"])
@given(st.data(), broadcastable())
def test_drawn_shapes_and_scales(operator, data, pair):
    dtype = data.draw(st.sampled_from(TYPES[operator]))
    a, b = (noise(shape, dtype, data.draw(quantizations(dtype)), seed) for seed, shape in enumerate(pair))
    check(operator, a, b, q=data.draw(quantizations(dtype, 8, 100)), **options(operator))


@pytest.mark.parametrize("operator", ["SUB", "MUL", "SQUARED_DIFFERENCE"])
def test_all_pairs_of_int8(operator):
    pairs = all_pairs(every("int8", (0.031, -20)), every("int8", (0.077, 101)))
    check(operator, *pairs, q=(0.21, -60), **options(operator))


@pytest.mark.parametrize("operator", ["ADD", "SUB"])
@cases(first_finer=(-15, -12, True), second_finer=(-12, -14, True), same=(-12, -12, True), option_off=(-15, -12, False))
def test_int16_with_scales_that_are_powers_of_two(operator, case):
    a, b = (noise((999,), "int16", (2.0**exponent, 0), seed) for seed, exponent in enumerate(case[:2]))
    check(operator, a, b, q=(2**-12, 0), pot_scale_int16=case[2])


@pytest.mark.parametrize("operator", ["ADD", "MUL"])
def test_int16_without_a_scale(operator):
    check(operator, given_as([3, -170, 30000], "int16"), given_as([5, 150, 30000], "int16"), **PLAIN)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_mul_from_int16_to_8_bits(dtype):
    a, b = (noise((999,), "int16", (2**-15, 0), seed) for seed in (0, 1))
    check("MUL", a, b, dtype=dtype, q=(2**-7, 128 * (dtype == "uint8")), **PLAIN)


def test_int64_beyond_32_bits():
    check("MUL", given_as([1 << 40, -(1 << 33)], "int64"), given_as([3, 1 << 20], "int64"), **PLAIN)


def test_a_mask_of_infinities_gives_finite_numbers():
    check_each("ADD", noise((3,)), np.float32([0, -np.inf, np.inf]), **PLAIN)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_add_n(dtype):
    check("ADD_N", *(noise((3, 7), dtype, seed=seed) for seed in range(4)))


def nonzero(x):
    return Input(x.values[x.values != (x.q[1] if x.q else 0)], x.q)


def test_div_at_the_edges():
    check_each("DIV", *all_pairs(Input(EDGES), Input(EDGES)), **PLAIN)


def test_div_gives_whole_quotients_exactly():
    divisors = np.arange(1, 200, dtype=np.float32)
    multiples = np.arange(-20, 20, dtype=np.float32)[:, None] * divisors
    check_each("DIV", Input(multiples), Input(divisors), rtol=0, **PLAIN)
    check_each("DIV", Input(multiples), divisors, rtol=0, **PLAIN)


@given(st.data(), st.sampled_from(QUANTIZED))
def test_quantized_div(data, dtype):
    """For a quotient of less than a step the reference can shift by more than 31 bits, which C leaves undefined."""
    a, b = (noise((200,), dtype, data.draw(quantizations(dtype, 4, 16)), seed) for seed in (0, 1))
    scale, zero_point = data.draw(quantizations(dtype, 2, 8))
    pairs = all_pairs(a, nonzero(b))
    content, inputs = build("DIV", *pairs, q=(scale, zero_point), **PLAIN)
    (ours,), (theirs,) = tosajit.compile(content)(*inputs), litert(content)(*inputs)
    steps = np.divide(*((x.values.astype(int) - x.q[1]) * x.q[0] for x in pairs)) / scale
    small = np.abs(steps) < 1
    np.testing.assert_array_equal(ours[~small], theirs[~small])
    exact = np.clip(steps + zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_allclose(ours[small], exact[small], rtol=0, atol=0.501)


@cases(
    div=("DIV", "int32"),
    floor_div=("FLOOR_DIV", "int32"),
    floor_div_int8=("FLOOR_DIV", "int8"),
    floor_div_int16=("FLOOR_DIV", "int16"),
    floor_mod=("FLOOR_MOD", "int32"),
    floor_mod_int8=("FLOOR_MOD", "int8"),
    floor_mod_int16=("FLOOR_MOD", "int16"),
    floor_mod_int64=("FLOOR_MOD", "int64"),
)
def test_integer_division_with_each_sign(case):
    operator, dtype = case
    pairs = all_pairs(given_as(range(-50, 50), dtype), nonzero(given_as(range(-9, 10), dtype)))
    check(operator, *pairs, **options(operator))


@pytest.mark.parametrize("operator", ["FLOOR_DIV", "FLOOR_MOD"])
@cases(
    whole_numbers=(np.arange(-300, 300), np.arange(-60, 60)),
    tenths=(np.arange(-200, 200) / 10, np.arange(-30, 30) / 10),
    wide_range=(np.geomspace(1e-3, 1e4, 300) * np.resize([1, -1], 300), np.geomspace(1e-3, 1e4, 70)),
)
def test_float_floor_division_is_exact(operator, case):
    check_each(operator, *all_pairs(given_as(case[0], "float32"), nonzero(given_as(case[1], "float32"))), rtol=0)


def test_float_remainder_of_large_quotients():
    dividends, divisors = np.geomspace(1e6, 1e12, 200), [0.1, np.pi, -7, 1000]
    check_each("FLOOR_MOD", *all_pairs(given_as(dividends, "float32"), given_as(divisors, "float32")), rtol=0)


def test_float_floor_division_at_the_edges():
    edges = given_as([0, 1.5, -1.5, np.inf, -np.inf, np.nan], "float32")
    check_each("FLOOR_MOD", *all_pairs(edges, edges))
    check_each("FLOOR_DIV", *all_pairs(edges, nonzero(edges)))


@cases(div=("DIV", "int32", "Div:0"), quantized=("DIV", "int8", "Div:0"), mod=("FLOOR_MOD", "int32", "FloorMod:0"))
def test_division_by_zero_fails_the_run(case):
    operator, dtype, layer = case
    q = (0.1, 0) if dtype == "int8" else None
    check_fails(layer, operator, given_as([4, 5], dtype, q), given_as([2, 0], dtype, q), **options(operator))


def test_refusals():
    check_refused(r"cannot broadcast \[3\] with \[4\]", "ADD", noise((3,)), noise((4,)))
    check_refused("one type, found int8 and uint8", "MUL", noise((3,), "int8"), noise((3,), "uint8"))
    check_refused("divides by zero", "FLOOR_DIV", noise((2,), "int32"), [1, 0])
