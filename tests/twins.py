"""A small classifier in float32 and in int8, as a converter would write the two."""

from itertools import pairwise

import numpy as np
from models import Model

_rng = np.random.default_rng(0)
SIZES = 12, 24, 16, 5
WEIGHTS = [_rng.normal(0, x**-0.5, (y, x)).astype(np.float32) for x, y in pairwise(SIZES)]
DATA = _rng.uniform(-1, 1, (40, SIZES[0])).astype(np.float32)
NAMES = "first", "second", "logits"


def results(x=DATA):
    """The float model's input and the result of each layer."""
    found = [x]
    for i, weights in enumerate(WEIGHTS):
        y = found[-1] @ weights.T
        found.append(np.maximum(y, 0) if i < 2 else y)
    return found


def float_twin(names=NAMES):
    """Its weights come from DEQUANTIZE nodes, so that its layers are nodes 3 to 5."""
    m = Model()
    x = m.input((1, SIZES[0]), name="x")
    halves = [m.add("DEQUANTIZE", w.astype(np.float16), dtype="float32", shape=w.shape) for w in WEIGHTS]
    for name, weights in zip(names, halves, strict=True):
        x = _layer(m, x, weights, m.tensor((1, weights.shape[0]), name=name))
    return m.build(x)


def int8_twin(names=NAMES, spoiled=None, factor=1, float_ports=False):
    """The scale of one layer's result may be `spoiled` by a factor."""
    m = Model()
    scales = [np.abs(values).max() / 127 * (factor if i == spoiled else 1) for i, values in enumerate(results(), -1)]
    if float_ports:
        x = m.add("QUANTIZE", m.input((1, SIZES[0]), name="x"), dtype="int8", q=(scales[0], 0), shape=(1, SIZES[0]))
    else:
        x = m.input((1, SIZES[0]), "int8", (scales[0], 0), name="x")
    for name, weights, scale in zip(names, WEIGHTS, scales[1:], strict=True):
        step = np.abs(weights).max() / 127
        stored = m.constant(np.round(weights / step), "int8", (step, 0))
        name = "inner" if float_ports and name == names[-1] else name
        x = _layer(m, x, stored, m.tensor((1, len(weights)), "int8", (scale, 0), name))
    if float_ports:
        (x,) = m.add("DEQUANTIZE", x, outputs=[m.tensor(x.shape, name=names[-1])])
    return m.build(x)


def _layer(m, x, weights, y):
    activation = "NONE" if y.shape[1] == SIZES[-1] else "RELU"
    return m.add("FULLY_CONNECTED", x, weights, None, outputs=[y], fused_activation_function=activation)[0]
