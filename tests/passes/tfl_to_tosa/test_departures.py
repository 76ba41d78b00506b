"""Cases in which the reference overflows or reads outside a tensor, each with the right answer."""

import numpy as np
import pytest
from models import Model
from one_node import Input, all_pairs, cases, check, every, noise, run
from reference import assert_same

import tosajit

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "VALID"}


def codes(real, scale, dtype):
    bounds = np.iinfo(dtype)
    return np.clip(np.round(real / float(np.float32(scale))), bounds.min, bounds.max).astype(dtype)


def reals(x):
    return (x.values.astype(np.float64) - x.q[1]) * float(np.float32(x.q[0]))


def test_hybrid_depthwise_with_one_scale_uses_it_for_every_channel():
    weights = Input(np.full((1, 1, 1, 4), 100, np.int8), (0.01, 0), constant=True)
    y = run("DEPTHWISE_CONV_2D", Input(np.ones((1, 1, 1, 4), np.float32)), weights, np.zeros(4, np.float32), **WINDOW)
    np.testing.assert_allclose(y.ravel(), [1, 1, 1, 1], rtol=1e-6)


def test_a_hybrid_weight_of_minus_128_keeps_its_sign():
    weights = Input(np.full((4, 16), -128, np.int8), (1.0, 0), constant=True)
    y = run("FULLY_CONNECTED", Input(np.full((1, 16), -1, np.float32)), weights, None)
    np.testing.assert_allclose(y.ravel(), [16 * 128] * 4, rtol=1e-6)


@pytest.mark.parametrize("depth", [8, 16, 44])
def test_a_recurrent_weight_of_minus_128_keeps_its_sign(depth):
    m = Model()
    lowest, zeros = (m.constant(np.full((4, n), w, np.int8), q=(1.0, 0)) for n, w in ((depth, -128), (4, 0)))
    y = m.add("RNN", m.input((1, depth)), lowest, zeros, np.zeros(4, np.float32), m.tensor((1, 4), variable=True))
    (found,) = tosajit.compile(m.build(y))(np.full((1, depth), -1, np.float32))
    np.testing.assert_allclose(found.ravel(), [depth * 128] * 4, rtol=1e-6)


@pytest.mark.parametrize("operator", ["SUM", "MEAN"])
@pytest.mark.parametrize("count", [65_536, 70_000])
def test_an_int16_sum_past_31_bits(operator, count):
    x = Input(np.repeat(np.int16([[32000], [-32000], [300]]), count, axis=1), (1.0, 0))
    y = run(operator, x, [1], q=(count if operator == "SUM" else 1.0, 0), keep_dims=False)
    assert y.tolist() == [32000, -32000, 300]


@pytest.mark.parametrize("operator", ["SUM", "MEAN"])
def test_a_long_sum_that_fits_rounds_as_in_the_reference(operator):
    check(operator, noise((8, 70_000), "int16"), [1], q=(0.1 if operator == "SUM" else 2e-6, 0), keep_dims=False)


def test_an_int16_pool_past_31_bits():
    x = Input(np.full((1, 350, 200, 1), 32767, np.int16), (1.0, 0))
    assert run("AVERAGE_POOL_2D", x, filter_height=350, filter_width=200, **WINDOW).item() == 32767


@cases(convolution=("CONV_2D", (1, 1, 1), WINDOW), dense=("FULLY_CONNECTED", (1,), {"keep_num_dims": False}))
def test_an_int16_product_past_31_bits_with_an_int32_bias(case):
    operator, outer, options = case
    weights = Input(np.full((*outer, 1000), 127, np.int8), (1.0, 0), constant=True)
    bias = Input(np.int32([7]), (1.0, 0), constant=True)
    for value, expected in (32767, 4161), (-32767, -4161), (100, 13):
        x = Input(np.full((*outer, 1000), value, np.int16), (1.0, 0))
        assert run(operator, x, weights, bias, q=(1e6, 0), **options).item() == expected


def test_hard_swish_of_inputs_far_below_one_step():
    assert not run("HARD_SWISH", every("int8", (1e-5, 0)), q=(0.05, 0)).any()


