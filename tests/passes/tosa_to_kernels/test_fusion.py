"""What the `kernels` and `vector` stages make of a graph, and that it still computes the same."""

import re

import numpy as np
import pytest
from kernel_cases import CASES
from layers import layer_input, weighted
from models import Model
from reference import assert_matches

import tosajit
from tosajit.dialects.modules import to_text
from tosajit.dialects.verification import verify_stage

STRIDES = {"stride_h": 1, "stride_w": 1}


def steps(content):
    assert_matches(content)
    return [(step.kernel.split("_")[0], step.name) for step in tosajit.compile(content)._program.steps]


def convolve(m, x, depth, channels, size=1, seed=0, format="int8", **options):
    filter, bias, more = weighted(m, x, format, (channels, size, size, depth), 0, np.random.default_rng(seed))
    return m.add("CONV_2D", x, filter, bias, **STRIDES, **more | options)


def image(m, channels, format="int8"):
    return layer_input(m, (1, 6, 6, channels), format, np.random.default_rng(1))


def test_padding_activation_and_residual_join_the_convolution():
    m = Model()
    x = image(m, 5)
    padded = m.add("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = convolve(m, padded, 5, 5, 3, padding="VALID", fused_activation_function="RELU6")
    assert steps(m.build(m.add("ADD", y, x))) == [("matmul", "Pad:0+Convolution2d:1+BoundedReLu:1+Add:2")]


def test_two_convolutions_into_one_add_each_keep_their_rescale():
    m = Model()
    x = image(m, 4)
    content = m.build(m.add("ADD", convolve(m, x, 4, 8), convolve(m, x, 4, 8, seed=1)))
    assert steps(content) == [("matmul", "Convolution2d:0"), ("matmul", "Convolution2d:1+Add:2")]
    assert tosajit.compile(content)._program.arena_bytes == 320  # 6 * 6 * 8 bytes, aligned


def test_producers_write_straight_into_a_concatenation():
    m = Model()
    x = image(m, 4, "float32")
    parts = [convolve(m, x, 4, channels, format="float32") for channels in (8, 3)]
    found = steps(m.build(m.add("NEG", m.add("CONCATENATION", *parts, axis=3))))
    assert found == [("matmul", "Convolution2d:0+Concat:2"), ("matmul", "Convolution2d:1+Concat:2"), ("map", "Neg:3")]


def test_a_result_is_written_in_place_even_if_it_is_read_again_or_given_twice():
    m = Model()
    x = image(m, 4, "float32")
    joined = m.add("CONCATENATION", *(convolve(m, x, 4, channels, format="float32") for channels in (8, 3)), axis=3)
    found = steps(m.build(m.add("RESHAPE", joined, [-1]), m.add("NEG", joined), joined))
    assert [kind for kind, _ in found] == ["matmul", "matmul", "map", "map"]
    assert found[1][1] == "Convolution2d:1+Concat:2+Reshape:3"


def test_moving_elements_is_addressing():
    m = Model()
    x = m.add("TRANSPOSE", m.add("RESHAPE", m.input((4, 30)), [4, 5, 6]), [1, 0, 2])
    y = m.add("EXP", m.add("SLICE", x, [1, 0, 2], [3, 4, 4]))
    assert steps(m.build(y)) == [("map", "Reshape:0+Transpose:1+Slice:2+Exp:3")]


@pytest.mark.parametrize("format", ["float32", "int8_per_channel", "uint8"])
def test_a_wide_3x3_convolution_runs_by_winograd(format):
    target = {"target": "x86-64-v2"} if tosajit.host.cpus.host().instruction_set.name == "x86_64" else {}
    m = Model()
    content = m.build(
        convolve(m, layer_input(m, (2, 11, 13, 32), format, np.random.default_rng(0)), 32, 40, 3, 0, format)
    )
    assert "kernel.winograd" in to_text(tosajit.lower(content, "kernels", cpu="x86-64-v2"))
    assert_matches(content, **target)


@pytest.mark.parametrize("seed", range(6))
def test_the_short_form_of_add_is_exact_on_all_pairs(seed):
    m, rng = Model(), np.random.default_rng(seed)
    a, b = (layer_input(m, (256, 256), "int8", rng) for _ in range(2))
    content = m.build(m.add("ADD", a, b, q=(float(rng.uniform(0.01, 0.03)), seed)))
    assert_matches(content, *(axis.astype(np.int8) for axis in np.indices((256, 256))))
    assert "kernel.high_mul" not in str(tosajit.lower(content, "kernels"))


def test_layers_that_differ_only_in_their_weights_share_code():
    m = Model()
    x = image(m, 8, "float32")
    for seed in range(5):
        x = convolve(m, x, 8, 8, seed=seed, format="float32")
    content = m.build(x)
    assert len(steps(content)) == 5
    text = to_text(tosajit.lower(content, "vector"))
    assert len(re.findall(r"func\.func private @matmul", text)) == 1
    assert re.findall(r'func\.func private @"(.*?)"', text) == [f"Convolution2d:{node}" for node in range(5)]


def test_the_arena_holds_little_more_than_what_is_alive():
    m = Model()
    x = image(m, 16)
    for seed, wide in enumerate([96, 32, 144, 64]):
        x = m.add("ADD", convolve(m, convolve(m, x, 16, wide, seed=seed), wide, 16, seed=seed), x)
    content = m.build(x)
    assert_matches(content)
    assert tosajit.compile(content)._program.arena_bytes == 36 * (16 + 144 + 16)


@pytest.mark.parametrize("case", CASES)
def test_the_later_stages_verify(case):
    for stage in ("kernels", "vector"):
        module = tosajit.lower(CASES[case]("int8", 9), stage)
        verify_stage(module)
        assert f'tosajit.stage = "{stage}"' in to_text(module, elide=True)


@pytest.mark.parametrize("order", [1, -1])
def test_broadcast_context_is_multiplied_once(order):
    m = Model()
    context = m.add("RESIZE_BILINEAR", m.input((2, 1, 1, 5)), [6, 7])
    joined = m.add("CONCATENATION", *[context, m.input((2, 6, 7, 3))][::order], axis=3)
    content = m.build(convolve(m, joined, 8, 10, format="float32"))
    assert_matches(content)
    assert sum(step.macs for step in tosajit.compile(content)._program.steps) == 2 * (5 + 6 * 7 * 3) * 10


def test_hybrid_layers_quantize_an_input_that_they_share_once():
    m, rng = Model(), np.random.default_rng(0)
    x, other = m.input((5, 24)), m.input((5, 24))
    layers = [
        m.add(
            "FULLY_CONNECTED", rows, *weighted(m, rows, "hybrid", (9, 24), 0, rng)[:2], asymmetric_quantize_inputs=True
        )
        for rows in (x, other, x)
    ]
    names = [name.split("~")[0] for kind, name in steps(m.build(*layers)) if kind == "reduce"]
    assert names == ["FullyConnected:0+FullyConnected:2"] * 2 + ["FullyConnected:1"] * 2


def test_kernels_that_differ_in_a_constant_a_view_or_an_axis_both_run():
    m = Model()
    x = m.input((6, 6))
    sources = [m.add("MUL", x, m.constant(np.float32([factor]))) for factor in (2, 3, 2)]
    sources += [m.add("MUL", m.add("TRANSPOSE", x, [1, 0]), m.constant(np.float32([2])))]
    sums = [m.add("SUM", source, [1]) for source in sources] + [m.add("SUM", x, [axis]) for axis in (0, 1)]
    found = steps(m.build(m.add("PACK", *sums, values_count=6, axis=0)))
    assert [kind for kind, _ in found].count("reduce") == 5
