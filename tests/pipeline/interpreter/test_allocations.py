"""Going back and forth among input shapes."""

import gc
import weakref

import numpy as np
from models import Model
from reference import random

import tosajit
from tosajit.interpreter import allocations, tensors


def adder():
    m = Model()
    return tosajit.Interpreter(model_content=m.build(m.add("ADD", m.input((1, 4)), m.input((1, 4)))))


def run(interpreter, x):
    interpreter.resize_tensor_input(0, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(2)


def test_known_shapes_load_nothing_and_other_inputs_keep_their_values(monkeypatch):
    monkeypatch.setattr(tensors, "REMEMBERED_SHAPES", 2)
    interpreter = adder()
    interpreter.allocate_tensors()
    for turn in range(3):
        interpreter.set_tensor(1, other := random((1, 4), seed=turn))
        for rows in range(2, 7):
            x = random((rows, 4), seed=rows + turn)
            np.testing.assert_array_equal(run(interpreter, x), x + other)
            assert list(interpreter.get_output_details()[0]["shape"]) == [rows, 4]
        monkeypatch.setattr(tosajit.api, "compile", None)


def test_an_input_that_stays_is_read_from_where_it_is_now():
    interpreter = adder()
    run(interpreter, random((3, 4)))
    for shape in ((1, 1), (1, 4)):
        interpreter.resize_tensor_input(1, shape)
        run(interpreter, random((2, 4)))
    interpreter.set_tensor(1, other := random((1, 4), seed=1))
    np.testing.assert_array_equal(run(interpreter, random((3, 4))), random((3, 4)) + other)


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(allocations, "_MOST_BYTES", 3 << 20)
    interpreter, frames = adder(), []
    for rows in (*range(32_000, 32_005), 200_000):  # 1 MiB each, and then more than all may have
        np.testing.assert_array_equal(run(interpreter, random((rows, 4))), random((rows, 4)))
        frames.append(weakref.ref(interpreter._main.frame))
        gc.collect()
        alive = [frame() is not None for frame in frames]
        assert alive[-1] and not any(alive[:-2]) and all(alive[-2:]) == (rows < 200_000)
