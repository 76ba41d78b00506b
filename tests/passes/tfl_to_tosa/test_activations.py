import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_node import EDGES, QUANTIZED, Input, all_pairs, check, check_each, check_refused, every, noise, quantizations

SWEEP = Input(np.linspace(-12, 12, 1001, dtype=np.float32))
RELUS = ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]
FIXED_OUTPUTS = {
    "LOGISTIC": {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)},
    "TANH": {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)},
}


@pytest.mark.parametrize("operator", [*RELUS, "LOGISTIC", "TANH", "ELU", "HARD_SWISH"])
def test_float(operator):
    check(operator, SWEEP)
    check_each(operator, Input(EDGES[~np.isnan(EDGES)]))


def test_elu_keeps_small_negative_values():
    check_each("ELU", Input(-np.geomspace(1e-12, 1, 200, dtype=np.float32)))


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_float(approximate):
    check("GELU", SWEEP, approximate=approximate)


@pytest.mark.parametrize("alpha", [0.2, 0.0, -0.5, 3.0])
def test_leaky_relu_float(alpha):
    check("LEAKY_RELU", SWEEP, alpha=alpha)


@pytest.mark.parametrize("shape", [(5,), (1, 1, 5), (3, 4, 1), (2, 3, 4, 5)])
def test_prelu_float(shape):
    check("PRELU", noise((2, 3, 4, 5)), noise(shape, constant=len(shape) < 4, seed=1))


@given(st.data(), st.sampled_from(QUANTIZED))
def test_quantized_relus(data, dtype):
    operator = data.draw(st.sampled_from(RELUS[:2] if dtype == "int16" else RELUS))
    check(operator, every(dtype, data.draw(quantizations(dtype))), q=data.draw(quantizations(dtype)))


@given(st.data(), st.sampled_from(QUANTIZED), st.sampled_from([0.01, 0.2, 0.3, 1.7, 0.0, -0.4]))
def test_quantized_leaky_relu(data, dtype, alpha):
    check("LEAKY_RELU", every(dtype, data.draw(quantizations(dtype))), q=data.draw(quantizations(dtype)), alpha=alpha)


@given(st.data(), st.sampled_from(QUANTIZED))
def test_quantized_prelu(data, dtype):
    alpha_type = "uint8" if dtype == "uint8" else "int8"
    x = every(dtype).values.reshape(256, -1)
    alpha = noise((256, 256), alpha_type, data.draw(quantizations(alpha_type, 0.2, 3)))
    x = Input(np.broadcast_to(x, (256, 256)).copy(), data.draw(quantizations(dtype)))
    check("PRELU", x, alpha, q=data.draw(quantizations(dtype)))


@pytest.mark.parametrize("operator", FIXED_OUTPUTS)
@given(st.data(), st.sampled_from(QUANTIZED))
def test_quantized_sigmoids(operator, data, dtype):
    check(operator, every(dtype, data.draw(quantizations(dtype, 0.5, 60))), q=FIXED_OUTPUTS[operator][dtype])


@pytest.mark.parametrize("operator", FIXED_OUTPUTS)
@pytest.mark.parametrize("scale", [2**-13, 2**-12, 2**-11, 1.0002 * 2**-12, 1e-7, 2.0])
def test_int16_sigmoids_at_special_scales(operator, scale):
    check(operator, every("int16", (scale, 0)), q=(1 / 32768, 0))


@given(st.data(), st.sampled_from(QUANTIZED), st.booleans())
def test_quantized_gelu(data, dtype, approximate):
    x = every(dtype, data.draw(quantizations(dtype)))
    check("GELU", x, q=data.draw(quantizations(dtype)), approximate=approximate)


@given(quantizations("int8"), quantizations("int8"))
def test_quantized_elu(source, target):
    check("ELU", every("int8", source), q=target)


@given(st.data(), st.sampled_from(["int8", "uint8"]))
def test_quantized_hard_swish(data, dtype):
    check("HARD_SWISH", every(dtype, data.draw(quantizations(dtype, 0.5, 100))), q=data.draw(quantizations(dtype)))


@pytest.mark.parametrize("function", ["RELU", "RELU6", "RELU_N1_TO_1", "TANH", "SIGN_BIT"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32"])
def test_fused(function, dtype):
    check("ADD", *all_pairs(noise((20,), dtype), noise((9,), dtype)), fused_activation_function=function)


def test_refusals():
    check_refused("output scale of 1/32768", "TANH", noise((4,), "int16"))
    check_refused("without a scale", "LOGISTIC", every("int8"))
    check_refused("alpha of type float32", "PRELU", noise((4,)), noise((4,), "int8"))
