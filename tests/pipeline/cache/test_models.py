"""Large model files, whose content a compiled model maps from the cache."""

import pickle
import zipfile

import pytest
from models import Model
from reference import assert_same, litert, random

import tosajit
from tosajit.cache import models
from tosajit.sources import read_source

X = random((1, 100))


def layers(seed=0):
    m = Model()
    y = m.input(X.shape)
    for size in 100, 101:
        y = m.add("FULLY_CONNECTED", y, random((size + 1, size), seed=seed + size) / 8, None, shape=(1, size + 1))
    return m.build(y)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file that is just large enough."""
    (path := tmp_path / "model.tflite").write_bytes(layers())
    monkeypatch.setattr(models, "LARGE_FILE", path.stat().st_size)
    return path


def is_mapped(model):
    return isinstance(model._recipe.source.content, memoryview)


@pytest.mark.parametrize("short", [0, 1])
def test_only_a_large_file_is_mapped(path, monkeypatch, short):
    monkeypatch.setattr(models, "LARGE_FILE", path.stat().st_size + short)
    for _ in "cold", "warm":
        model = tosajit.compile(path)
        assert is_mapped(model) != short
        assert_same(model(X), litert(layers())(X))


@pytest.mark.parametrize("short", [0, 1])
def test_a_file_leaves_room_for_its_weights(path, monkeypatch, short):
    monkeypatch.setenv("TOSAJIT_CACHE_BYTES", str(3 * path.stat().st_size - short))
    assert is_mapped(tosajit.compile(path)) != short


def test_nothing_is_stored_without_the_cache(path, folder):
    assert not is_mapped(tosajit.compile(path, cache=False))
    tosajit.Interpreter(path, cache=False).allocate_tensors()
    assert not folder.exists()


def test_a_model_outlives_its_file_and_the_cache(path, folder):
    model = tosajit.compile(path)
    path.write_bytes(layers(seed=7))
    assert_same(tosajit.compile(path)(X), litert(layers(seed=7))(X))
    for file in folder.iterdir():
        file.unlink()
    for again in pickle.loads(pickle.dumps(model)), model.tap(1):
        assert_same(again(X), litert(layers())(X))


def test_a_file_that_changes_meanwhile_is_not_taken_for_what_it_was(path, monkeypatch):
    def read_after_a_change(name):
        path.write_bytes(layers(seed=7))
        return read_source(name)

    with monkeypatch.context() as patch:
        patch.setattr(models, "read_source", read_after_a_change)
        tosajit.compile(path)
    path.write_bytes(layers())
    assert_same(tosajit.compile(path)(X), litert(layers())(X))


def test_the_members_of_a_bundle_are_kept_apart(path):
    with zipfile.ZipFile(path, "w") as bundle:
        for seed in 0, 1:
            bundle.writestr(f"model_{seed}", layers(seed))
    for seed in 0, 1, 0:
        model = tosajit.compile(path / f"model_{seed}")
        assert is_mapped(model)
        assert_same(model(X), litert(layers(seed))(X))


def test_an_interpreter_edits_the_mapped_model(path):
    interpreter = tosajit.Interpreter(path, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, X)
    interpreter.invoke()
    output = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert_same([output], litert(layers())(X))
