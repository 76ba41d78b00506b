"""Files as users bring them."""

import gzip
import io
import pickle
import zipfile

import numpy as np
import pytest
from reference import assert_same, litert, random
from samples import dense, unsupported

import tosajit
from tosajit.dialects.modules import to_text
from tosajit.formats.printing import abridged

X = random((1, 8), "int8")


def zipped(*names):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return stream.getvalue()


FOREIGN = {
    "an empty file": b"",
    "a Git LFS pointer: fetch": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "an HTML page": b"\n\n<!DOCTYPE html>\n<html><script>function f() {}</script>",
    "an ONNX model": b"\x08\x07\x12\x07pytorch\x1a\x032.1:\x10",
    "an HDF5 file, such as a Keras": b"\x89HDF\r\n\x1a\n\0\0",
    "a Keras model": zipped("config.json", "model.weights.h5"),
    "a PyTorch checkpoint": zipped("model/data.pkl"),
    "a Python pickle": pickle.dumps({}),
    "a zip archive with no TFLite model": zipped("notes.txt"),
    "a damaged zip archive": zipped("a.tflite")[:20],
    "a gzip archive": gzip.compress(b"model"),
    "11 bytes that start with b'hello world'": b"hello world",
}


@pytest.mark.parametrize("found", FOREIGN)
def test_a_foreign_file_is_named(found, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(FOREIGN[found])
    with pytest.raises(tosajit.Error) as raised:
        tosajit.compile(path)
    assert str(raised.value).startswith(f"{path}: expected a TFLite model or MLIR, found {found}")
    assert isinstance(raised.value, ValueError)


@pytest.mark.parametrize(("code", "found"), [("edgetpu-custom-op", "an Edge TPU model"), ("ethos-u", "Vela compiled")])
def test_a_model_for_an_accelerator_is_named(code, found):
    with pytest.raises(tosajit.Error, match=found):
        tosajit.compile(unsupported(code))


def test_what_is_no_file(tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "saved_model.pb").touch()
    for model, message in [
        (tmp_path / "absent", "cannot read '.*absent': No such file"),
        (tmp_path, "expected a model file, found a folder"),
        (tmp_path / "saved", "found a TensorFlow SavedModel"),
        ("func.func @main() { return }", "expected a path, found a string of MLIR"),
        (7, "expected a model as a path, bytes, a Graph or an mlir.ir.Module, found int"),
    ]:
        with pytest.raises(tosajit.Error, match=message):
            tosajit.compile(model)


@pytest.mark.parametrize("kept", [8, 40, 300, -40])
def test_a_truncated_model(kept):
    with pytest.raises(tosajit.Error, match="truncated or damaged"):
        tosajit.compile(dense()[:kept])


@pytest.mark.parametrize("name", ["MODEL.TFLITE", "model", "mon modèle.mlir"])
def test_any_name_will_do(name, tmp_path):
    (tmp_path / name).write_bytes(dense())
    assert_same(tosajit.compile(str(tmp_path / name))(X), litert(dense())(X))


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_other_kinds_of_bytes(kind):
    assert_same(tosajit.compile(kind(dense()))(X), litert(dense())(X))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ir_with_a_bom_and_crlf(encoding):
    text = to_text(tosajit.lower(dense())).replace("\n", "\r\n")
    assert_same(tosajit.compile(text.encode(encoding))(X), litert(dense())(X))


def test_a_name_in_an_unknown_encoding_is_not_garbled():
    text = to_text(tosajit.lower(dense())).replace('"x"', '"café"')
    assert [tosajit.compile(text.encode(e)).inputs[0].name for e in ("utf-8", "utf-16")] == ["café", "café"]
    with pytest.raises(tosajit.Error, match=r"expected text in UTF-8, .* found the byte 0xe9 in line 2"):
        tosajit.compile(text.encode("cp1252"))


@pytest.mark.parametrize("stage", ["tfl", "tosa"])
def test_elided_ir_is_refused(stage):
    with pytest.raises(tosajit.Error, match="found its constants elided: write it with `tosajit lower -o"):
        tosajit.compile(abridged(tosajit.lower(dense(), stage)).encode())


def test_a_name_is_not_taken_for_an_elision():
    name = 'dense_resource<__elided__> \\" !quant.uniform<i8:f32:0, {1,2,3,4,5,6}>'
    module = tosajit.load(dense(name=name))
    assert tosajit.compile(to_text(module).encode()).inputs[0].name == name
    assert "{1,2,3,4,5,6}" in abridged(module)


def test_a_syntax_error_gives_its_place():
    with pytest.raises(tosajit.Error, match="expected valid MLIR, found an error at line 2:"):
        tosajit.load(b"func.func @main() {\n  return %x : i32\n}")


def test_a_file_past_tosa_is_refused_but_its_module_runs(tmp_path):
    tosajit.save(tosajit.lower(dense(), "kernels"), path := tmp_path / "kernels.mlir")
    with pytest.raises(tosajit.Error, match="one of the stages tfl, named, tosa, found stage kernels"):
        tosajit.compile(path)
    np.testing.assert_array_equal(tosajit.compile(tosajit.load(path))(X)[0], litert(dense())(X)[0])
    with pytest.raises(tosajit.Error, match="found stage vector"):
        tosajit.compile(tosajit.lower(dense(), "vector"))


def test_a_model_outlives_its_file(tmp_path):
    (path := tmp_path / "model").write_bytes(dense())
    interpreter = tosajit.Interpreter(path)
    path.write_bytes(b"")
    np.testing.assert_array_equal(interpreter.get_signature_runner()(features=X)["scores"], litert(dense())(X)[0])
