"""An infinity or a NaN reaches only the outputs of a convolution that read it."""

import numpy as np
import pytest
from guards import run_guarded
from models import Model
from reference import assert_same, litert, random

import tosajit


def convolution(shape, channels, size, stride=1):
    m = Model()
    weights = random((channels, size, size, shape[3]))
    weights[0, 0] = 0  # a real zero does turn an infinity into NaN
    y = m.add("CONV_2D", m.input(shape), weights, random(channels), stride_h=stride, stride_w=stride, padding="SAME")
    return m.build(m.add("NEG", y))


def transposed(shape, channels, size, constant=True):
    m = Model()
    x, filter_shape = m.input(shape), (channels, size, size, shape[3])
    weights = random(filter_shape) if constant else m.input(filter_shape)
    result = [shape[0], 2 * shape[1], 2 * shape[2], channels]
    return m.build(m.add("TRANSPOSE_CONV", result, weights, x, stride_h=2, stride_w=2, padding="SAME"))


CASES = {
    "winograd": lambda: convolution((2, 27, 30, 32), 37, 3),
    "small_winograd": lambda: convolution((1, 6, 7, 64), 64, 3),
    "strided_winograd": lambda: convolution((1, 27, 30, 64), 64, 3, stride=2),
    "few_channels": lambda: convolution((2, 9, 24, 3), 3, 3),
    "one_channel": lambda: convolution((1, 9, 32, 5), 1, 5),
    "transposed": lambda: transposed((1, 7, 6, 4), 5, 3),
    "transposed_by_winograd": lambda: transposed((1, 16, 16, 32), 16, 5),
    "transposed_point": lambda: transposed((1, 5, 6, 4), 3, 1),
    "transposed_at_run_time": lambda: transposed((1, 7, 6, 4), 5, 3, constant=False),
}


@pytest.mark.parametrize("case", CASES)
def test_only_its_readers_see_a_value_that_is_not_finite(case):
    content = CASES[case]()
    model = tosajit.compile(content)
    for seed, special in enumerate([np.nan, np.inf, -np.inf]):
        inputs = [random(x.shape, seed=seed) for x in model.inputs]
        inputs[0].flat[[0, -1, *np.random.default_rng(seed).integers(inputs[0].size, size=3)]] = special
        (want,) = litert(content)(*inputs)
        want[np.abs(want) == np.finfo(np.float32).max] *= np.inf  # the reference clamps, and XNNPACK does not
        assert 0 < np.isfinite(want).sum() < want.size
        assert_same(run_guarded(model, inputs, at_end=seed % 2), [want])
