"""Operators that a user defines: NumPy functions and lowerings."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import numpy as np
import pytest
from flatbuffers import flexbuffers
from models import Model
from reference import assert_same, random
from samples import DIGITS

import tosajit
from tosajit import tosa

X = random((2, 3))


def double(x):
    return x * 2


@tosa.lowering
def triple(x):
    return x * 3


DEFINITIONS = pytest.mark.parametrize(("function", "factor"), [(double, 2), (triple, 3), (tosa.lowering(double), 2)])


def between(shape=(2, 3), **options):
    """-Mine(|x|)"""
    m = Model()
    inner = m.add("ABS", m.input((2, 3)), shape=(2, 3))
    return m.build(m.add("NEG", m.add("CUSTOM:Mine", inner, shape=shape, **options), shape=shape))


def alone(dtype="float32", q=None):
    m = Model()
    return m.build(m.add("CUSTOM:Mine", m.input((2, 3), dtype, q), shape=(2, 3)))


def looping(*, inside=True):
    """A loop of n turns that each call Mine. Or they add 1, and Mine follows the loop."""
    m = Model()
    test, body = m.subgraph(), m.subgraph()
    n, _ = test.input((1,), "int32"), test.input((2, 3))
    test.returns(test.add("GREATER", n, [0], dtype="bool", shape=(1,)))
    n, x = body.input((1,), "int32"), body.input((2, 3))
    after = body.add("CUSTOM:Mine", x, shape=(2, 3)) if inside else body.add("ADD", x, 1.0, shape=(2, 3))
    body.returns(body.add("SUB", n, [1], shape=(1,)), after)
    first = m.input((1,), "int32"), m.input((2, 3))
    outputs = [m.tensor((1,), "int32"), m.tensor((2, 3))]
    m.add("WHILE", *first, outputs=outputs, cond_subgraph_index=1, body_subgraph_index=2)
    return m.build(outputs[1] if inside else m.add("CUSTOM:Mine", outputs[1], shape=(2, 3)))


def compiled(content, function, **options):
    return tosajit.compile(content, custom_ops={"Mine": function}, **options)


@DEFINITIONS
@pytest.mark.parametrize("options", [{}, {"threads": 2}, {"opt_level": 0}])
def test_it_runs_is_tapped_and_pickles(function, factor, options):
    model = compiled(between(), function, **options)
    assert_same(model(X), [-factor * abs(X)])
    assert_same(model.tap("Mine:1")(X), [factor * abs(X)])
    assert_same(pickle.loads(pickle.dumps(model))(X), [-factor * abs(X)])


@DEFINITIONS
def test_in_a_loop(function, factor):
    assert_same(compiled(looping(), function, threads=2)(np.int32([4]), X), [X * factor**4])


def test_a_long_loop_does_not_repeat_a_call():
    m = Model()
    test, body = m.subgraph(), m.subgraph()
    test.returns(test.add("GREATER", test.input((1,), "int32"), [0], dtype="bool", shape=(1,)))
    body.returns(body.add("SUB", body.input((1,), "int32"), [1], shape=(1,)))
    n = m.add("CUSTOM:Mine", m.input((1,), "int32"), shape=(1,))
    calls = []
    content = m.build(m.add("WHILE", n, shape=(1,), cond_subgraph_index=1, body_subgraph_index=2))
    assert compiled(content, lambda x: calls.append(x) or x)(np.int32([20_000_000]))[0] == 0
    assert len(calls) == 1


@pytest.mark.parametrize("inside", [True, False])
def test_ctrl_c_stops_a_loop(inside):
    model = compiled(looping(inside=inside), np.negative)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        model(np.int32([2**31 - 1]), X)
    assert_same(model(np.int32([1]), X), [-X if inside else -(X + 1)])


@DEFINITIONS
def test_other_shapes(function, factor):
    x = random((5, 7))
    assert_same(compiled(between(), function, input_shapes={0: x.shape})(x), [-factor * abs(x)])
    assert_same(compiled(between(shape=()), function)(X), [-factor * abs(X)])


@DEFINITIONS
def test_the_interpreter(function, factor):
    interpreter = tosajit.Interpreter(model_content=between(), custom_ops={"Mine": function})
    for x in (X, random((4, 3))):
        interpreter.resize_tensor_input(0, x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        assert_same([interpreter.get_tensor(3)], [-factor * abs(x)])


@DEFINITIONS
def test_the_tools(function, factor, tmp_path):
    options = {"custom_ops": {"Mine": function}}
    assert [node.supported for node in tosajit.check(between())] == [True, False, True]
    assert all(node.supported for node in tosajit.check(between(), **options))
    kernels = tosajit.profile(between(), seconds=0, **options).kernels
    assert [kernel.nodes for kernel in kernels] == ([(0,), (1,), (2,)] if function is double else [(0, 1, 2)])
    comparison = tosajit.compare(between(), **options)
    assert comparison.matches and [node.values for node in comparison.nodes] == [6, 0, 6]
    tosajit.report(between(), tmp_path / "page.html", seconds=0, **options)
    assert '"supported":false' not in (tmp_path / "page.html").read_text()


def test_compare_holds_a_function_against_litert():
    assert tosajit.compare(between(), custom_ops={"Mine": double, "NEG": np.negative}).matches
    assert tosajit.compare(between(), custom_ops={"Mine": double, "NEG": double}).first.index == 2
    assert tosajit.compare(looping(), [np.int32([2]), X], custom_ops={"Mine": double}).matches


def test_beside_another_backend():
    m = Model()
    y = m.add("CUSTOM:Mine", m.input((4,)), shape=(4,))
    content = m.build(m.add("UNIQUE", y, outputs=[m.tensor((4,)), m.tensor((4,), "int32")], idx_out_type="INT32")[0])
    with pytest.warns(UserWarning, match="Unique:1 on litert"):
        model = compiled(content, double, backends=("jit", "litert"))
    assert model(np.float32([1, 2, 1, 2]))[0].tolist() == [2, 4]


def test_a_fused_activation_follows_the_function():
    m = Model()
    x = m.input((2, 3))
    content = m.build(m.add("ADD", x, x, shape=(2, 3), fused_activation_function="RELU"))
    model = tosajit.compile(content, custom_ops={"ADD": lambda a, b: -a - b, "RELU": double})
    assert_same(model(X), [np.maximum(-2 * X, 0)])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int32", "int64", "float32", "complex64"])
@pytest.mark.parametrize("shapes", [None, {0: (3, 2)}])
def test_a_function_sees_stored_values(dtype, shapes):
    x = (X + 1j).astype(dtype) if dtype == "complex64" else random((2, 3), dtype)
    x = x.reshape(3, 2) if shapes else x
    seen = []
    model = compiled(alone(dtype), lambda x: seen.append(x) or x[::-1], input_shapes=shapes)
    assert_same([*model(x), seen[-1]], [x[::-1], x])


@pytest.mark.parametrize("shape", [(3, 2), ()])
def test_several_inputs_and_results(shape):
    m = Model()
    outputs = [m.tensor((0,)), m.tensor(shape), m.tensor((2,), "int64"), m.tensor((2,), "uint8")]
    turned = m.add("TRANSPOSE", m.input((2, 3)), [1, 0], shape=(3, 2))
    m.add("CUSTOM:Mine", turned, None, m.input((0,)), np.uint8([7, 200]), outputs=outputs)

    def several(x, absent, empty, constant):
        assert absent is None and constant.tolist() == [7, 200]
        x += 1
        return empty, x, x.argmax(0), constant

    wanted = [np.float32([]), X.T + 1, X.argmax(1), np.uint8([7, 200])]
    assert_same(compiled(m.build(*outputs), several)(X, wanted[0]), wanted)
    assert_same(compiled(m.build(outputs[3]), several)(X, wanted[0]), wanted[3:])


@pytest.mark.parametrize("mark", [lambda function: function, tosa.lowering])
def test_options(mark):
    stated = {"gain": 2.5, "name": "é", "sizes": [1, 2], "inner": {"on": True}}
    seen = []

    def scaled(x, node):
        seen.append(node)
        return x * node.options["gain"]

    raw = bytes(flexbuffers.Dumps(stated))
    for _ in range(2):  # the second comes from the cache
        assert_same(compiled(between(custom_options=raw), mark(scaled))(X), [-2.5 * abs(X)])
    assert [(node.name, node.options, node.custom_options) for node in seen] == [("Mine:1", stated, raw)] * 2
    with pytest.raises(tosajit.Error, match=r"node 1 \(Mine:1\): expected a FlexBuffers map"):
        compiled(between(custom_options=b"\1\2\3"), mark(scaled))(X)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_a_quantized_lowering(dtype):
    @tosa.lowering
    def absolute(x, node):
        assert node.inputs[0].quantization.zero_point == 3
        return tosa.quantize(tosa.abs(tosa.dequantize(x)), node.outputs[0])

    x = random((2, 3), dtype)
    wanted = np.minimum(abs(x.astype(int) - 3) + 3, np.iinfo(dtype).max).astype(dtype)
    assert_same(compiled(alone(dtype, (0.5, 3)), absolute)(x), [wanted])


def test_an_exception_reaches_the_caller():
    calls = []

    def picky(x):
        calls.append(x)
        if len(calls) == 2:
            raise KeyError("mine")
        return x

    model = compiled(looping(), picky)
    with pytest.raises(KeyError, match="mine") as raised:
        model(np.int32([5]), X)
    assert len(calls) == 2 and "g2/Mine:0" in raised.value.__notes__[0]
    assert_same(model(np.int32([5]), X), [X])
    interpreter = tosajit.Interpreter(model_content=alone(), custom_ops={"Mine": lambda x: 1 / 0})
    interpreter.allocate_tensors()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            interpreter.invoke()
    with pytest.raises(ZeroDivisionError):
        compiled(alone(), tosa.lowering(lambda x: 1 / 0))


def test_an_exception_leaves_the_state():
    m = Model()
    handle = m.add("VAR_HANDLE", dtype="resource", shared_name="total")
    total = m.add("ADD", m.add("READ_VARIABLE", handle, dtype="float32", shape=(1,)), m.input((1,)), shape=(1,))
    m.add("ASSIGN_VARIABLE", handle, total, outputs=[])
    model = compiled(m.build(m.add("CUSTOM:Mine", total, shape=(1,))), lambda x: x if x < 5 else 1 / 0)
    model(np.float32([1]))
    with pytest.raises(ZeroDivisionError):
        model(np.float32([9]))
    assert model(np.float32([1]))[0] == 2


def test_a_lowering_may_be_wrapped_or_a_method():
    class Scaler:
        @tosa.lowering
        def lower(self, x):
            return x * 5

    assert_same(compiled(alone(), Scaler().lower)(X), [X * 5])
    assert_same(compiled(alone(), wraps(triple)(lambda x: tosa.abs(triple(x))))(X), [abs(X) * 3])


def test_it_is_not_called_after_a_failure():
    m = Model()
    picked = m.add("GATHER", m.input((3,)), m.input((1,), "int32"), shape=(1,))
    model = compiled(m.build(m.add("CUSTOM:Mine", picked, shape=(1,))), lambda x: 1 / 0)
    with pytest.raises(tosajit.Error, match="Gather:0"):
        model(X[0], np.int32([9]))


@pytest.mark.parametrize(
    ("function", "found"),
    [
        (lambda x: x[0], r"float32\[3\]"),
        (lambda x: x.astype(float), r"float64\[2, 3\]"),
        (lambda x: (x, x), r"float32\[2, 3\], float32"),
        (lambda x: None, "NoneType"),
        (tosa.lowering(lambda x: tosa.reshape(x, (6,))), r"f32\[6\]"),
        (tosa.lowering(lambda x: tosa.cast(x, "i32")), r"i32\[2, 3\]"),
        (tosa.lowering(lambda x: (x, x)), "2"),
        (tosa.lowering(lambda x: X), "ndarray"),
    ],
)
def test_a_wrong_result_names_the_node(function, found):
    with pytest.raises(tosajit.Error, match=rf"node 1 .*\(Mine:1\): expected .* found {found}"):
        compiled(between(), function)(X)


def test_callers_in_several_threads():
    model = compiled(between(), double, threads=2)
    inputs = [random((2, 3), seed=seed) for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert_same([y for (y,) in pool.map(model, inputs)], [-2 * abs(x) for x in inputs])


def test_the_cache_holds_no_definition(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSAJIT_CACHE_DIR", str(tmp_path))
    for factor in (2, 3):
        for function in (lambda x, k=factor: x * k, tosa.lowering(lambda x, k=factor: x * k)):
            assert_same(compiled(alone(), function)(X), [X * factor])
        assert compiled(between(shape=()), lambda x, k=factor: x[:, :k])(X)[0].shape == (2, factor)
    assert sum(b'"Program"' in entry.read_bytes() for entry in tmp_path.iterdir()) == 1
    with pytest.raises(tosajit.Error, match="Mine has no lowering"):
        tosajit.compile(alone())
    monkeypatch.setattr("tosajit.compiler.driver.build", None)
    assert_same(compiled(alone(), np.negative)(X), [-X])


def test_build(tmp_path):
    paths = tosajit.build(between(), tmp_path, name="lowered", custom_ops={"Mine": triple})
    assert b"Mine:1" in paths[0].read_bytes()
    with pytest.raises(tosajit.Error, match=r"node 1 \(Mine:1\): a C program cannot call a NumPy function"):
        tosajit.build(between(), tmp_path, name="called", custom_ops={"Mine": double})
    assert sorted(tmp_path.iterdir()) == sorted(paths)


@pytest.mark.parametrize("stage", ["tosa", "kernels"])
def test_saved_ir_needs_the_function_again(stage, tmp_path):
    tosajit.save(tosajit.lower(between(), stage, custom_ops={"Mine": double}), path := tmp_path / "saved.mlir")
    assert_same(compiled(tosajit.load(path), np.negative)(X), [abs(X)])
    with pytest.raises(tosajit.Error, match="expected a NumPy function for Mine"):
        tosajit.compile(tosajit.load(path))
    path.write_text(path.read_text().replace("[2, 3], \\", "[200, 3], \\"))
    with pytest.raises(tosajit.Error, match="expected dense tensors that hold"):
        compiled(tosajit.load(path), double)


@pytest.mark.parametrize("custom_ops", [[double], {"Mine": 3}, {3: double}])
def test_what_is_no_definition(custom_ops):
    with pytest.raises(tosajit.Error, match="custom_ops: expected"):
        tosajit.compile(DIGITS, custom_ops=custom_ops)
