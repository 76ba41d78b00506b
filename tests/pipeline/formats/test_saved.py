"""What release 0.1.0 stored still opens, and gives LiteRT's values. saved/write.py says how each file was made."""

import pickle

import numpy as np
import pytest
from reference import assert_same, litert, random
from samples import TESTS

import tosajit

SAVED = TESTS / "saved"
FORMS = [f"-{stage}.{suffix}" for stage in ("tfl", "named", "tosa") for suffix in ("mlir", "mlirbc")]
X = np.arange(-120, 120, 30, dtype=np.int8)[None]


def peer(name):
    return litert((SAVED / f"{name}.tflite").read_bytes())


def unpickled(name):
    return pickle.loads((SAVED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("form", [*FORMS, ".tosa"])
def test_ir_keeps_names_scales_and_values(form):
    model = tosajit.compile(SAVED / f"dense{form}", signature="serve")
    original = tosajit.compile(SAVED / "dense.tflite")
    assert (model.inputs, model.outputs) == (original.inputs, original.outputs)
    assert_same(model(features=X), peer("dense")(X))


@pytest.mark.parametrize("form", [*FORMS, ".tosa"])
def test_ir_with_a_variable_tensor(form):
    model = tosajit.compile(SAVED / f"recurrent{form}")
    reference = peer("recurrent")
    for seed in range(3):
        x = random((1, 3), seed=seed)
        assert_same(model(x), reference(x))


@pytest.mark.parametrize("form", FORMS)
def test_ir_with_signatures_and_a_resource(form):
    x = np.float32([2, 3])
    add = tosajit.compile(SAVED / f"counter{form}", signature="add")
    assert [add(x=x)[0].tolist() for _ in range(2)] == [[12, 23], [14, 26]]
    assert tosajit.compile(SAVED / f"counter{form}", signature="peek")(x=x)[0].tolist() == [20, 60]


@pytest.mark.parametrize("name", ["plain", "plain-loops"])
def test_a_pickle(name):
    assert_same(unpickled(name)(X), peer("dense")(X))


def test_a_pickle_keeps_its_shapes_and_signature():
    rows = random((3, 8), "int8")
    want = np.concatenate([peer("dense")(row[None])[0] for row in rows])
    assert_same(unpickled("options")(features=rows), [want])
    assert unpickled("peek")(x=np.float32([2, 3]))[0].tolist() == [20, 60]


def test_a_pickle_keeps_its_taps():
    model = unpickled("tapped")
    assert [info.name for info in model.outputs] == ["FullyConnected:0", "BoundedReLu:0"]
    before, after = model(X)
    assert_same([after], peer("dense")(X))
    assert_same([before.clip(-10, 86)], [after])
    assert before.min() < -10


@pytest.mark.filterwarnings("ignore:.*not run on")
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("recurrent", "recurrent"),
        ("counter", "counter"),
        ("partitioned", "mixed"),
        ("partitioned-tapped", "mixed"),
        ("partitioned-extreme", "extreme"),
    ],
)
def test_a_pickle_goes_on_from_its_state_and_resets(name, source):
    model = pickle.loads(pickle.dumps(unpickled(name)))
    reference = peer(source)
    first, second, third = (random(model.inputs[0].shape, seed=call) for call in range(3))
    fresh = reference(first)
    reference(second)
    assert_same(model(third)[-1:], reference(third))
    model.reset()
    assert_same(model(first)[-1:], fresh)
