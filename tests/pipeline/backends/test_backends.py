"""Backends, partitions and fallback."""

import json
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from models import Model
from reference import assert_matches, assert_same, litert, random, resizing
from samples import DIGITS, counter, difference, recurrent, unsupported

import tosajit
from tosajit.passes.tfl_to_tosa import LOWERINGS

FALLBACK = ("jit", "litert")
pytestmark = pytest.mark.filterwarnings("ignore:.*not run on")


@pytest.fixture(autouse=True)
def _fewer_lowerings(monkeypatch):
    """What we really lack has strings, chance or open sizes, which would hide what these tests are about."""
    for operator in ("MATRIX_DIAG", "MATRIX_SET_DIAG"):
        monkeypatch.delitem(LOWERINGS, operator)


def lacking(m, x):
    return m.add("MATRIX_SET_DIAG", x, random(x.shape[:-1], x.dtype), shape=x.shape)


def sandwich():
    m, q = Model(), (0.05, -3)

    def convolution(x, seed):
        weights = m.constant(random((4, 3, 3, 4), "int8", seed), q=(0.002, 0))
        bias = m.constant(random(4, "int32"), q=(0.0001, 0))
        return m.add("CONV_2D", x, weights, bias, shape=x.shape, stride_h=1, stride_w=1)

    return m.build(convolution(lacking(m, convolution(m.input((1, 4, 4, 4), "int8", q), 1)), 2))


def interpreted(content, **options):
    return resizing(tosajit.Interpreter(model_content=content, **options))


def partitions(model):
    return [(piece.backend, piece.nodes) for piece, _ in model._plan.steps]


def test_fallback_happens_only_when_asked_for_and_is_reported_once():
    content, x = sandwich(), random((1, 4, 4, 4), "int8")
    with pytest.raises(tosajit.Error, match=r"node 1 MATRIX_SET_DIAG.*\n.*--backends jit,litert"):
        tosajit.compile(content)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model = tosajit.compile(content, backends=FALLBACK)
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(model, [x, ~x] * 3))
    (warning,) = seen
    assert "1 node does not run on jit: MatrixSetDiag:1 on litert" in str(warning.message)
    assert warning.filename == __file__
    assert partitions(model) == [("jit", (0,)), ("litert", (1,)), ("jit", (2,))]
    for got, value in zip(results, [x, ~x] * 3, strict=True):
        assert_same(got, litert(content)(value))
    assert_same(pickle.loads(pickle.dumps(model))(x), results[0])
    inner, last = model.tap(1, "Convolution2d:2")(x)
    assert_same([np.diagonal(inner, axis1=2, axis2=3), last], [random((1, 4, 4), "int8"), *results[0]])


def test_the_commands_show_the_assignment(command):
    Path("m.tflite").write_bytes(sandwich())
    np.save("x.npy", random((1, 4, 4, 4), "int8"))
    nodes = json.loads(command("check m.tflite --backends jit,litert --json").out)["nodes"]
    assert [node["backend"] for node in nodes] == ["jit", "litert", "jit"]
    assert "yes, on litert (jit: the operator MATRIX_SET_DIAG" in command("check m.tflite --backends jit,litert").out
    assert command("run m.tflite -i x.npy --backends jit,litert").err.count("note: 1 node does not run on jit") == 1


def test_the_command_saves_strings(command):
    m = Model()
    Path("m.tflite").write_bytes(m.build(m.add("GATHER", m.input((2,), "string"), [1], shape=(1,))))
    np.save("x.npy", np.array(["cat", "dog"]))
    command("run m.tflite -i x.npy --backends jit,litert -o y.npz")
    assert [y.tolist() for y in np.load("y.npz").values()] == [[b"dog"]]


def test_a_model_that_needs_no_fallback_is_an_ordinary_one():
    assert type(tosajit.compile(DIGITS, backends=FALLBACK)) is type(tosajit.compile(DIGITS))


def test_neighbours_share_a_partition_and_constants_are_copied():
    m, shape = Model(), (2, 2)
    x, weights = m.input(shape), m.add("DEQUANTIZE", random(shape, "float16"), dtype="float32", shape=shape)
    left = lacking(m, m.add("FULLY_CONNECTED", x, weights, None, shape=shape))
    right = lacking(m, flipped := m.add("NEG", x, shape=shape))
    size = m.add("SHAPE", flipped, dtype="int32", shape=(2,), out_type="INT32")
    y = m.add("FULLY_CONNECTED", m.add("RESHAPE", left, size, shape=shape), weights, None, shape=shape)
    content = m.build(y, right, x, m.constant([1.0]))
    assert_matches(content, backends=FALLBACK)
    model = tosajit.compile(content, backends=FALLBACK)
    assert partitions(model) == [("jit", (0, 1, 3)), ("litert", (2, 4)), ("jit", (0, 5, 6, 7))]


