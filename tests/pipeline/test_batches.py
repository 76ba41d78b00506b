"""A batch as a loop over the program for one sample."""

import pickle

import numpy as np
import pytest
from layers import layer_input, weighted
from models import Model
from reference import assert_same, litert, random
from samples import run_python

import tosajit
from tosajit.compiler import driver
from tosajit.tflite import samples

SAMPLE = (24, 24, 16)


def network(format="int8"):
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (1, *SAMPLE), format, rng)
    filter, bias, options = weighted(m, x, format, (32, 3, 3, 16), 0, rng)
    features = m.add("CONV_2D", x, filter, bias, stride_h=1, stride_w=1, shape=(1, 24, 24, 32), **options)
    mean = m.add("RESHAPE", m.add("MEAN", features, [1, 2], keep_dims=True), [-1, 32])
    weights, bias, options = weighted(m, mean, format, (7, 32), 0, rng)
    logits = m.add("FULLY_CONNECTED", mean, weights, bias, shape=(1, 7), **options)
    q = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0)}.get(logits.dtype)
    return m.build(m.add("SOFTMAX", logits, beta=1.0, q=q), features)


def batch(content, size, **options):
    return tosajit.compile(content, input_shapes={0: (size, *SAMPLE)}, **options)


def assert_as_whole(model, content, *inputs):
    shapes = dict(enumerate(x.shape for x in inputs))
    whole = tosajit.compile(content, input_shapes=shapes, passes=tosajit.default_passes())
    assert (whole._program.samples, whole.inputs, whole.outputs) == (1, model.inputs, model.outputs)
    assert_same(model(*inputs), whole(*inputs))


@pytest.mark.parametrize("format", ["int8_per_channel", "uint8", "float32", "float16"])
def test_a_loop_gives_the_whole_batch_and_the_bits_of_each_sample_alone(format):
    content = network(format)
    model = batch(content, 5)
    assert model._program.samples == 5
    x = random((5, *SAMPLE), model.inputs[0].dtype.name)
    assert_as_whole(model, content, x)
    assert [y[3:4].tobytes() for y in model(x)] == [y.tobytes() for y in tosajit.compile(content)(x[3:4])]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_sample_that_fails_names_its_node_and_the_model_runs_again(threads, monkeypatch):
    monkeypatch.setattr(samples, "_pays", lambda graph: True)
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    m = Model()
    content = m.build(m.add("DIV", np.array([12], np.int32), m.input((1, 4), "int32")))
    model = tosajit.compile(content, input_shapes={0: (7, 4)}, threads=threads, cache=False)
    assert model._program.samples == 7
    frame, x, y = model._frame(), np.full((7, 4), 3, np.int32), np.zeros((7, 4), np.int32)
    frame.bind([x], [y])
    for sample in range(7):
        x[sample] = 0
        with pytest.raises(tosajit.Error, match=r"node 0 .* zero"):
            frame.run()
        x[sample] = 3
        y[:] = 0
        frame.run()
        assert (y == 4).all()


