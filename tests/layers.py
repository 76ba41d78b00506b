"""Operands for layers with weights, in every number format."""

import numpy as np
from hypothesis import strategies as st
from reference import random

FLOATS = ("float32", "float16")
HYBRIDS = ("hybrid", "hybrid_per_channel", "hybrid_int4")
INTEGERS = ("int8", "int8_per_channel", "int8_int4", "uint8", "int16", "int16_per_channel", "int16_bias32")

seeds = st.integers(0, 2**32 - 1)


def activation_type(format):
    return "float32" if format in FLOATS + HYBRIDS else format.split("_")[0]


def quantization(dtype, extent, rng):
    """A scale that covers about ±extent, and a zero point where the type has one."""
    if dtype == "float32":
        return None
    bounds = np.iinfo(dtype)
    zero_point = 0 if dtype == "int16" else int(rng.integers(bounds.min, bounds.max, endpoint=True))
    return float(np.float32(rng.uniform(1, 3) * extent / (bounds.max - bounds.min))), zero_point


def weighted(m, x, format, shape, axis, rng):
    """Weights of this shape with their channels along `axis`, a bias, and keywords for `Model.add`."""
    channels, seed = shape[axis], rng.integers(2**32)
    bias = random(channels, seed=seed + 1)
    if format == "float32":
        return m.constant(random(shape, seed=seed)), m.constant(bias), {}
    if format == "float16":
        stored = (m.constant(values.astype(np.float16)) for values in (random(shape, seed=seed), bias))
        return *(m.add("DEQUANTIZE", half, dtype="float32", shape=half.shape) for half in stored), {}
    dtype, most = ("int4", 7) if "int4" in format else ("int8", 127)
    scales = (rng.uniform(0.5, 1.5, channels if "per_channel" in format else 1) / most).astype(np.float32)
    values = rng.integers(-most, most, shape, endpoint=True)
    if format == "uint8":
        weights = m.constant(values + 128, "uint8", (scales, rng.integers(100, 156)))
    else:
        weights = m.constant(values, dtype, (scales, 0, axis))
    if format in HYBRIDS:
        return weights, m.constant(bias), {}
    wide, steps = x.dtype == "int16" and format != "int16_bias32", scales * np.float32(x.q[0])
    bias = m.constant(np.round(bias / steps), "int64" if wide else "int32", (steps, 0))
    options = {"q": quantization(x.dtype, 1 + np.sqrt(np.prod(shape) / channels), rng)}
    return weights, bias, options | ({"quantized_bias_type": "INT32"} if format == "int16_bias32" else {})


def layer_input(m, shape, format, rng):
    dtype = activation_type(format)
    return m.input(shape, dtype, quantization(dtype, 1, rng))
