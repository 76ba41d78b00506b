"""The float form of a rescale gives the reference's integer for every sum."""

import numpy as np
import pytest
from models import Model
from reference import assert_matches

import tosajit

WEIGHTS = [1, *[127] * 5]
SUMS = np.arange(-127 * 5 * 127, 127 * 5 * 127)


def every_sum():
    """Inputs whose products with the weights are SUMS."""
    count, rest = np.divmod(SUMS, 127)
    return np.stack([rest, *((count + i) // 5 for i in range(5))], -1).astype(np.int8).reshape(1, -1, 1, len(WEIGHTS))


def layer(scales, biases, zero_point, activation="NONE"):
    m = Model()
    x = m.input(every_sum().shape, "int8", (1.0, 0))
    weights = m.constant(np.broadcast_to(WEIGHTS, (len(scales), 1, 1, len(WEIGHTS))), "int8", (scales, 0, 0))
    options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": activation}
    return m.build(
        m.add("CONV_2D", x, weights, m.constant(biases, "int32", (scales, 0)), q=(1.0, zero_point), **options)
    )


def is_in_floats(content):
    return "kernel.truncate" in str(tosajit.lower(content, "kernels", cpu="x86-64-v3"))


@pytest.mark.parametrize(("zero_point", "activation"), [(-128, "NONE"), (-7, "NONE"), (127, "NONE"), (30, "RELU")])
def test_scales_of_every_size(zero_point, activation):
    rng = np.random.default_rng(zero_point + 128)
    scales = np.float32([*10 ** rng.uniform(-5.5, 0.5, 32), *2.0 ** np.arange(-14, 2)])  # the last have exact ties
    biases = rng.uniform(-100, 100, len(scales)) / scales * rng.integers(0, 2, len(scales))
    content = layer(scales, biases, zero_point, activation)
    assert is_in_floats(content)
    assert_matches(content, every_sum())


def test_channels_with_one_result():
    content = layer(np.float32([1e-9, 1e-9, 0.01, 0.003]), [0, 1.1e9, 1e8, 5], 3)
    assert is_in_floats(content)
    assert_matches(content, every_sum())


def test_a_channel_too_fine_for_floats_keeps_the_integer_form():
    content = layer(np.float32([1e-7, 0.003]), [5e6, 5], 3)
    assert not is_in_floats(content)
    assert_matches(content, every_sum())
