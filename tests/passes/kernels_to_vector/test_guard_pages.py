"""Kernels stay inside their buffers. Each buffer lies against a page that may not be touched: first the page after
it, then the page before. A stray access ends the process, which is how these tests fail."""

import numpy as np
import pytest
from guards import run_guarded
from kernel_cases import CASES
from models import Model
from reference import assert_same, litert, random

import tosajit

SIZES = (1, 3, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 49, 63, 65)


@pytest.mark.parametrize("format", ["float32", "int8"])
@pytest.mark.parametrize("case", CASES)
def test_sizes_around_each_tile(case, format):
    for size in (
        SIZES[list(CASES).index(case) % 2 :: 2] if format == "int8" else SIZES[list(CASES).index(case) % 3 :: 3]
    ):
        content = CASES[case](format, size)
        model = tosajit.compile(content, cache=False)
        inputs = [random(x.shape, x.dtype, i) for i, x in enumerate(model.inputs)]
        for at_end in (True, False):
            assert_same(run_guarded(model, inputs, at_end), litert(content)(*inputs))


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize("index", [-1, 4, 2**31 - 1, -(2**31)])
def test_an_index_out_of_range_names_its_node_and_touches_nothing(index, channels):
    m = Model()
    values, indices = m.input((4, channels)), m.input((3,), "int32")
    model = tosajit.compile(m.build(m.add("NEG", m.add("GATHER", m.add("ABS", values), indices))))
    x = random((4, channels))
    with pytest.raises(tosajit.Error, match=r"node 1 .*Gather:1.* out of range"):
        run_guarded(model, [x, np.array([0, index, 1], np.int32)], at_end=index > 0)
    assert_same(model(x, np.array([3, 0, 1], np.int32)), [-np.abs(x[[3, 0, 1]])])


@pytest.mark.parametrize(
    ("rows", "length", "prefetches"), [(300, 64, False), (400, 64, True), (100, 256, True), (100, 257, False)]
)
def test_a_reduction_of_rows_with_gaps_between_them(rows, length, prefetches):
    """Many short ones are prefetched, also beyond the last."""
    m = Model()
    part = m.add("SLICE", m.input((rows, 3 * length)), [0, 2 * length], [rows, length], shape=(rows, length))
    content = m.build(m.add("SUM", part, [1], shape=(rows,), keep_dims=False))
    assert ("prefetch" in str(tosajit.lower(content, "vector", target="x86-64-v3"))) == prefetches
    x = random((rows, 3 * length))
    for at_end in (True, False):
        assert_same(run_guarded(tosajit.compile(content), [x], at_end), litert(content)(x))
