"""What programs share through the cache: kernels by their form, and weights by their values."""

import os
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from mlir import ir
from models import Model
from reference import assert_same, litert, random
from samples import run_python

import tosajit
from tosajit.cache import disk
from tosajit.dialects.attributes import array_of, borrowing, dense
from tosajit.dialects.kernel import Packing, View, Window
from tosajit.dialects.kernel.computations import COMPUTATIONS
from tosajit.dialects.kernel.schedules import SCHEDULES
from tosajit.dialects.modules import new_context
from tosajit.dialects.target import Target
from tosajit.passes.kernels_to_vector import driver
from tosajit.passes.kernels_to_vector.forms import Form

X = random((1, 100))


@pytest.fixture
def generated(monkeypatch):
    """Gains the name of each kernel that is generated."""
    names, generate = [], driver._generate
    monkeypatch.setattr(driver, "_generate", lambda *arguments: names.append(arguments[1]) or generate(*arguments))
    return names


def layers(activations=(0, 0, 0), seed=0):
    m = Model()
    y = m.input(X.shape)
    for size, activation in enumerate(activations, 100):
        weights = random((size + 1, size), seed=seed + size) / 8
        y = m.add("FULLY_CONNECTED", y, weights, None, shape=(1, size + 1), fused_activation_function=activation)
    return m.build(y)


def assert_as_uncached(content, *inputs, **options):
    cached, alone = (tosajit.compile(content, cache=cache, **options) for cache in (True, False))
    assert (cached._program.objects, cached._program.steps) == (alone._program.objects, alone._program.steps)
    assert [y.tobytes() for y in cached(*inputs)] == [y.tobytes() for y in alone(*inputs)]


def test_an_edit_compiles_one_kernel_and_stores_no_weights(generated, folder):
    tosajit.compile(layers())
    blocks = {block: block.stat().st_ino for block in folder.glob("*.block")}
    edited = layers((0, 2, 0))  # a clamp to [-1, 1]: after a ReLU, the next layer would skip zeros too
    assert_same(tosajit.compile(edited)(X), litert(edited)(X))
    assert (len(generated), len(blocks)) == (4, 3)
    assert {block: block.stat().st_ino for block in folder.glob("*.block")} == blocks
    assert_as_uncached(edited, X)


def test_other_weights_need_no_kernel_in_a_later_process(tmp_path):
    tosajit.compile(layers())
    (tmp_path / "model").write_bytes(layers(seed=7))
    code = """if True:
        import sys, tosajit
        from tosajit.passes.kernels_to_vector import driver
        driver._generate = None
        print(*(step.owner for step in tosajit.compile(sys.argv[1])._program.steps))"""
    assert run_python(code, tmp_path / "model") == "FullyConnected:0 FullyConnected:1 FullyConnected:2"
    assert_as_uncached(layers(seed=7), X)


def test_a_users_pass_still_finds_kernels(generated):
    tosajit.compile(layers())
    assert_same(tosajit.compile(layers(), passes=[lambda module: None])(X), litert(layers())(X))
    assert len(generated) == 3


def test_without_the_cache_no_kernel_is_read(generated, monkeypatch):
    tosajit.compile(layers())
    monkeypatch.setattr(disk, "folder", None)
    tosajit.compile(layers(), cache=False)
    assert len(generated) == 6


def test_programs_hold_one_copy_of_their_weights():
    one, other = (tosajit.compile(layers(activations))._program.weights[1:] for activations in [(0, 0, 0), (1, 1, 1)])
    assert len(one) == 3 and list(map(id, one)) == list(map(id, other))


def test_mapped_weights_hold_no_file_open():
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    model = tosajit.compile(layers())
    assert len(os.listdir("/dev/fd")) == before and not model._program.weights[1].flags.writeable  # noqa: PTH208


def linked(file):
    file.symlink_to(file.rename(file.with_suffix(".moved")))


DAMAGES = {
    "removed": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "one bit": lambda file: file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 64])),
    "writable by others": lambda file: file.chmod(0o666),
    "a link": linked,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_block_that_cannot_be_trusted_is_stored_again(damage, folder):
    (want,) = tosajit.compile(layers())(X)
    block = next(folder.glob("*.block"))
    whole = block.read_bytes()
    DAMAGES[damage](block)
    np.testing.assert_array_equal(tosajit.compile(layers())(X)[0], want)
    assert block.read_bytes() == whole and not block.is_symlink() and not block.stat().st_mode & 0o022


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_kernel_that_cannot_be_trusted_is_compiled_again(damage, folder, generated):
    tosajit.compile(layers())
    for entry in list(folder.glob("*.entry")):
        DAMAGES[damage](entry)
    assert_same(tosajit.compile(layers())(X), litert(layers())(X))
    assert len(generated) == 6


def test_kernels_are_kept_by_target_and_compiler(generated, monkeypatch):
    tosajit.compile(layers())
    host = tosajit.compile(layers())._program.target
    tosajit.compile(layers(), target=Target(**{**vars(host), "l2_bytes": host.l2_bytes + 64}))
    monkeypatch.setattr(disk, "_compiler", lambda: "another release")
    tosajit.compile(layers())
    assert len(generated) == 9


def with_constant(operator, *constants):
    m = Model()
    x = m.input((16,))
    return m.build(*(m.add(operator, x, np.array(constant, np.float32)) for constant in constants))


@pytest.mark.parametrize(
    "constants", [(0.0, -0.0), (np.nan, -np.nan), (1.5, np.nextafter(np.float32(1.5), np.float32(2)))]
)
def test_constants_that_differ_in_one_bit_get_their_own_kernels(constants):
    x = np.ones(16, np.float32)
    for some in (constants[:1], constants[1:], constants):
        assert_as_uncached(with_constant("MUL", *some), x)
    first, second = tosajit.compile(with_constant("MUL", *constants))(x)
    assert first.tobytes() != second.tobytes()


def test_forms_whose_names_are_alike_stay_apart(monkeypatch):
    monkeypatch.setattr(Form, "name", "same")
    for content in (layers(), layers((1, 0, 1))):
        assert_same(tosajit.compile(content)(X), litert(content)(X))


@pytest.mark.parametrize("record", [Form, Target, View, Window, Packing, *COMPUTATIONS, *SCHEDULES])
def test_a_key_holds_every_field_in_full(record):
    """Keys are made of `repr`, which abridges arrays, and gives sets in an order that changes."""
    assert is_dataclass(record) and hasattr(record.__repr__, "__wrapped__"), "it has a repr of its own"
    assert all(field.repr for field in fields(record))
    assert not any(
        word in str(field.type) for field in fields(record) for word in ("ndarray", "set[", "Callable", "Any")
    )


def test_weights_that_differ_in_few_places_stay_apart_and_equal_ones_are_one():
    """A sampled checksum cannot tell any of these apart."""
    m = Model()
    x = m.input((5000,))
    values = [np.float32(np.arange(5000) == place) for place in (1, 2, 2, 1, 3)]
    content = m.build(*(m.add("ADD", x, each, shape=x.shape) for each in values))
    model, x = tosajit.compile(content, cache=False), random(x.shape)
    assert len(model._program.weights) == 1 + 3
    assert_same(model(x), litert(content)(x))


def test_such_weights_are_also_borrowed_once_each():
    with new_context(), ir.Location.unknown(), borrowing():
        found = [dense(np.float32(np.arange(5000) == place)) for place in (1, 2, 3, 1, 2, 3)]
        assert found[:3] == found[3:]
        assert [array_of(attribute).argmax() for attribute in found] == [1, 2, 3, 1, 2, 3]
