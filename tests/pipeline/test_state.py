"""`state=`: inputs that live in the model."""

import pickle

import numpy as np
import pytest
from models import Model
from reference import assert_same, litert, random

import tosajit

SHAPE = (1, 6, 4)


def add_step(g, key, rows, reads_old=False, dtype="float32", shape=SHAPE):
    """Writes some rows into a cache, and returns its sum."""
    cache, update, start = g.input(shape, dtype), g.input((1, rows, 4), dtype), g.input((3,), "int32")
    new = g.add("DYNAMIC_UPDATE_SLICE", cache, update, start, shape=shape)
    floats = [g.add("CAST", x, dtype="float32", shape=shape) for x in (new, cache)]
    total = g.add("SUM", g.add("SUB", *floats, shape=shape) if reads_old else floats[0], [1], shape=(1, 4))
    g.returns(new, total)
    g.signature(key, {"cache": cache, "update": update, "start": start}, {"cache": new, "total": total})


def stepper(**options):
    m = Model()
    add_step(m, "one", 1, **options)
    add_step(m.subgraph(), "three", 3, **options)
    add_step(m.subgraph(), "longer", 1, shape=(1, 7, 4))
    return m.build()


def call(model, rows, position, dtype="float32"):
    return model(update=random((1, rows, 4), dtype, seed=position), start=np.int32([0, position, 0]))


@pytest.mark.parametrize("options", [{}, {"reads_old": True}, {"dtype": "int8"}, {"dtype": "int32"}], ids=str)
@pytest.mark.parametrize("settings", [{}, {"opt_level": 0}, {"threads": 2}], ids=str)
def test_the_output_feeds_the_next_call(options, settings):
    content, dtype = stepper(**options), options.get("dtype", "float32")
    model, reference = tosajit.compile(content, state=True, **settings), litert(content)
    assert [len(model.inputs), len(model.outputs), list(model.state)] == [2, 1, ["cache"]]
    cache = np.zeros(SHAPE, dtype)
    for position in (0, 4, 2, 4, 99):
        cache, total = reference(cache, random((1, 1, 4), dtype, seed=position), np.int32([0, position, 0]))
        assert_same([*call(model, 1, position, dtype), model.state["cache"]], [total, cache])


@pytest.mark.parametrize(("reads_old", "copies"), [(False, False), (True, True)])
def test_an_update_is_in_place_unless_the_old_value_is_needed(reads_old, copies):
    module = tosajit.lower(stepper(reads_old=reads_old), "kernels", state=True)
    assert ("kernel.commit" in str(module)) == copies
    model = tosajit.compile(tosajit.load(str(module).encode()))
    call(model, 1, 2)
    assert model.state["cache"].any(axis=2).tolist() == [[False, False, True, False, False, False]]


def test_signatures_share_it_and_so_do_their_pickles():
    one = tosajit.compile(stepper(), signature="one", state={"cache": "cache"})
    three = tosajit.compile(stepper(), signature="three", state=one.state)
    call(three, 3, 0)
    for first, second in (pickle.loads(pickle.dumps((one, three))), (one, three)):
        assert first.state is second.state
        (total,) = call(first, 1, 3)
        expected = random((1, 3, 4), seed=0).sum(1) + random((1, 1, 4), seed=3)[0]
        np.testing.assert_allclose(total, expected, atol=1e-6)
    three.reset()
    assert not one.state["cache"].any()


def test_a_user_can_write_it():
    model = tosajit.compile(stepper(), state=True)
    model.state["cache"][:] = 1
    assert model(np.zeros((1, 1, 4), np.float32), np.int32([0, 0, 0]))[0].tolist() == [[5] * 4]


def test_two_tensors_that_swap_places():
    m = Model()
    a, b, x = (m.input((3,), name=name) for name in "abx")
    content = m.build(m.add("ADD", a, x, outputs=[m.tensor((3,), name="sum")])[0], b)
    model = tosajit.compile(content, state={"a": "b", "b": "sum"})
    for value in (1, 10, 100):
        assert model(np.full(3, value, np.float32)) == ()
    assert {name: array[0] for name, array in model.state.items()} == {"a": 10, "b": 101}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"cash": "cache"}, "expected one of the inputs 'cache', .*found 'cash'"),
        ({"cache": "total"}, r"expected 'total' to be float32\[1, 6, 4\] too, found float32\[1, 4\]"),
        ({"cache": "cache", "t0": "cache"}, "each tensor in one pair"),
        (["cache"], "expected True, a dictionary"),
    ],
)
def test_a_pair_that_does_not_fit(state, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(stepper(), state=state)


def test_a_signature_of_another_size_cannot_share_it():
    state = tosajit.compile(stepper(), state=True).state
    with pytest.raises(tosajit.Error, match=r"expected the shared float32\[1, 6, 4\], found float32\[1, 7, 4\]"):
        tosajit.compile(stepper(), signature="longer", state=state)
