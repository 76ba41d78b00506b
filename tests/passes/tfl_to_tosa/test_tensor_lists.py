"""LiteRT cannot run these, so NumPy says what is right."""

import numpy as np
import pytest
from models import Model
from reference import random

import tosajit


def flex(m, name, *operands, dtype="variant"):
    return m.add(f"CUSTOM:FlexTensorList{name}", *operands, dtype=dtype)


def running_sums(length, steps, dtype):
    """A loop that reads the rows of one list and writes their running sums to another."""
    m, open_shape = Model(), [-1, 3]
    test, step = m.subgraph(), m.subgraph()
    kinds = [((), "int32"), ((2, 3), dtype), ((), "variant"), ((), "variant")]
    i, *_ = (test.input(*kind) for kind in kinds)
    test.returns(test.add("LESS", i, steps, dtype="bool"))
    i, total, rows, sums = (step.input(*kind) for kind in kinds)
    total = step.add("ADD", total, flex(step, "GetItem", rows, i, open_shape, dtype=dtype))
    step.returns(step.add("ADD", i, 1), total, rows, flex(step, "SetItem", sums, i, total))
    lists = flex(m, "FromTensor", m.input((5, 2, 3), dtype), open_shape), flex(m, "Reserve", open_shape, length)
    outputs = [m.tensor(*kind) for kind in kinds]
    m.add("WHILE", 0, np.zeros((2, 3), dtype), *lists, outputs=outputs, cond_subgraph_index=1, body_subgraph_index=2)
    return m.build(
        flex(m, "Stack", outputs[3], open_shape, dtype=dtype),
        flex(m, "Gather", outputs[3], [1, 0, 0], open_shape, dtype=dtype),
        flex(m, "Length", outputs[3], dtype="int32"),
    )


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("steps", [5, 3])
def test_a_loop_collects_its_steps(dtype, steps):
    x = random((5, 2, 3), dtype)
    stacked, gathered, length = tosajit.compile(running_sums(5, steps, dtype))(x)
    want = np.cumsum(x, 0, dtype)
    want[steps:] = 0
    np.testing.assert_array_equal(stacked, want, strict=True)
    np.testing.assert_array_equal(gathered, want[[1, 0, 0]])
    assert length == 5


def test_an_item_outside_the_list_fails_the_run():
    with pytest.raises(tosajit.Error, match="FlexTensorListSetItem"):
        tosajit.compile(running_sums(4, 5, "float32"))(random((5, 2, 3)))


def test_a_list_that_was_never_set_needs_its_items_shape():
    def stacked(shape):
        m = Model()
        return m.build(flex(m, "Stack", flex(m, "Reserve", shape, 2), shape, dtype="int32"))

    np.testing.assert_array_equal(tosajit.compile(stacked([3]))()[0], np.zeros((2, 3), np.int32), strict=True)
    with pytest.raises(tosajit.Error, match="expected a vector of sizes"):
        tosajit.compile(stacked([-1]))
