"""Reductions over rows, alone and in one kernel with the maps around them."""

import numpy as np
import pytest
from models import Model
from reference import assert_matches, random

import tosajit


def kinds(content):
    return [step.kernel.split("_")[0] for step in tosajit.compile(content)._program.steps]


def layer_norm(shape, returns_mean=False):
    m = Model()
    x = m.input(shape)
    mean = m.add("MEAN", x, [-1], keep_dims=True)
    variance = m.add("MEAN", m.add("SQUARED_DIFFERENCE", x, mean), [-1], keep_dims=True)
    scale = m.add("MUL", m.add("RSQRT", m.add("ADD", variance, np.float32(1e-5))), random(shape[-1:]))
    y = m.add("MUL", m.add("SUB", x, mean), scale)
    return m.build(y, mean) if returns_mean else m.build(y)


@pytest.mark.parametrize("length", [63, 64, 65, 96, 111, 384])
@pytest.mark.parametrize("outer", [(), (2, 3)])
def test_a_layer_normalization_is_one_kernel(outer, length):
    content = layer_norm((*outer, length))
    assert (kinds(content) == ["rowwise"]) == (length >= 64)
    assert_matches(content)


def test_a_value_that_is_read_elsewhere_is_still_stored():
    assert_matches(layer_norm((3, 70), returns_mean=True))


def test_a_result_that_is_broadcast_down_the_columns_is_not_its_rows():
    m = Model()
    x = m.input((64, 64))
    content = m.build(m.add("SUB", x, m.add("SUM", x, [1])))
    assert "rowwise" not in kinds(content)
    assert_matches(content)


@pytest.mark.parametrize("length", [5, 75])
@pytest.mark.parametrize("operator", ["SOFTMAX", "LOG_SOFTMAX"])
def test_a_nan_spoils_its_row_and_no_other(operator, length):
    m = Model()
    options = {"beta": 1.0} if operator == "SOFTMAX" else {}
    model = tosajit.compile(m.build(m.add(operator, m.input((length + 1, length)), **options)))
    x = random((length + 1, length))
    np.fill_diagonal(x[:length], np.nan)
    (y,) = model(x)
    assert np.isnan(y[:length]).all() and np.isfinite(y[length]).all()


@pytest.mark.parametrize("value", [-128, 127])
@pytest.mark.parametrize(("shape", "axis"), [((256, 40), 0), ((513, 40), 0), ((2, 40_000), 1)])
def test_sums_of_extreme_bytes_leave_16_bits_in_time(shape, axis, value):
    m = Model()
    content = m.build(m.add("MEAN", m.input(shape, "int8", q=(0.5, 3)), [axis], q=(0.5, 3)))
    assert_matches(content, np.full(shape, value, np.int8))
