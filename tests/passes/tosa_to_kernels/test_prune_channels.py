"""Channels that no weight reads are dropped, and only those."""

import numpy as np
import pytest
from layers import layer_input, weighted
from models import Model
from reference import assert_matches

import tosajit

STRIDES = {"stride_h": 1, "stride_w": 1}
CHANNELS = 40


def block(format, *ends, also_output=False):
    """An expansion and a depthwise layer, then for each list of channels a convolution that reads only those."""
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (2, 5, 6, 3), format, rng)
    weights, bias, options = weighted(m, x, format, (CHANNELS, 1, 1, 3), 0, rng)
    x = m.add("CONV_2D", x, weights, bias, **STRIDES, **options)
    weights, bias, options = weighted(m, x, format, (1, 3, 3, CHANNELS), 3, rng)
    x = m.add("DEPTHWISE_CONV_2D", x, weights, bias, depth_multiplier=1, **STRIDES, **options)
    outputs = [x] if also_output else []
    for read in ends:
        zero_point = 100 * (format == "uint8")
        values = rng.integers(1, 100, (4, 2, 2, CHANNELS)) * np.isin(np.arange(CHANNELS), read) + zero_point
        is_float = format == "float32"
        weights = m.constant(values, x.dtype, None if is_float else (0.0002, zero_point))
        bias = m.constant(np.zeros(4), "float32" if is_float else "int32", None if is_float else (x.q[0] * 0.0002, 0))
        outputs.append(m.add("CONV_2D", x, weights, bias, **STRIDES))
    return m.build(*outputs)


def computed(content):
    """The depthwise layer's channels, in a model whose values are right."""
    assert_matches(content)
    text = tosajit.lower(content, "kernels", node=1, cpu="x86-64-v3")
    return int(text.partition('role = "input", view = memref<2x5x6x')[2].partition("x")[0])


@pytest.mark.parametrize("format", ["int8_per_channel", "uint8"])
@pytest.mark.parametrize(("read", "channels"), [(0, 8), (8, 8), (9, 16), (32, 32), (33, 40)])
def test_whole_vectors_remain(format, read, channels):
    assert computed(block(format, np.random.default_rng(read).permutation(CHANNELS)[:read])) == channels


def test_every_reader_counts():
    assert computed(block("int8", range(0, 40, 5), range(1, 40, 5))) == 16
    assert computed(block("int8", [3], also_output=True)) == CHANNELS


def test_floats_keep_all():
    assert computed(block("float32", [3])) == CHANNELS
