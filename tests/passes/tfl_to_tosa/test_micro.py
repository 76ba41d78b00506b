"""The operators whose integers tflite-micro computes otherwise than LiteRT's reference kernels."""

import numpy as np
import pytest
from cells import Cells, lstm
from layers import layer_input, weighted
from micro import assert_matches_micro, needs_micro
from models import Model
from one_node import build, cases, every, noise
from reference import assert_matches

import tosajit

pytestmark = needs_micro


@pytest.mark.parametrize("format", ["int8", "int8_per_channel", "int16", "int16_per_channel", "int16_bias32"])
def test_fully_connected(format):
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (3000, 19), format, rng)
    weights, bias, options = weighted(m, x, format, (11, 19), 0, rng)
    assert_matches_micro(m.build(m.add("FULLY_CONNECTED", x, weights, bias, keep_num_dims=False, **options)))


def test_transposed_convolution_has_long_sums_whatever_the_option():
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (1, 20, 20, 4), "int16_bias32", rng)
    weights, _, options = weighted(m, x, "int16_bias32", (8, 2, 2, 4), 0, rng)
    options |= {"dtype": "int16", "padding": "SAME", "stride_w": 1, "stride_h": 1}
    assert_matches_micro(m.build(m.add("TRANSPOSE_CONV", [1, 20, 20, 8], weights, x, **options)))


FINE = noise((999,), "int16", (2**-15, 0))


@cases(
    relu6_int8=("RELU6", [every("int8", (0.07, -20))], {"q": (0.03, -128)}),
    relu6_int16=("RELU6", [every("int16", (3e-4, 0))], {"q": (2e-4, 0)}),
    logistic=("LOGISTIC", [every("int8", (4.2, 5))], {"q": (1 / 256, -128)}),
    logistic_on_another_scale=("LOGISTIC", [every("int8", (0.07, 5))], {"q": (1 / 200, -128)}),
    tanh=("TANH", [every("int8", (20.0, 5))], {"q": (1 / 128, 0)}),
    tanh_on_another_scale=("TANH", [every("int8", (0.03, -9))], {"q": (1 / 100, 3)}),
    elu=("ELU", [every("int8", (1e-7, 5))], {"q": (1.1e-7, 0)}),
    softmax=("SOFTMAX", [noise((3000, 20), "int16")], {"q": (2**-15, 0), "beta": 0.7}),
    add_of_powers_of_two=("ADD", [noise((999,), "int16", (2**-12, 0), seed=1), FINE], {"pot_scale_int16": True}),
    space_to_batch=("SPACE_TO_BATCH_ND", [noise((1, 4, 4, 2), "int8"), [2, 2], [[1, 1], [2, 0]]], {}),
)
def test_each_rounding_gives_its_own_runtimes_integers(case):
    operator, operands, options = case
    content, inputs = build(operator, *operands, **options)
    assert_matches_micro(content, *inputs)
    with pytest.raises(AssertionError, match="not equal"):
        assert_matches_micro(content, *inputs, rounding="reference")


@pytest.mark.parametrize(("features", "cell_bits"), [((), 0), ((), 4), (("clip", "time_major"), 6)])
def test_lstm(features, cell_bits):
    assert_matches_micro(lstm("int8", features, steps=60, cells=32, cell_bits=cell_bits), calls=2)


def test_lstm_that_micro_lacks_keeps_the_references_rule():
    assert_matches(lstm("int8", ["peephole"]), calls=2, rounding="micro")


@pytest.mark.parametrize("rounding", ["micro", "reference"])
def test_int16_lstm_which_only_micro_runs(rounding):
    assert_matches_micro(lstm("int16", ["clip"], steps=20), calls=2, rounding=rounding)


def test_int16_lstm_must_be_plain():
    with pytest.raises(tosajit.Error, match="no peephole, projection or normalization for an input of type int16"):
        tosajit.compile(lstm("int16", ["peephole"]))


@pytest.mark.parametrize(("dtype", "step", "zero_point"), [("int16", 2**-13, 0), ("int8", 0.03, 0), ("int8", 0.02, 9)])
def test_svdf(dtype, step, zero_point):
    m = Cells("int8", 0)
    time, state = m.numbers((10, 4), dtype, 127, 1), m.state((20, 40), dtype, (step, zero_point))
    bias = m.constant(m.rng.integers(-999, 999, 5), "int32", (step * time.q[0], 0))
    y = m.add("SVDF", m.source(20, 9), m.weights(10, 9), time, bias, state, q=m.activations(0.03), rank=2)
    assert_matches_micro(m.build(y), calls=6)