@pytest.mark.parametrize("size", [2, 3, 4, 7, 200])
def test_threads_take_whole_samples_and_share_the_rest(size, monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    x, one = random((size, *SAMPLE), "int8"), tosajit.compile(network())
    want = [np.concatenate(ys) for ys in zip(*(one(sample[None]) for sample in x), strict=True)]
    model = batch(network(), size, threads=3)
    for _ in range(5):
        assert_same(model(x), want)


def test_a_new_size_compiles_nothing_and_a_later_process_reads_nothing(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(network())
    tosajit.compile(network())
    monkeypatch.setattr(driver, "build", None)
    interpreter = tosajit.Interpreter(model_content=network())
    for size in (3, 1, 6):
        x = random((size, *SAMPLE), "int8")
        interpreter.resize_tensor_input(0, x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        found = [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
        assert_same([y[-1:] for y in found], litert(network())(x[-1:]))
    assert_same(pickle.loads(pickle.dumps(batch(network(), 6)))(x), found)
    code = """if True:
        import sys, tosajit
        model = tosajit.compile(sys.argv[1], input_shapes={0: (9, 24, 24, 16)})
        print(model.outputs[0], {"mlir", "tflite"} & sys.modules.keys())"""
    assert run_python(code, tmp_path / "model") == "int8[9, 7] set()"


def test_without_the_cache_nothing_is_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSAJIT_CACHE_DIR", str(tmp_path))
    assert batch(network(), 2, cache=False)._program.samples == 2 and not list(tmp_path.iterdir())


def test_a_profile_counts_the_whole_batch():
    one, four = (tosajit.profile(network(), input_shapes={0: (n, *SAMPLE)}, threads=2, seconds=0.01) for n in (1, 4))
    assert [(k.layers, 4 * k.macs) for k in one.kernels] == [(k.layers, k.macs) for k in four.kernels]
    assert all(kernel.us > 0 for kernel in four.kernels)


def test_errors_are_those_of_the_whole_batch():
    with pytest.raises(tosajit.Error, match="limit"):
        batch(network(), 10**9)
    with pytest.raises(tosajit.Error, match="found 'other'"):
        tosajit.compile(network(), input_shapes={"other": (2, *SAMPLE)})


def test_what_would_wait_for_its_weights_or_is_hybrid_is_compiled_whole():
    m = Model()
    dense = m.build(m.add("FULLY_CONNECTED", m.input((1, 1100)), random((1100, 1100)), None, shape=(1, 1100)))
    assert tosajit.compile(dense, input_shapes={0: (4, 1100)})._program.samples == 1
    assert batch(network("hybrid"), 4)._program.samples == 1


ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)
APART = {
    "a constant row": lambda m, x: m.add("ADD", ROWS[:1], x),
    "two stacked": lambda m, x: m.add("MUL", x, m.add("TANH", x)),
    "softmax": lambda m, x: m.add("SOFTMAX", x, beta=1.0),
    "more rows": lambda m, x: m.add("SOFTMAX", m.add("RESHAPE", x, [-1, 2]), beta=1.0),
    "shape in the options": lambda m, x: m.add("RESHAPE", x, new_shape=[-1, 2, 2]),
    "sum": lambda m, x: m.add("SUM", x, [-1]),
    "pad": lambda m, x: m.add("PAD", x, [[0, 0], [1, 2]]),
    "transpose": lambda m, x: m.add("TRANSPOSE", m.add("RESHAPE", x, [-1, 2, 2]), [0, 2, 1]),
    "concatenation": lambda m, x: m.add("CONCATENATION", x, x, axis=-1),
    "dense": lambda m, x: m.add("FULLY_CONNECTED", x, ROWS.reshape(6, 2), None),
}
MIXED = {
    "a constant for each sample": lambda m, x: m.add("ADD", x, ROWS),
    "a constant of higher rank": lambda m, x: m.add("ADD", x, ROWS[None, :1]),
    "ranks that differ": lambda m, x: m.add("ADD", m.add("SUM", x, [1], keep_dims=True), m.add("SUM", x, [1])),
    "softmax": lambda m, x: m.add("SOFTMAX", m.add("RESHAPE", x, [-1]), beta=1.0),
    "reshape": lambda m, x: m.add("RESHAPE", x, [2, -1]),
    "sum": lambda m, x: m.add("SUM", x, [-2]),
    "pad": lambda m, x: m.add("PAD", x, [[0, 1], [0, 0]]),
    "transpose": lambda m, x: m.add("TRANSPOSE", x, [1, 0]),
    "concatenation": lambda m, x: m.add("CONCATENATION", x, x, axis=-2),
    "stacked weights": lambda m, x: m.add("FULLY_CONNECTED", x, x, None),
    "no rule": lambda m, x: m.add("REVERSE_V2", x, [0]),
    "a constant result": lambda m, x: m.add("TANH", ROWS),
}


@pytest.mark.parametrize(
    ("case", "size"),
    [pytest.param(case, size, id=name) for cases, size in ((APART, 3), (MIXED, 1)) for name, case in cases.items()],
)
def test_only_what_keeps_samples_apart_is_a_loop(case, size, monkeypatch):
    monkeypatch.setattr(samples, "_pays", lambda graph: True)
    m = Model()
    content = m.build(case(m, m.input((1, 4))))
    model = tosajit.compile(content, input_shapes={0: (3, 4)}, cache=False)
    assert model._program.samples == size
    assert_as_whole(model, content, random((3, 4)))


@pytest.mark.parametrize(("shapes", "size"), [([(3, 4), (3, 4)], 3), ([(3, 2), (3, 1)], 3), ([(3, 4), (1, 4)], 1)])
def test_every_input_must_be_a_batch(shapes, size, monkeypatch):
    monkeypatch.setattr(samples, "_pays", lambda graph: True)
    m = Model()
    content = m.build(m.add("SUB", m.input((1, 4)), m.input((1, 4))))
    resized = {position: shape for position, shape in enumerate(shapes) if shape != (1, 4)}
    model = tosajit.compile(content, input_shapes=resized, cache=False)
    assert model._program.samples == size
    assert_as_whole(model, content, *(random(shape, seed=seed) for seed, shape in enumerate(shapes)))
