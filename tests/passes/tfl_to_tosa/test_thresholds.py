"""Both sides of each size at which a lowering, or the builder under it, takes another path."""

import numpy as np
import pytest
from models import Model
from one_node import Input, check, noise, run
from reference import assert_matches, assert_same, random
from test_control_flow import accumulate, handle, initialize

import tosajit

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "VALID"}


@pytest.mark.parametrize("channels", [2047, 2048, 4096])
@pytest.mark.parametrize(("dtype", "bias"), [("int8", "int32"), ("int16", "int64")])
def test_scales_that_take_16_kib(channels, dtype, bias):
    x, scales = noise((1, 1, 1, 4), dtype), np.linspace(0, 0.002, channels)
    weights = noise((channels, 1, 1, 4), "int8", (scales, 0), constant=True)
    check("CONV_2D", x, weights, noise((channels,), bias, (scales * x.q[0], 0), constant=True), **WINDOW)


@pytest.mark.parametrize("size", [4095, 4096])
def test_first_values_that_take_16_kib(size):
    m = Model()
    initialize(m, random(size, seed=9))
    assert_matches(m.build(accumulate(m, m.input((size,)))), calls=2)


@pytest.mark.parametrize("size", [65_537, 65_538, 300_000])
def test_first_values_that_a_node_makes(size):
    m = Model()
    g = m.subgraph()
    g.add("ASSIGN_VARIABLE", handle(g), g.add("FILL", [size], 1.5, shape=(size,)), outputs=[])
    m.add("CALL_ONCE", outputs=[], init_subgraph_index=g.index)
    assert_matches(m.build(accumulate(m, m.input((size,)))), calls=2)


@pytest.mark.parametrize("count", [64, 65])
def test_a_long_concatenation(count):
    check("CONCATENATION", *(noise((2, 1), seed=i) for i in range(count)), axis=1)


@pytest.mark.parametrize("channels", [128, 129])
def test_multipliers_that_are_proved_in_parts(channels):
    weights = noise((channels, 8), "int8", (np.linspace(0.001, 0.003, channels), 0), constant=True)
    check("FULLY_CONNECTED", noise((9, 8), "int8"), weights, None, keep_num_dims=False)


@pytest.mark.parametrize("depth", [511, 512])
@pytest.mark.parametrize("constant", [False, True])
def test_int16_sums_that_could_pass_31_bits(depth, constant):
    x, weights = noise((1, 4, 4, depth), "int16"), noise((5, 1, 1, depth), "int8", (1e-4, 0), constant=True)
    check("CONV_2D", x, weights, noise((5,), "int32", (1e-4 * x.q[0], 0), constant=constant), **WINDOW)


@pytest.mark.parametrize("side", [89, 91, 203])
def test_near_ties_in_a_large_int16_pool(side):
    cells = side * side
    above = np.arange(cells)[:, None] < [cells // 2, cells // 2 + 1]
    values = np.concatenate([32766 + above, -32766 - above], axis=1).astype(np.int16)
    check(
        "AVERAGE_POOL_2D",
        Input(values.reshape(1, side, side, 4), (1.0, 0)),
        filter_height=side,
        filter_width=side,
        **WINDOW,
    )


def test_a_large_int16_pool_with_padding():
    window = {"filter_height": 100, "filter_width": 90, "stride_h": 40, "stride_w": 30, "padding": "SAME"}
    check("AVERAGE_POOL_2D", noise((2, 110, 95, 2), "int16"), **window)


@pytest.mark.parametrize(("height", "width"), [(30, 40), (300, 400)])
def test_the_places_of_an_update_are_no_table_of_a_pictures_size(height, width, monkeypatch):
    monkeypatch.setattr(tosajit.limits, "generated_bytes", 100_000)
    x, update = noise((1, height + 5, width + 7, 3), "uint8"), noise((1, height, width, 3), "uint8", seed=1)
    expected = x.values.copy()
    expected[:, 2 : 2 + height, 7:] = update.values
    assert_same([run("DYNAMIC_UPDATE_SLICE", x, update, Input(np.int32([0, 2, 99, 0])))], [expected])
