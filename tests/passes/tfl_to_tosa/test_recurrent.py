import numpy as np
import pytest
from cells import Cells, lstm, svdf
from hypothesis import given
from hypothesis import strategies as st
from layers import seeds
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

FORMATS = ["float32", "hybrid", "int8"]
FEATURES = ("cifg", "peephole", "projection", "norm", "clip", "time_major", "asymmetric")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "features",
    [(), ("cifg", "time_major"), ("peephole", "clip"), ("projection", "asymmetric"), ("norm",), FEATURES],
    ids=lambda features: "-".join(features) or "plain",
)
def test_sequence_lstm(format, features):
    assert_matches(lstm(format, features), calls=3)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("features", [(), FEATURES[1:]], ids=["plain", "full"])
def test_one_step_lstm(format, features):
    assert_matches(lstm(format, features, steps=None), calls=4)


@pytest.mark.parametrize("activation", ["RELU", "RELU_N1_TO_1"])
def test_lstm_activation(activation):
    assert_matches(lstm("float32", activation=activation))


@pytest.mark.parametrize("order", ["time_major", "batch_major"])
def test_integer_peephole_with_fewer_outputs_than_cells(order):
    assert_matches(lstm("int8", ("peephole", "projection", order), batch=3), calls=2)


@pytest.mark.parametrize("zero_point", [-128, 127])
def test_integer_projection_at_the_extreme_zero_points(zero_point):
    assert_matches(lstm("int8", ["projection"], hidden_zero=zero_point), calls=2)


@pytest.mark.parametrize("cell_bits", [0, 6])
def test_integer_cell_formats(cell_bits):
    assert_matches(lstm("int8", steps=200, cells=32, cell_bits=cell_bits))


def test_code_does_not_grow_with_the_sequence():
    short, long = (str(tosajit.lower(tosajit.load(lstm("float32", steps=steps)), to="tosa")) for steps in (3, 3000))
    assert long.count("tosa.conv2d") == short.count("tosa.conv2d") == 2


def test_lstm_state_must_fit_the_batch():
    with pytest.raises(tosajit.Error, match=r"expected a state of f32\[3, 12\], found f32\[2, 12\]"):
        tosajit.compile(lstm("float32"), input_shapes={0: (3, 5, 7)})


@given(st.sampled_from(FORMATS), st.sets(st.sampled_from(FEATURES)), *[st.integers(1, n) for n in (4, 3, 20)], seeds)
def test_any_lstm(format, features, steps, batch, inputs, seed):
    assert_matches(lstm(format, features, steps, batch, inputs, cells=3 + seed % 17, seed=seed), calls=2)


@pytest.mark.parametrize("format", FORMATS[:2])
@pytest.mark.parametrize(
    ("operator", "order", "options"),
    [
        ("RNN", (2,), {"asymmetric_quantize_inputs": True}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", (2, 5), {"time_major": False}),
    ],
)
def test_rnn(format, operator, order, options):
    m = Cells(format, 0)
    operands = m.source(*order, 6), m.weights(9, 6), m.weights(9, 9), m.vector(9, "", 0), m.state((2, 9), "", None)
    assert_matches(m.build(m.add(operator, *operands, fused_activation_function="TANH", **options)), calls=3)


@pytest.mark.parametrize("format", FORMATS)
def test_svdf(format):
    assert_matches(svdf(format), calls=6)


@given(
    st.sampled_from(FORMATS), st.tuples(*[st.integers(1, n) for n in (3, 20, 20, 3, 9)]), *[st.booleans()] * 2, seeds
)
def test_any_svdf(format, sizes, biased, asymmetric, seed):
    assert_matches(svdf(format, *sizes, biased, asymmetric, seed), calls=4)


@pytest.mark.parametrize("seed", range(3))
def test_svdf_combines_its_scales_in_float64(seed):
    """The ratio is 1.5 in float32, and in float64 just beside it."""
    m, (a, b) = Model(), np.random.default_rng(seed).uniform(0.5, 1, 2).astype(np.float32).tolist()
    q = (a * b / 1.5, 0)
    x, state = m.input((256, 1), "int8", (a, 0)), m.tensor((256, 1), "int16", q, variable=True)
    weights = m.constant([[1]], "int8", (b, 0)), m.constant([[1]], "int16", (1, 0))
    y = m.add("SVDF", x, *weights, None, state, q=q, rank=1, fused_activation_function="RELU")
    assert_matches(m.build(y), np.arange(-128, 128, dtype=np.int8)[:, None])


@pytest.mark.parametrize("cells", [15, 16, 31])
def test_integer_peephole_on_ties(cells):
    """Small weights on a large scale leave few bits to shift out, so that ties are common."""
    assert_matches(lstm("int8", ["peephole"], steps=1000, cells=cells, peephole_range=8))


@pytest.mark.parametrize("cell_bits", [0, 4, 6])
def test_integer_lstm_for_a_microcontroller_has_no_large_tables(cell_bits):
    content, x = lstm("int8", steps=200, cell_bits=cell_bits), random((2, 200, 7), "int8")
    module = tosajit.lower(content, to="tosa", target="thumbv7em-none-eabihf", cpu="cortex-m4")
    assert "65536x" not in str(module)
    assert_same(tosajit.compile(module)(x), litert(content)(x))
