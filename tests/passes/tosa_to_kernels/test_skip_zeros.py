"""Leaving out the inputs that are 0 changes no value."""

import numpy as np
import pytest
from guards import run_guarded
from kernel_cases import CASES, WEIGHTED, tiled_like
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

LAYER = "Convolution2d:1"
ASKED = {LAYER: {"skip_zeros": True}}


def after(operator, depth, size=1, stride=1, weights=None, width=7):
    m = Model()
    x = m.add(operator, m.input((2, 5, width, depth)))
    weights = random((70, size, size, depth)) if weights is None else weights
    return m.build(m.add("CONV_2D", x, weights, random(70), stride_h=stride, stride_w=stride, padding="SAME"))


def is_sparse(content, **settings):
    return "kernel.sparse" in str(tosajit.lower(content, "kernels", **settings))


def patchy(shape, share, seed=0):
    """Each channel is negative everywhere, or by chance."""
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape[-1]) < share, random(shape, seed=seed), np.float32(-1))


@pytest.mark.parametrize("cpu", ["x86-64-v2", "haswell", "x86-64-v4"])
@pytest.mark.parametrize(("depth", "size"), [(63, 1), (64, 1), (65, 1), (96, 1), (200, 1), (21, 3), (22, 3)])
def test_runs_around_the_least(cpu, depth, size):
    content = after("RELU", depth, size, stride=min(size, 2))
    assert is_sparse(content, cpu=cpu) == (depth * size >= 64)
    model = tosajit.compile(content, target=tiled_like(cpu))
    for share in (0, 0.1, 0.5, 1):
        x = patchy(model.inputs[0].shape, share)
        assert_same(run_guarded(model, [x], at_end=share > 0.3), litert(content)(x))


def test_the_bits_are_those_of_the_dense_form_on_any_number_of_threads():
    content = after("RELU6", 130, width=60)
    x = patchy((2, 5, 60, 130), 0.6)
    dense = tosajit.compile(content, schedule={LAYER: {"skip_zeros": False}})(x)
    for threads in (1, 2):
        np.testing.assert_array_equal(tosajit.compile(content, schedule=ASKED, threads=threads)(x), dense)


def test_only_after_a_relu_unless_asked():
    content = after("NEG", 64)
    assert not is_sparse(content, cpu="haswell") and is_sparse(content, cpu="haswell", schedule=ASKED)
    assert not is_sparse(after("RELU", 64), cpu="haswell", schedule={LAYER: {"skip_zeros": False}})


@pytest.mark.parametrize("cpu", ["haswell", "cortex-a76", "cortex-a9"])
@pytest.mark.parametrize("format", ["float32", "float16"])
def test_any_constant_product_on_request(cpu, format):
    for case in WEIGHTED:
        if "depthwise" not in case and case != "matmul":
            kind = "FullyConnected" if "row" in case else "Convolution2d"
            schedule = {f"{kind}:{2 * (format == 'float16')}": {"skip_zeros": True}}
            content = CASES[case](format, 19)
            assert is_sparse(content, cpu=cpu, schedule=schedule)
            assert_matches(content, target=tiled_like(cpu), schedule=schedule)


def test_a_nan_is_not_a_zero():
    content = after("NEG", 64)
    x = np.full((2, 5, 7, 64), -0.0, np.float32)
    x[0, 1, 2, 63] = np.nan
    (y,) = tosajit.compile(content, schedule=ASKED)(x)
    assert np.isnan(y[0, 1, 2]).all() and np.isnan(y).sum() == 70


def test_an_infinite_weight_keeps_its_zeros():
    weights = random((70, 1, 1, 64))
    weights[3, 0, 0, 5] = np.inf
    content = after("RELU", 64, weights=weights)
    (y,) = tosajit.compile(content)(np.zeros((2, 5, 7, 64), np.float32))
    assert np.isnan(y[..., 3]).all() and np.isnan(y).sum() == y[..., 3].size
    with pytest.raises(tosajit.Error, match=f"{LAYER}: skipping zeros needs .* finite"):
        tosajit.compile(content, schedule=ASKED)


def test_integers_are_refused():
    with pytest.raises(tosajit.Error, match="Convolution2d:0: skipping zeros needs an input of float32"):
        tosajit.compile(CASES["pointwise"]("int8", 70), schedule={"Convolution2d:0": {"skip_zeros": True}})