def test_other_input_shapes():
    m = Model()
    y = m.add("MATRIX_DIAG", m.add("NEG", m.input((2,)), shape=(2,)), shape=(2, 2))
    model = tosajit.compile(m.build(m.add("SUM", y, [1], shape=(2,))), input_shapes={0: (3,)}, backends=FALLBACK)
    assert model.outputs[0].shape == (3,)
    assert_same(model(np.float32([1, 2, 3])), [np.float32([-1, -2, -3])])


def test_sizes_that_depend_on_data():
    m = Model()
    outputs = [m.tensor((4,)), m.tensor((4,), "int32")]
    values, _ = m.add("UNIQUE", m.input((4,)), outputs=outputs, idx_out_type="INT32")
    content = m.build(m.add("NEG", values, shape=(4,)))
    assert "follows node 0 (UNIQUE)" in tosajit.check(content, backends=FALLBACK)[1].reason
    for run in (tosajit.compile(content, backends=FALLBACK), interpreted(content, backends=FALLBACK)):
        for x in ([1, 1, 2, 1], [3, 1, 2, 4], [3, 1, 2, 1]):
            assert_same(run(np.float32(x)), [-np.float32(list(dict.fromkeys(x)))])


def test_a_branch_moves_with_its_caller():
    m = Model()
    then, otherwise = m.subgraph(), m.subgraph()
    then.returns(lacking(then, then.input((2, 2))))
    otherwise.returns(otherwise.add("NEG", otherwise.input((2, 2)), shape=(2, 2)))
    flag, x = m.input((1,), "bool"), m.add("ABS", m.input((2, 2)), shape=(2, 2))
    content = m.build(m.add("IF", flag, x, dtype="float32", shape=(2, 2), then_subgraph_index=1, else_subgraph_index=2))
    assert [node.backend for node in tosajit.check(content, backends=FALLBACK)] == ["jit", *["litert"] * 3]
    for value in (True, False):
        assert_matches(content, np.array([value]), random((2, 2)), backends=FALLBACK)


def accumulator():
    """The variable is read before the node that we lack, and assigned after it."""
    m = Model()
    handle = m.resource(random((2, 2)))
    total = m.add("ADD", m.add("READ_VARIABLE", handle, dtype="float32", shape=(2, 2)), m.input((2, 2)), shape=(2, 2))
    m.add("ASSIGN_VARIABLE", handle, y := lacking(m, total), outputs=[])
    return m.build(y)


