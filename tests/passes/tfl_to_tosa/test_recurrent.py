import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import seeds
from models import Model
from reference import assert_matches

import tosajit


class Cells(Model):
    """A model with random operands in one of the formats `float32`, `hybrid` and `int8`."""

    def __init__(self, format, seed):
        super().__init__()
        self.format, self.rng, self.integer = format, np.random.default_rng(seed), format == "int8"

    def scale(self, about):
        return float(np.float32(about * self.rng.uniform(0.7, 1.4)))

    def zero_point(self):
        return int(self.rng.integers(-30, 30))

    def numbers(self, shape, dtype, most, extent):
        if dtype == "float32":
            return self.constant(self.rng.uniform(-extent, extent, shape), dtype)
        return self.constant(self.rng.integers(-most, most, shape), dtype, (self.scale(extent / most), 0))

    def weights(self, *shape):
        return self.numbers(shape, "float32" if self.format == "float32" else "int8", 127, 2 / np.sqrt(shape[-1]))

    def vector(self, size, dtype, most):
        return self.numbers((size,), dtype if self.integer else "float32", most, 1)

    def source(self, *shape):
        return self.input(shape, "int8", (self.scale(0.01), self.zero_point())) if self.integer else self.input(shape)

    def state(self, shape, dtype, q):
        return self.tensor(shape, *((dtype, q) if self.integer else ()), variable=True)


def lstm(
    format, features=(), steps=5, batch=2, inputs=7, cells=12, cell_bits=4, activation="TANH", seed=0, hidden_zero=None
):
    """With `steps` None, the operator that takes one step."""
    m, outputs, first = Cells(format, seed), cells - cells // 3 * ("projection" in features), "cifg" not in features
    order = [batch] if steps is None else [steps, batch] if "time_major" in features else [batch, steps]

    def each(make, count=4, wanted=True):
        return [make() if wanted and (first or i) else None for i in range(count)]

    q = (m.scale(1 / 128), m.zero_point())
    hidden = (m.scale(1 / 128), hidden_zero or m.zero_point()) if "projection" in features else q
    operands = [
        m.source(*order, inputs),
        *each(lambda: m.weights(cells, inputs)),
        *each(lambda: m.weights(cells, outputs)),
        *each(lambda: m.vector(cells, "int16", 30000) if m.integer else m.weights(cells), 3, "peephole" in features),
        *each(lambda: m.vector(cells, "int32", 10**7 if "norm" in features else 5000)),
        m.weights(outputs, cells) if "projection" in features else None,
        m.vector(outputs, "int32", 2000) if "projection" in features else None,
        m.state((batch, outputs), "int8", q),
        m.state((batch, cells), "int16", (2.0 ** (cell_bits - 15), 0)),
        *each(lambda: m.vector(cells, "int16", 30000), 4, "norm" in features),
    ]
    options = {"fused_activation_function": activation, "asymmetric_quantize_inputs": "asymmetric" in features}
    options |= {"cell_clip": 0.7, "proj_clip": 0.3} if "clip" in features else {}
    if m.integer:
        gates = [m.tensor((0,), "int16", (m.scale(2**-12), 0)) for _ in range(4)]
        options |= {"q": q, "intermediates": [*gates, m.tensor((0,), "int8", hidden)]}
    if steps is None:
        return m.build(m.add("LSTM", *operands, **options))
    return m.build(m.add("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, time_major="time_major" in features, **options))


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


def svdf(format, batch=2, inputs=9, units=5, rank=2, memory=4, biased=True, asymmetric=False, seed=0):
    m, filters = Cells(format, seed), units * rank
    time = m.numbers((filters, memory), "int16", 500, 1) if m.integer else m.weights(filters, memory)
    bias = m.vector(units, "int32", 10**5) if biased else None
    state = m.state((batch, filters * memory), "int16", (m.scale(2**-13), 0))
    options = {"rank": rank, "fused_activation_function": "RELU", "asymmetric_quantize_inputs": asymmetric}
    q = (m.scale(0.03), m.zero_point()) if m.integer else None
    return m.build(
        m.add("SVDF", m.source(batch, inputs), m.weights(filters, inputs), time, bias, state, q=q, **options)
    )


@pytest.mark.parametrize("format", FORMATS)
def test_svdf(format):
    assert_matches(svdf(format), calls=6)


@given(
    st.sampled_from(FORMATS), st.tuples(*[st.integers(1, n) for n in (3, 20, 20, 3, 9)]), *[st.booleans()] * 2, seeds
)
def test_any_svdf(format, sizes, biased, asymmetric, seed):
    assert_matches(svdf(format, *sizes, biased, asymmetric, seed), calls=4)
