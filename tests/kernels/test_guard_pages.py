"""Kernels stay inside their buffers. Each buffer lies against a page that may not be touched: first the page after
it, then the page before. A stray access ends the process, which is how these tests fail."""

import ctypes
import mmap

import numpy as np
import pytest
from kernel_cases import CASES
from models import Model
from reference import assert_same, litert, random

import tosajit
from tosajit.dialects.frame import Slot
from tosajit.runtime import Frame

PAGE = mmap.PAGESIZE
SIZES = (1, 3, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 49, 63, 65)


def guarded(values, at_end):
    pages = -(-values.nbytes // PAGE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), np.uint8)
    for page in (0, pages + 1):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page * PAGE), ctypes.c_size_t(PAGE), 0) == 0
        )
    start = (pages + 1) * PAGE - values.nbytes if at_end else PAGE
    array = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def run_guarded(model, inputs, at_end):
    frame = Frame(model)
    weights, arena = guarded(model._program.weights, at_end), guarded(np.full_like(frame.arena, 0xFF), at_end)
    frame.slots[Slot.WEIGHTS], frame.slots[Slot.ARENA] = weights.ctypes.data, arena.ctypes.data
    outputs = [guarded(np.zeros(y.shape, y.dtype), at_end) for y in model.outputs]
    frame.bind([guarded(x, at_end) for x in inputs], outputs)
    frame.run()
    return outputs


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