@pytest.mark.parametrize(
    ("content", "backends"),
    [
        (accumulator(), FALLBACK),
        (accumulator(), ("tosa-ref", "litert")),
        (counter(), ("litert",)),
        (recurrent(), ("litert",)),
        (recurrent(), ("tosa-ref",)),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else "",
)
def test_state_lives_on_and_resets(content, backends, tosa_tools):
    model = tosajit.compile(content, backends=backends)
    x = random(model.inputs[0].shape)
    for _ in range(2):
        peer = litert(content)
        for _ in range(3):
            assert_same(model(x), peer(x))
        model.reset()


def growing():
    """The variable gets longer with each call, which only LiteRT can do."""
    m = Model()
    handle = m.resource(random(2))
    old = m.add("READ_VARIABLE", handle, dtype="float32", shape=(2,))
    new = m.add("CONCATENATION", m.add("NEG", old, shape=(2,)), m.input((2,)), shape=(4,), axis=0)
    m.add("ASSIGN_VARIABLE", handle, new, outputs=[])
    return m.build(m.add("SUM", new, [0]))


def through_int4():
    """Our DEQUANTIZE takes int4, but not as the input of a partition."""
    m = Model()
    packed = m.add("QUANTIZE", m.input((4,)), dtype="int4", q=(0.25, 0), shape=(4,))
    return m.build(m.add("NEG", m.add("DEQUANTIZE", packed, dtype="float32", shape=(4,)), shape=(4,)))


@pytest.mark.parametrize("make", [growing, through_int4])
def test_what_a_partition_refuses_moves_on_and_check_says_so(make, monkeypatch):
    monkeypatch.delitem(LOWERINGS, "QUANTIZE")
    assert_matches(make(), calls=3, backends=FALLBACK)
    nodes = tosajit.check(make(), backends=FALLBACK)
    moved = [node for node in nodes if node.backend != "jit" and not node.subgraph]
    assert all(node.supported for node in nodes)
    assert [node.backend for node in nodes if not node.subgraph][-1] == "jit"
    assert moved == tosajit.compile(make(), backends=FALLBACK).fallen_back


@pytest.mark.parametrize("backends", [FALLBACK, ("litert",)])
def test_strings_at_the_boundary(backends):
    m = Model()
    words = m.input((3,), "string", name="words")
    content = m.build(m.add("GATHER", words, m.add("ABS", m.input((1,), "int32"), shape=(1,)), shape=(1,)))
    assert all(node.supported for node in tosajit.check(content, backends=backends))
    inputs = np.array(["a", "bé", "c"]), np.int32([-1])
    for run in (tosajit.compile(content, backends=backends), interpreted(content, backends=backends)):
        assert run(*inputs)[0].tolist() == ["bé".encode()]


def seeded():
    m = Model()
    noise = m.add("RANDOM_UNIFORM", [1, 3], dtype="float32", shape=(1, 3), seed=3, seed2=4)
    return m.build(m.add("ADD", noise, m.input((1, 3)), shape=(1, 3)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("make", [recurrent, seeded])
def test_state_in_litert_is_not_silently_lost(make):
    model, peer, x = tosajit.compile(make(), backends=("litert",)), litert(make()), random((1, 3))
    assert_same(model(x), first := peer(x))
    with pytest.raises(tosajit.Error, match="cannot be pickled"):
        pickle.dumps(model)
    if not (child := os.fork()):
        code = 1
        try:
            with pytest.raises(tosajit.Error, match="lost in a fork"):
                model(x)
            model.reset()
            assert_same(model(x), first)
            code = 0
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(model(x), peer(x))


def test_a_variable_in_litert_outlives_a_resize():
    run = interpreted(growing(), backends=FALLBACK)
    peer = resizing(Interpreter(model_content=growing()))
    for size in (2, 3, 2):
        assert_same(run(x := random(size, seed=size)), peer(x))


def test_signatures_do_not_part_ways_over_a_variable_in_litert():
    interpreter = tosajit.Interpreter(model_content=counter(), backends=("litert",))
    interpreter.get_signature_runner("add")(x=random(2))
    with pytest.raises(tosajit.Error, match=r"tosajit\.Delegate"):
        interpreter.get_signature_runner("peek")(x=random(2))


def test_the_reference_model_leaves_custom_ops_to_the_next(tosa_tools):
    m = Model()
    x = m.add("LOGISTIC", m.input((1, 6), "uint8", (0.05, 120)), q=(1 / 256, 0), shape=(1, 6))
    wide = m.input((4,), "int64")
    content = m.build(x, m.add("MUL", wide, wide, shape=(4,)))
    assert [node.backend for node in tosajit.check(content, backends=("tosa-ref", "jit"))] == ["tosa-ref", "jit"]
    assert_matches(content, backends=("tosa-ref", "jit"))


def test_ir_runs_whole_in_the_reference_model(tosa_tools):
    a, b = random((2, 3)), random((2, 3), seed=1)
    assert_same(tosajit.compile(tosajit.lower(difference()), backends=("tosa-ref",))(b=b, a=a), [a - b, b - a])


def test_the_interpreter_falls_back_too():
    content, x = sandwich(), random((1, 4, 4, 4), "int8")
    interpreter = tosajit.Interpreter(model_content=content, backends=FALLBACK)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    assert_same([interpreter.get_tensor(interpreter.get_output_details()[0]["index"])], litert(content)(x))


def test_a_failure_names_the_node_by_its_index_in_the_whole():
    m = Model()
    content = m.build(m.add("GATHER", lacking(m, m.input((2, 2))), m.input((1,), "int32"), shape=(1, 2)))
    with pytest.raises(tosajit.Error, match=r"node 1 \(Gather:1\)"):
        tosajit.compile(content, backends=FALLBACK)(random((2, 2)), np.int32([9]))


def test_refusals(monkeypatch):
    with pytest.raises(tosajit.Error, match=r"2 of 3 nodes run on no backend:\n.*jit: .*; litert: .*Mystery"):
        tosajit.compile(unsupported(), backends=FALLBACK)
    for backends in ((), ("gpu",), "jit,litert", None):
        with pytest.raises(tosajit.Error, match="backends: expected some of jit, tosa-ref, litert"):
            tosajit.compile(DIGITS, backends=backends)
    monkeypatch.setattr("tosajit.host.extras.find_spec", lambda name: None)
    with pytest.raises(tosajit.Error, match="pip install ai-edge-litert"):
        tosajit.compile(DIGITS, backends=FALLBACK)
