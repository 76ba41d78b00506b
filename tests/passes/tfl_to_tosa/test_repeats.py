"""Nodes that are like earlier ones get copies of their ops. Those that only seem so must not."""

from collections import Counter

import numpy as np
import pytest
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit
from tosajit.passes.tfl_to_tosa import hybrid, registry

SHAPE = (4, 4)


def assert_as_if_each_were_lowered(content, *inputs):
    """A listed pass could read the TOSA, so then nothing is copied."""
    copied, lowered = (tosajit.compile(content, passes=passes) for passes in ((), ["name-layers"]))
    assert copied._program.steps == lowered._program.steps
    assert_matches(content, *inputs)


def blocks(count):
    m = Model()
    y = m.input((3, 40))
    for seed in range(count):
        weights = m.constant(random((40, 40), "int8", seed).clip(-127), q=(0.001, 0))
        y = m.add("FULLY_CONNECTED", m.add("SOFTMAX", y, beta=1.0, shape=y.shape), weights, None, shape=y.shape)
        y = m.add("MUL", m.add("SLICE", y, [0, 0], [-1, 40], shape=y.shape), 30.0, shape=y.shape)
    return m.build(y)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_only_distinct_work_is_lowered(count, monkeypatch):
    calls, run, quantized = Counter(), registry.Lowering._run, hybrid._quantized
    monkeypatch.setattr(registry.Lowering, "_run", lambda *a: calls.update([a[1].operator]) or run(*a))
    monkeypatch.setattr(hybrid, "_quantized", lambda *a: calls.update(["rows"]) or quantized(*a))
    tosajit.compile(blocks(count), cache=False)
    assert calls == {"SOFTMAX": 1, "rows": 1, "FULLY_CONNECTED": count, "SLICE": 1, "MUL": 1}
    assert_as_if_each_were_lowered(blocks(count))


def test_copies_and_their_constants_have_their_own_names():
    m = Model()
    x, values = m.input(SHAPE), random(SHAPE)
    content = m.build(*(m.add("ADD", m.add("EXP", x, shape=SHAPE), values, shape=SHAPE) for _ in range(2)))
    assert_as_if_each_were_lowered(content)
    assert {"Exp:2", "Add:3"} <= {layer for step in tosajit.compile(content)._program.steps for layer in step.layers}


def test_a_copy_that_fails_names_its_own_node():
    m = Model()
    x, indices = m.input(SHAPE), [m.input((2,), "int32") for _ in range(2)]
    model = tosajit.compile(m.build(*(m.add("GATHER", x, each, shape=(2, 4)) for each in indices)))
    with pytest.raises(tosajit.Error, match=r"node 1 \(Gather:1\)"):
        model(random(SHAPE), np.int32([0, 1]), np.int32([0, 4]))


def test_what_follows_from_a_neighbour_is_not_copied():
    """TANH is applied after a dense layer, and ignored after a sum."""
    m = Model()
    x = m.input(SHAPE)
    weights = m.constant(np.eye(4) * 127, "int8", q=(1 / 127, 0))
    options = {"shape": SHAPE, "fused_activation_function": 4}
    content = m.build(m.add("FULLY_CONNECTED", x, weights, None, **options), m.add("ADD", x, x, **options))
    assert_as_if_each_were_lowered(content, np.float32(np.sign(random(SHAPE))))


def test_ops_with_regions_keep_their_names():
    m = Model()
    inputs = [m.input((2, 9)) for _ in range(2)]
    found = [m.add("TOPK_V2", x, 3, outputs=[m.tensor((2, 3)), m.tensor((2, 3), "int32")]) for x in inputs]
    assert_as_if_each_were_lowered(m.build(*found[0], *found[1]))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("seed", range(4))
def test_nodes_that_differ_in_one_thing(dtype, seed):
    """Many nodes agree in all but an option, a scale, a constant or which operands are the same."""
    rng, m = np.random.default_rng(seed), Model()

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def q():
        return None if dtype == "float32" else (pick(0.05, 0.08), 3)

    inputs = [m.input(SHAPE, dtype, q()) for _ in range(3)]
    outputs = []
    for _ in range(60):
        constant = m.constant(random(SHAPE, dtype, pick(0, 1)), q=q())
        operands = [pick(*inputs), pick(constant, *inputs)][:: pick(1, -1)]
        options = {"q": q(), "shape": SHAPE, "fused_activation_function": pick(0, 0, 1)}
        outputs.append(m.add(pick("SUB", "MUL"), *operands, **options))
    content = m.build(*outputs)
    values = [random(SHAPE, dtype, (seed, i)) for i in range(3)]
    assert_same(tosajit.compile(content)(*values), litert(content)(*values))
