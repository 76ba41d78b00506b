"""Small models and helpers for the tests of the interface, the commands and the cache."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np
from models import Model
from reference import random

ROOT = Path(__file__).parents[1]
TESTS = ROOT / "tests"
DIGITS = resources.files("tosajit") / "digits.tflite"


def dense(seed=0, columns=5, name="x"):
    """An int8 layer with a scale for each channel and a fused RELU6. Its batch size may change."""
    m, scales = Model(), 0.0005 * (1 + np.arange(columns) % 5)
    x = m.input((1, 8), "int8", (0.125, 3), name)
    m.graph.tensors[x.index].shapeSignature = [-1, 8]
    weights = m.constant(random((columns, 8), "int8", seed), q=(scales, 0, 0), name="weights")
    bias = m.constant(random(columns, "int32", seed), q=(scales * 0.125, 0, 0), name="bias")
    y = m.tensor((1, columns), "int8", (0.0625, -10), "y")
    m.add("FULLY_CONNECTED", x, weights, bias, outputs=[y], fused_activation_function="RELU6")
    m.signature("serve", {"features": x}, {"scores": y})
    return m.build(y)


def difference():
    """`a - b`, and its negation."""
    m = Model()
    y = m.add("SUB", m.input((2, 3), name="a"), m.input((2, 3), name="b"), shape=(2, 3))
    return m.build(y, m.add("NEG", y, shape=(2, 3)))


def unsupported(code="Mystery"):
    """Nodes 0 and 2 have no lowering."""
    m = Model()
    x = m.add(f"CUSTOM:{code}", m.input((4,)), shape=(4,))
    return m.build(m.add("CUSTOM:Riddle", m.add("NEG", x, shape=(4,)), shape=(4,)))


def lookup():
    """Its run fails if the second input is not from 0 to 3."""
    m = Model()
    return m.build(m.add("GATHER", m.input((4, 3)), m.input((1,), "int32"), shape=(1, 3)))


def recurrent():
    """Its state is a variable tensor, number 1."""
    m = Model()
    x, state = m.input((1, 3)), m.tensor((1, 3), variable=True)
    weights = random((3, 3), seed=1), random((3, 3), seed=2), random(3)
    return m.build(m.add("RNN", x, *weights, state, shape=(1, 3), fused_activation_function="TANH"))


def counter():
    """The signatures `add` and `peek` share a resource variable, which starts as [10, 20]."""

    def handle(g):
        return g.add("VAR_HANDLE", dtype="resource", container="", shared_name="total")

    add = Model()
    peek, start = add.subgraph(), add.subgraph()
    start.add("ASSIGN_VARIABLE", handle(start), np.float32([10, 20]), outputs=[])
    for key, g in {"add": add, "peek": peek}.items():
        g.add("CALL_ONCE", outputs=[], init_subgraph_index=start.index)
        x, total = g.input((2,)), handle(g)
        y = g.add(
            "ADD" if g is add else "MUL", g.add("READ_VARIABLE", total, dtype="float32", shape=(2,)), x, shape=(2,)
        )
        if g is add:
            g.add("ASSIGN_VARIABLE", total, y, outputs=[])
        g.returns(y)
        g.signature(key, {"x": x}, {"y": y})
    return add.build()


def start_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def run_python(code, *arguments, **options):
    """What a new process prints."""
    process = start_python(code, *arguments, **options)
    printed = process.communicate()[0]
    assert process.returncode == 0
    return printed.strip()