def test_int8_bilinear_stays_in_its_row():
    x = Input(np.int8([[10] * 3, [100] * 3]).reshape(1, 2, 3, 1), (1.0, 0))
    y = run("RESIZE_BILINEAR", x, [2, 1200], half_pixel_centers=True)
    assert [np.unique(row).tolist() for row in y[0]] == [[10], [100]]


@pytest.mark.parametrize("scales", [(1.5, 1.5), (2.0, 3.0), (30_000.0, 20_000.0), (1e36, 0.1)])
def test_int8_greater_with_scales_above_1(scales):
    a, b = all_pairs(every("int8", (scales[0], 3)), every("int8", (scales[1], -5)))
    np.testing.assert_array_equal(run("GREATER", a, b, dtype="bool"), reals(a) > reals(b))


@cases(
    mul=("MUL", np.multiply, 1e15, 3e15, 1.0),
    steep_mul=("MUL", np.multiply, 100.0, 100.0, 1.0),
    add=("ADD", np.add, 0.25, 1e36, 0.25),
    sub=("SUB", np.subtract, 1e36, 0.25, 0.25),
    squared=("SQUARED_DIFFERENCE", lambda a, b: (a - b) ** 2, 1e15, 1e15, 1.0),
)
@pytest.mark.parametrize("opt_level", [0, 2])
def test_two_operands_with_a_huge_ratio_of_scales(case, opt_level):
    operator, formula, *scales = case
    a, b = all_pairs(every("int8", (scales[0], 3)), every("int8", (scales[1], -5)))
    m = Model()
    y = m.add(operator, m.input((256, 1), "int8", a.q), m.input((1, 256), "int8", b.q), q=(scales[2], 0))
    got = tosajit.compile(m.build(y), opt_level=opt_level)(a.values, b.values)
    assert_same(got, [codes(formula(reals(a), reals(b)), scales[2], "int8")])


@cases(
    quantize=("QUANTIZE", [], {}, lambda x: x),
    relu=("RELU", [], {}, lambda x: np.maximum(x, 0)),
    leaky=("LEAKY_RELU", [], {"alpha": 0.5}, lambda x: x),
    sum=("SUM", [[1]], {"keep_dims": True}, lambda x: x),
    mean=("MEAN", [[1]], {"keep_dims": True}, lambda x: x),
)
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_one_operand_with_a_huge_ratio_of_scales(case, dtype):
    operator, others, options, formula = case
    x = Input(np.array([[-128], [-1], [0], [1], [127]], dtype), (3e30, 0))
    assert_same([run(operator, x, *others, q=(1.0, 0), **options)], [codes(formula(reals(x)), 1, dtype)])


@cases(convolution=("CONV_2D", (1, 1), WINDOW), dense=("FULLY_CONNECTED", (), {"keep_num_dims": False}))
@pytest.mark.parametrize(("dtype", "bias"), [("int8", "int32"), ("int16", "int32"), ("int16", "int64")])
def test_one_channel_with_a_huge_ratio_of_scales(case, dtype, bias):
    operator, inner, options = case
    scales = np.array([3e30, 2.0**13, 0.25])
    x = Input(np.array([-120, -4, 0, 4, 120], dtype).reshape(5, *inner, 1), (1.0, 0))
    weights = Input(np.ones((3, *inner, 1), np.int8), (scales, 0), constant=True)
    y = run(operator, x, weights, np.zeros(3, bias), **options)
    assert_same([y], [codes(reals(x) * scales, 1, dtype)])


@pytest.mark.parametrize("scale", [1e-40, 0.02, 1.3344406e36, 3e38])
@pytest.mark.parametrize("constant", [False, True])
def test_quantize_saturates_at_any_scale(scale, constant):
    with np.errstate(over="ignore"):
        x = np.float32([*(np.arange(-260, 9) * 1.01 * scale), 3.4e38, -3.4e38, np.inf, -np.inf, np.nan])
        steps = (x / np.float32(scale)).astype(np.float64)
    expected = np.clip(np.nan_to_num(np.trunc(steps + np.copysign(0.5, steps)), nan=-1000) + 127, -128, 127)
    y = run("QUANTIZE", Input(x, constant=constant), dtype="int8", q=(scale, 127))
    assert_same([y], [expected.astype(np.int8)])
