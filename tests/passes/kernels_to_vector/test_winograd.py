"""Each form of Winograd's method, and the bounds within which the integer ones are exact."""

import re

import numpy as np
import pytest
from guards import run_guarded
from kernel_cases import convolution, tiled_like
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

ASKED = {"Convolution2d:0": {"winograd": True}}


def patch_of(content, cpu="haswell"):
    return int(re.search(r"patch = (\d)", str(tosajit.lower(content, "kernels", cpu=cpu, schedule=ASKED)))[1])


@pytest.mark.parametrize("cpu", ["haswell", "icelake-server", "cortex-a53"])
@pytest.mark.parametrize("format", ["float32", "int8_per_channel", "uint8"])
@pytest.mark.parametrize(("stride", "padding"), [(1, "SAME"), (2, "SAME"), (2, "VALID")])
def test_odd_and_even_images(cpu, format, stride, padding):
    for size, height in ((21, 15), (38, 12)):
        content = convolution(format, size, 3, 18, stride, padding, height=height)
        model = tosajit.compile(content, target=tiled_like(cpu), schedule=ASKED)
        x = random(model.inputs[0].shape, model.inputs[0].dtype)
        assert_same(run_guarded(model, [x], at_end=size % 2), litert(content)(x))


def extreme(depth, weight):
    """Half of the filters are all `weight` less their zero point, and the others hold it at random."""
    m = Model()
    values = np.full((16, 3, 3, depth), weight)
    values[8:] *= np.random.default_rng(0).integers(2, size=(8, 3, 3, depth))
    x = m.input((1, 16, 16, depth), "uint8", (1.0, 128))
    weights, bias = m.constant(values, "uint8", (1.0, 0)), m.constant(np.zeros(16, np.int32), q=(1.0, 0))
    q = (9.0 * depth * weight, 128)
    return m.build(m.add("CONV_2D", x, weights, bias, stride_h=1, stride_w=1, padding="SAME", q=q))


@pytest.mark.parametrize(("depth", "weight", "patch"), [(32, 227, 4), (32, 228, 2), (228, 127, 4), (230, 127, 2)])
def test_large_patches_up_to_their_bounds(depth, weight, patch):
    content = extreme(depth, weight)
    assert patch_of(content) == patch
    model = tosajit.compile(content, target=tiled_like("haswell"), schedule=ASKED)
    shape = model.inputs[0].shape
    for x in (np.zeros(shape), np.full(shape, 255), 255 * (random((*shape[:3], 1)) > 0) * np.ones(depth)):
        assert_same(model(x.astype(np.uint8)), litert(content)(x.astype(np.uint8)))


def test_threads_share_a_strided_layer():
    assert_matches(convolution("int8", 77, 3, 64, stride=2, height=41), schedule=ASKED, threads=2)
