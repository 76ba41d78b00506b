"""Recurrent layers with random operands."""

import numpy as np
from models import Model


class Cells(Model):
    """A model with random operands in one of the formats `float32`, `hybrid`, `int8` and `int16`."""

    def __init__(self, format, seed):
        super().__init__()
        self.format, self.rng, self.integer = format, np.random.default_rng(seed), format.startswith("int")

    def scale(self, about):
        return float(np.float32(about * self.rng.uniform(0.7, 1.4)))

    def zero_point(self):
        return int(self.rng.integers(-30, 30))

    def activations(self, step):
        """The quantization whose range is about that of an int8 with this step."""
        return (self.scale(step / 256), 0) if self.format == "int16" else (self.scale(step), self.zero_point())

    def numbers(self, shape, dtype, most, extent):
        if dtype == "float32":
            return self.constant(self.rng.uniform(-extent, extent, shape), dtype)
        return self.constant(self.rng.integers(-most, most, shape), dtype, (self.scale(extent / most), 0))

    def weights(self, *shape):
        return self.numbers(shape, "float32" if self.format == "float32" else "int8", 127, 2 / np.sqrt(shape[-1]))

    def vector(self, size, dtype, most):
        return self.numbers((size,), dtype if self.integer else "float32", most, 1)

    def source(self, *shape):
        return self.input(shape, self.format, self.activations(0.01)) if self.integer else self.input(shape)

    def state(self, shape, dtype, q):
        return self.tensor(shape, *((dtype, q) if self.integer else ()), variable=True)


def lstm(
    format,
    features=(),
    steps=5,
    batch=2,
    inputs=7,
    cells=12,
    cell_bits=4,
    activation="TANH",
    seed=0,
    hidden_zero=None,
    peephole_range=30000,
):
    """With `steps` None, the operator that takes one step."""
    m, outputs, first = Cells(format, seed), cells - cells // 3 * ("projection" in features), "cifg" not in features
    order = [batch] if steps is None else [steps, batch] if "time_major" in features else [batch, steps]

    def each(make, count=4, wanted=True):
        return [make() if wanted and (first or i) else None for i in range(count)]

    q = m.activations(1 / 128)
    hidden = (m.scale(1 / 128), hidden_zero or m.zero_point()) if "projection" in features else q
    bias = "int64" if format == "int16" else "int32"
    operands = [
        m.source(*order, inputs),
        *each(lambda: m.weights(cells, inputs)),
        *each(lambda: m.weights(cells, outputs)),
        *each(
            lambda: m.vector(cells, "int16", peephole_range) if m.integer else m.weights(cells),
            3,
            "peephole" in features,
        ),
        *each(lambda: m.vector(cells, bias, 10**7 if "norm" in features else 5000)),
        m.weights(outputs, cells) if "projection" in features else None,
        m.vector(outputs, "int32", 2000) if "projection" in features else None,
        m.state((batch, outputs), format, q),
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
