"""Where many steps call the same kernels, they share wrappers and differ by their rows in a table."""

import numpy as np
import pytest
from guards import run_guarded
from models import Model
from reference import assert_matches, assert_same, litert, random
from samples import counter

import tosajit
from tosajit.passes.kernels_to_vector import driver


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(driver, "_MANY_REPEATS", 0)


def has_table(model):
    return b"step:0:" in model._program.objects[0]


def chain(layers, size):
    """One kernel, on the input, the arena and the output, with weights of its own each time."""
    m = Model()
    y = m.input((size, size))
    for seed in range(layers):
        weights = np.linalg.qr(random((size, size), seed=seed))[0]
        y = m.add("FULLY_CONNECTED", y, weights, None, shape=y.shape)
    return m.build(y)


@pytest.mark.parametrize("repeats", [driver._MANY_REPEATS - 1, driver._MANY_REPEATS])
@pytest.mark.parametrize(("threads", "size"), [(1, 16), (2, 80)])
def test_values_on_both_sides_of_the_threshold(repeats, threads, size):
    content = chain(repeats + 1, size)
    assert has_table(tosajit.compile(content, threads=threads)) == (repeats == driver._MANY_REPEATS)
    assert_matches(content, threads=threads, calls=2)


def test_what_is_dumped_names_every_step(always):
    assembly = tosajit.lower(chain(3, 16), "asm")
    assert all(f"FullyConnected:{node}" in assembly for node in range(3))


def test_nothing_outside_the_buffers_is_touched(always):
    model, x = tosajit.compile(chain(4, 72)), random((72, 72))
    assert has_table(model)
    for at_end in True, False:
        assert_same(run_guarded(model, [x], at_end), litert(chain(4, 72))(x))


@pytest.mark.parametrize("node", [0, 1, 2])
def test_a_fault_names_its_own_node(node, always):
    m = Model()
    x = m.input((4, 5))
    model = tosajit.compile(m.build(*(m.add("GATHER", x, m.input((1,), "int32"), shape=(1, 5)) for _ in range(3))))
    with pytest.raises(tosajit.Error, match=rf"node {node} \(Gather:{node}\)"):
        model(random((4, 5)), *(np.int32([4 * (i == node)]) for i in range(3)))


def test_each_callback_gets_its_own_function(always):
    m = Model()
    y = m.input((4,))
    for code in "Double", "Square", "Double":
        y = m.add(f"CUSTOM:{code}", y, shape=(4,))
    model = tosajit.compile(m.build(y), custom_ops={"Double": lambda x: 2 * x, "Square": np.square})
    assert has_table(model)
    assert model(np.float32([1, 2, 3, 4]))[0].tolist() == [8, 32, 72, 128]


def test_variables(always):
    assert_matches(counter(), calls=3)


def test_a_loop(always):
    m = Model()
    operands = [m.input((), "int32"), m.input((4,))]
    test, body = m.subgraph(), m.subgraph()
    (i, _), (j, x) = ([g.input(each.shape, each.dtype) for each in operands] for g in (test, body))
    graphs = {
        "cond_subgraph_index": test.returns(test.add("LESS", i, 5, dtype="bool")),
        "body_subgraph_index": body.returns(body.add("ADD", j, 1), body.add("ADD", x, x, shape=(4,))),
    }
    content = m.build(*m.add("WHILE", *operands, outputs=[m.tensor((), "int32"), m.tensor((4,))], **graphs))
    assert_matches(content, np.array(2, np.int32), random((4,)))


def test_a_profile_times_each_step(always):
    assert [kernel.nodes[-1] for kernel in tosajit.profile(chain(3, 16), seconds=0).kernels] == [0, 1, 2]
