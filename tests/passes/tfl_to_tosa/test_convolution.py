import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import FLOATS, HYBRIDS, INTEGERS, layer_input, seeds, weighted
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

FORMATS = FLOATS + HYBRIDS + INTEGERS
DEPTHWISE_FORMATS = (*FLOATS, "hybrid_per_channel", *INTEGERS[:-1])
TRANSPOSED_FORMATS = (*FLOATS, "hybrid_per_channel", *(format for format in INTEGERS if "int4" not in format))


def window(stride=(1, 1), dilation=None, padding="SAME", activation="NONE"):
    options = {
        "stride_h": stride[0],
        "stride_w": stride[1],
        "padding": padding,
        "fused_activation_function": activation,
    }
    return options | ({"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]} if dilation else {})


def conv(format, shape=(2, 7, 6, 4), kernel=(3, 3), channels=6, groups=1, seed=0, **options):
    m, rng = Model(), np.random.default_rng(seed)
    x = layer_input(m, shape, format, rng)
    weights, bias, extra = weighted(m, x, format, (channels, *kernel, shape[3] // groups), 0, rng)
    return m.build(m.add("CONV_2D", x, weights, bias, **window(**options), **extra))


def depthwise(format, shape=(2, 7, 6, 5), kernel=(3, 3), multiplier=1, stated=None, seed=0, **options):
    m, rng = Model(), np.random.default_rng(seed)
    x = layer_input(m, shape, format, rng)
    weights, bias, extra = weighted(m, x, format, (1, *kernel, shape[3] * multiplier), 3, rng)
    extra["depth_multiplier"] = multiplier if stated is None else stated
    return m.build(m.add("DEPTHWISE_CONV_2D", x, weights, bias, **window(**options), **extra))


def transposed(format, output=(2, 7, 6, 5), kernel=(3, 3), depth=4, stride=(2, 2), padding="SAME", seed=0, biased=True):
    m, rng = Model(), np.random.default_rng(seed)
    reach = (1, 1) if padding == "SAME" else kernel
    sizes = [(size - taps) // step + 1 for size, taps, step in zip(output[1:3], reach, stride, strict=True)]
    x = layer_input(m, (output[0], *sizes, depth), format, rng)
    weights, bias, extra = weighted(m, x, format, (output[3], *kernel, depth), 0, rng)
    operands = (list(output), weights, x, *[bias] * biased)
    return m.build(m.add("TRANSPOSE_CONV", *operands, dtype=x.dtype, **window(stride, padding=padding), **extra))


@pytest.mark.parametrize("format", FORMATS)
def test_conv_2d(format):
    assert_matches(conv(format, stride=(2, 1), activation="RELU6"))


@pytest.mark.parametrize("format", ["float32", "hybrid_per_channel", "int8_per_channel", "uint8", "int16_per_channel"])
@pytest.mark.parametrize("groups", [2, 4], ids=["two_channels_each", "one_channel_each"])
def test_grouped_conv_2d(format, groups):
    assert_matches(conv(format, channels=8, groups=groups))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_filter_and_bias_at_run_time(dtype):
    m, q = Model(), (0.02, 0) if dtype == "int8" else None
    x, weights = m.input((1, 5, 5, 3), dtype, q and (0.05, 3)), m.input((4, 2, 3, 3), dtype, q)
    bias = m.input((4,), "int32" if q else dtype, q and (0.001, 0))
    assert_matches(m.build(m.add("CONV_2D", x, weights, bias, q=q and (0.5, -5), **window())))


@pytest.mark.parametrize("format", DEPTHWISE_FORMATS)
def test_depthwise_conv_2d(format):
    assert_matches(depthwise(format, multiplier=2, dilation=(2, 1)))


def test_depth_multiplier_comes_from_the_shapes():
    shapes, x = {"shape": (1, 3, 3, 2), "kernel": (2, 2), "multiplier": 2}, random((1, 3, 3, 2))
    assert_same(tosajit.compile(depthwise("float32", **shapes, stated=0))(x), litert(depthwise("float32", **shapes))(x))


@pytest.mark.parametrize("format", TRANSPOSED_FORMATS)
def test_transpose_conv_adds_its_bias(format):
    assert_matches(transposed(format))


@pytest.mark.parametrize("format", ["float32", "int16"])
def test_transpose_conv_pads_up_to_its_shape_operand(format):
    assert_matches(transposed(format, (1, 5, 5, 1), (2, 2), depth=1, padding="VALID", biased=False))


@pytest.mark.parametrize(("padding", "output"), [("SAME", (1, 8, 15, 2)), ("VALID", (1, 9, 16, 2))])
def test_convolution_2d_transpose_bias(padding, output):
    def model(custom):
        m = Model()
        x, weights, bias = m.input((1, 4, 5, 3)), random((2, 3, 4, 3), seed=1), random(2, seed=2)
        if not custom:
            return m.build(m.add("TRANSPOSE_CONV", list(output), weights, x, bias, **window((2, 3), padding=padding)))
        options = struct.pack("<3i", 1 if padding == "SAME" else 2, 3, 2)
        return m.build(m.add("CUSTOM:Convolution2DTransposeBias", x, weights, bias, custom_options=options))

    x = random((1, 4, 5, 3))
    assert_same(tosajit.compile(model(True))(x), litert(model(False))(x))


@pytest.mark.parametrize(("padding", "stride", "dilation"), [("SAME", 2, 1), ("VALID", 1, 2)])
def test_conv_3d(padding, stride, dilation):
    m, options = Model(), {"stride_d": stride, "dilation_d_factor": dilation, **window((1, 2), (1, 1), padding, "RELU")}
    assert_matches(m.build(m.add("CONV_3D", m.input((2, 5, 4, 6, 3)), random((2, 3, 2, 3, 5)), random(5), **options)))


@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 128), ("uint8", 3), ("int8", -128)])
def test_padding_holds_the_zero_point(dtype, zero_point):
    m = Model()
    x, weights = m.input((1, 2, 2, 1), dtype, (0.1, zero_point)), m.constant(np.full((1, 3, 3, 1), 9), dtype, (0.1, 0))
    bias = m.constant([40], q=(0.01, 0))
    assert_matches(m.build(m.add("CONV_2D", x, weights, bias, q=(0.5, zero_point), **window())), calls=3)


def test_a_pair_of_products_does_not_saturate():
    m = Model()
    x, weights = m.input((1, 1, 1, 2), "int8", (1, -128)), m.constant(np.full((1, 1, 1, 2), 127), "int8", (1, 0))
    content = m.build(m.add("CONV_2D", x, weights, m.constant([-64770], q=(1, 0)), q=(1, 0), **window()))
    assert assert_matches(content, np.full((1, 1, 1, 2), 127, np.int8))[0].item() == 0


@pytest.mark.parametrize("format", ["int16", "int16_bias32", "hybrid_per_channel"])
def test_standard_tosa_is_enough(format):
    assert [node.custom_ops for node in tosajit.check(conv(format))] == [()]


@pytest.mark.parametrize(
    ("weights", "bias", "options", "reason"),
    [
        (random((4, 3, 3, 2)), random(4), window(), "whole groups"),
        (random((4, 3, 3, 3)), random(3), window(), "a bias of 4 values"),
        (random((4, 3, 3)), random(4), window(), "a filter of rank 4"),
        (random((4, 3, 3, 3), "int16"), random(4), window(), "found int16"),
        (random((4, 3, 3, 3)), random(4), window((0, 1)), "positive stride and dilation"),
    ],
)
def test_refusals(weights, bias, options, reason):
    m = Model()
    with pytest.raises(tosajit.Error, match=f"node 0 CONV_2D .*{reason}"):
        tosajit.compile(m.build(m.add("CONV_2D", m.input((1, 5, 5, 3)), weights, bias, **options)))


@st.composite
def geometries(draw, dilated=True):
    kernel, stride, dilation = (draw(st.tuples(*[st.integers(1, most)] * 2)) for most in (4, 3, 2 if dilated else 1))
    sizes = [(taps - 1) * gap + draw(st.integers(1, 9)) for taps, gap in zip(kernel, dilation, strict=True)]
    options = {"kernel": kernel, "stride": stride, "padding": draw(st.sampled_from(["SAME", "VALID"]))}
    if dilated:
        options |= {"dilation": dilation, "activation": draw(st.sampled_from(["NONE", "RELU", "RELU_N1_TO_1"]))}
    return (draw(st.integers(1, 2)), *sizes, draw(st.integers(1, 20))), options | {"seed": draw(seeds)}


@given(st.sampled_from(FORMATS), geometries(), st.integers(1, 35))
def test_any_conv_2d(format, geometry, channels):
    assert_matches(conv(format, geometry[0], channels=channels, **geometry[1]))


@given(st.sampled_from(DEPTHWISE_FORMATS), geometries(), st.integers(1, 3))
def test_any_depthwise_conv_2d(format, geometry, multiplier):
    assert_matches(depthwise(format, geometry[0], multiplier=multiplier, **geometry[1]))


@given(st.sampled_from(TRANSPOSED_FORMATS), geometries(dilated=False), st.integers(1, 9))
def test_any_transpose_conv(format, geometry, depth):
    assert_matches(transposed(format, geometry[0], depth=depth, **geometry[1]))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("kernel", "strides", "dilations"),
    [((3, 3, 3), (2, 2, 2), (1, 1, 1)), ((1, 2, 4), (3, 3, 1), (1, 1, 1)), ((2, 3, 2), (1, 2, 3), (3, 2, 2))],
)
def test_conv_3d_transpose(padding, kernel, strides, dilations):
    sizes = np.int32([6, 7, 8])
    spans = (np.array(kernel) - 1) * dilations + 1 if padding == "VALID" else 1
    m = Model()
    x = m.input((2, *((sizes - spans) // strides + 1).tolist(), 3))
    options = {f"stride_{axis}": n for axis, n in zip("dhw", strides, strict=True)}
    options |= {f"dilation_{axis}_factor": n for axis, n in zip("dhw", dilations, strict=True)}
    operands = np.int32([2, *sizes, 5]), random((*kernel, 5, 3)), x, random(5)
    assert_matches(m.build(m.add("CONV_3D_TRANSPOSE", *operands, padding=padding, **options)))
