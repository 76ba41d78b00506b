"""The operators whose integers tflite-micro computes otherwise than LiteRT's reference kernels."""

import numpy as np
import pytest
from layers import layer_input, weighted
from micro import assert_matches_micro
from models import Model


@pytest.mark.parametrize("format", ["int8", "int8_per_channel", "int16", "int16_per_channel", "int16_bias32"])
def test_fully_connected(format):
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (3000, 19), format, rng)
    weights, bias, options = weighted(m, x, format, (11, 19), 0, rng)
    assert_matches_micro(m.build(m.add("FULLY_CONNECTED", x, weights, bias, keep_num_dims=False, **options)))
