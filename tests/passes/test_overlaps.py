"""Kernels that write over their inputs, run on this machine with the tiling and the memory plan of a Cortex-M."""

import numpy as np
import pytest
from guards import run_guarded
from kernel_cases import tiled_like
from layers import layer_input, quantization, weighted
from models import Model
from reference import assert_same, litert, random

import tosajit


def convolve(m, x, depth, rng, channels=None, size=(1, 1), stride=1, dilation=1, padding="SAME"):
    """Without `channels` it is depthwise."""
    shape, axis = ((channels, *size, depth), 0) if channels else ((1, *size, depth), 3)
    filter, bias, options = weighted(m, x, "int8_per_channel", shape, axis, rng)
    options |= {"stride_h": stride, "stride_w": stride, "dilation_h_factor": dilation, "dilation_w_factor": dilation}
    if channels:
        return m.add("CONV_2D", x, filter, bias, padding=padding, **options)
    return m.add("DEPTHWISE_CONV_2D", x, filter, bias, padding=padding, depth_multiplier=1, **options)


def random_chain(seed):
    m, rng = Model(), np.random.default_rng(seed)
    depth = int(rng.integers(3, 20))
    x = layer_input(m, (1 + seed % 2, int(rng.integers(17, 30)), int(rng.integers(9, 20)), depth), "int8", rng)
    for kind in rng.permutation(["convolution", "pointwise", "depthwise", "residual", "pool", "map"]):
        window = {"size": (int(rng.integers(1, 6)), 3), rng.choice(["stride", "dilation"]): int(rng.integers(1, 3))}
        channels = int(rng.integers(3, 24))
        if kind in ("convolution", "pointwise"):
            x, depth = convolve(m, x, depth, rng, channels, **window if kind == "convolution" else {}), channels
        elif kind == "depthwise":
            x = convolve(m, x, depth, rng, **window)
        elif kind == "residual":
            inner = convolve(m, convolve(m, x, depth, rng, channels), channels, rng, depth, (3, 3))
            x = m.add("ADD", x, inner, q=quantization("int8", 4, rng))
        elif kind == "pool":
            x = m.add("MAX_POOL_2D", x, filter_height=3, filter_width=2, stride_h=1, stride_w=1, padding="SAME")
        else:
            x = m.add("MUL", x, m.add("REDUCE_MAX", x, [1, 2], keep_dims=True), q=quantization("int8", 9, rng))
    return m.build(convolve(m, x, depth, rng, 4))


def checked_arena(content, cpu, **options):
    """The bytes of the arena and of scratch, once the results have proved right."""
    model = tosajit.compile(content, target=tiled_like(cpu), cache=False, **options)
    inputs = [random(x.shape, x.dtype) for x in model.inputs]
    assert_same(run_guarded(model, inputs, at_end=True), litert(content)(*inputs))
    return model._program.arena_bytes, model._program.scratch_bytes


@pytest.mark.parametrize("seed", range(6))
def test_random_chains(seed):
    checked_arena(random_chain(seed), ("cortex-m4", "cortex-m55", "cortex-m3")[seed % 3])


def separable(shape, size):
    m, rng, depth = Model(), np.random.default_rng(0), shape[3]
    x = convolve(m, layer_input(m, shape, "int8", rng), depth, rng, depth, size)
    for _ in range(2):
        x = convolve(m, convolve(m, x, depth, rng, size=size), depth, rng, depth)
    return m.build(x)


def test_a_chain_of_layers_needs_one_image():
    content, image = separable((1, 24, 20, 16), (3, 3)), 24 * 20 * 16
    assert checked_arena(content, "cortex-m4")[0] == image
    apart = [name.replace("plan-memory", "plan-memory{in-place=false}") for name in tosajit.default_passes()]
    assert checked_arena(content, "cortex-m4", passes=apart)[0] == 2 * image


def test_threads_keep_inputs_and_outputs_apart():
    assert checked_arena(separable((1, 24, 20, 16), (3, 3)), "cortex-m4", threads=2)[0] == 2 * 24 * 20 * 16


@pytest.mark.parametrize("length", [128, 129, 700])
def test_a_long_signal_is_not_copied_whole(length):
    _, scratch = checked_arena(separable((1, 1, length, 16), (1, 5)), "cortex-m55")
    assert scratch < 1100 if length > 128 else scratch > length * 16
