"""`tosajit run` on pictures, raw bytes and folders, with labels."""

import os
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Model
from PIL import Image
from reference import random
from samples import difference, recurrent, run_python

PIXELS = random((4, 6, 3), "uint8")
MEAN, STD = np.float32([120, 110, 100]), np.float32([60, 50, 40])


def mirror(shape=(1, 4, 6, 3), dtype="uint8", q=None, metadata=None):
    """Writes a model whose output is its input."""
    m = Model()
    y = m.add("RESHAPE", m.input(shape, dtype, q), list(shape), shape=shape)
    if metadata:
        m.file.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(m.file.buffers))]
        m.file.buffers.append(schema.BufferT(data=np.frombuffer(metadata, np.uint8)))
    Path("m.tflite").write_bytes(m.build(y))


def metadata(label_file="", kind=2):
    """MEAN and STD for the input, and a file for the output."""
    b = flatbuffers.Builder()

    def table(fields, tags=()):
        b.StartObject(8)
        for slot, value in fields.items():
            b.PrependUOffsetTRelativeSlot(slot, value, 0)
        for slot, value in tags:
            b.PrependInt8Slot(slot, value, 0)
        return b.EndObject()

    def only(item):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(item)
        return b.EndVector()

    unit = table({1: table({0: b.CreateNumpyVector(MEAN), 1: b.CreateNumpyVector(STD)})}, [(0, 1)])
    file = table({0: b.CreateString(label_file)}, [(2, kind)])
    graph = table({2: only(table({4: only(unit)})), 3: only(table({6: only(file)}))})
    b.Finish(table({3: only(graph)}), file_identifier=b"M001")
    return bytes(b.Output())


@pytest.fixture
def seen(command):
    """What the model of `mirror` is given."""
    Image.fromarray(PIXELS).save("p.png")

    def run(arguments):
        command(f"run m.tflite -o y.npz --input {arguments}")
        return next(iter(np.load("y.npz").values()))

    return run


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ({}, "", PIXELS),
        ({"dtype": "int8", "q": (0.1, 5)}, "", PIXELS.astype(int) - 128),
        ({"shape": (1, 3, 4, 6)}, "", PIXELS.transpose(2, 0, 1)),
        ({"shape": (1, 4, 6, 1)}, "", np.asarray(Image.fromarray(PIXELS).convert("L"))[..., None]),
        ({"shape": (1, 8, 5, 3)}, "", np.asarray(Image.fromarray(PIXELS).resize((5, 8), Image.Resampling.BILINEAR))),
        ({"dtype": "float32"}, "", PIXELS / 127.5 - 1),
        ({"dtype": "float32"}, "--std 255", PIXELS / 255),
        ({"dtype": "float32"}, "--mean 120,110,100 --std 60,50,40", (PIXELS - MEAN) / STD),
        ({"dtype": "float32", "metadata": metadata()}, "", (PIXELS - MEAN) / STD),
        ({"dtype": "int8", "q": (0.25, 9)}, "--mean 100 --std 2", (2 * (PIXELS - 100.0) + 9).clip(-128, 127)),
    ],
)
def test_a_picture_becomes_what_the_model_needs(model, options, expected, seen):
    mirror(**model)
    np.testing.assert_allclose(seen(f"p.png {options}")[0], expected, atol=1e-6)


def test_pictures_as_cameras_and_editors_save_them(seen):
    mirror()
    exif = Image.Exif()
    exif[274] = 6  # to be turned a quarter clockwise
    Image.fromarray(np.rot90(PIXELS)).save("turned", "PNG", exif=exif)
    Image.fromarray(PIXELS).convert("RGBA").save("alpha.TIFF")
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(seen("turned")[0], PIXELS)
    np.testing.assert_array_equal(seen("alpha.TIFF")[0], PIXELS)
    np.testing.assert_array_equal(seen("deep.png")[0], PIXELS[..., [0, 0, 0]])


def test_raw_bytes_may_start_like_anything(seen):
    mirror((2, 3), "int16")
    Path("x.bin").write_bytes(content := b"BM" + bytes(range(10)))
    np.testing.assert_array_equal(seen("x.bin"), np.frombuffer(content, "<i2").reshape(2, 3))


def test_kinds_of_file_mix(seen):
    Path("m.tflite").write_bytes(difference())
    a, b = random((2, 3)), random((2, 3), seed=1)
    np.save("a.npy", a)
    b.tofile("b.raw")
    np.testing.assert_array_equal(seen("a.npy b.raw"), a - b)


def test_bad_inputs(command, seen):
    mirror()
    Path("short.bin").write_bytes(bytes(71))
    Path("cut.png").write_bytes(Path("p.png").read_bytes()[:80])
    PIXELS.tofile("x.bin")
    for arguments, message in {
        "short.bin": "or the 72 raw bytes of uint8[1, 4, 6, 3], found 71 bytes",
        "cut.png": "cut.png: expected a whole picture",
        "p.png --mean 1,2": "mean: expected one value or 3",
        "x.bin --mean 1": "are for pictures",
        "p.png --top 1": "expected an output of scores",
    }.items():
        assert message in command(f"run m.tflite --input {arguments}", 1).err
    assert "other than 0" in command("run m.tflite --input p.png --std 0", 2).err
    mirror((1, 7), "float32")
    assert "float32[1, 7], which is not the shape of one" in command("run m.tflite --input p.png", 1).err


@pytest.fixture
def scores(folder):
    mirror((1, 3), "int8", (0.25, -2))
    np.save("x.npy", np.int8([[-1, 1, 0]]))


def listed(printed):
    return [" ".join(line.split()) for line in printed.out.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        "cat\nblue tit\nçà",
        "\ufeffcat \r\nblue tit\r\nçà\r\n\r\n",
        "0 cat\n1  blue tit\n2\tçà\n",
        "0:cat\n1:blue tit\n2:çà\n",
    ],
)
def test_label_files(text, scores, command):
    Path("labels.txt").write_bytes(text.encode())
    printed = command("run m.tflite -i x.npy --labels labels.txt")
    assert listed(printed) == ["blue tit 0.7500 #1", "çà 0.5000 #2", "cat 0.2500 #0"]


def test_labels_outside_the_locales_encoding(scores):
    Path("labels.txt").write_text("a\nçà\nc", "utf-8")
    code = f"import os; from tosajit import cli; os.chdir({str(Path.cwd())!r}); cli.main()"
    arguments = ["run", "m.tflite", "-i", "x.npy", "--labels", "labels.txt"]
    printed = run_python(code, *arguments, cwd=Path(__file__).parent, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert printed.startswith(r"\xe7\xe0")


def test_labels_that_do_not_fit_are_refused(scores, command):
    Path("labels.txt").write_text("background\na\nb\nc\n")
    assert "found 4 labels and the outputs int8[1, 3]" in command("run m.tflite -i x.npy --labels labels.txt", 1).err
    Path("labels.txt").write_text("a\nb\nc\n", "utf-16")
    assert "expected labels in UTF-8" in command("run m.tflite -i x.npy --labels labels.txt", 1).err


@pytest.mark.parametrize(
    ("stated", "best"), [(metadata("birds"), "tit"), (None, "b"), (metadata("birds", kind=5), "class 1")]
)
def test_labels_packed_in_the_model(stated, best, scores, command):
    mirror((1, 3), "int8", (0.25, -2), stated)
    with zipfile.ZipFile("m.tflite", "a") as archive:
        archive.writestr("labels.txt", "a\nb\nc")
        archive.writestr("birds", "owl\ntit\nemu")
    assert listed(command("run m.tflite -i x.npy --top 1")) == [f"{best} 0.7500 #1"]


def test_a_folder_gives_a_line_a_file_and_survives_a_bad_one(scores, command):
    Path("in/more").mkdir(parents=True)
    np.save("in/a.npy", np.int8([[9, 0, 0]]))
    np.int8([0, 0, 2]).tofile("in/more/c\n.bin")
    Path("in/.DS_Store").write_text("hidden")
    Path("in/b.npy").write_text("broken")
    printed = command("run m.tflite -i in --top 1 -o y.npz", 1)
    assert listed(printed) == ["a.npy: class 0 2.7500", r"more/c\n.bin: class 2 1.0000"]
    assert "in/b.npy: expected" in printed.err and "1 of the 3 files" in printed.err
    outputs, files = np.load("y.npz").values()
    assert (outputs.tolist(), files.tolist()) == ([[[9, 0, 0]], [[0, 0, 2]]], ["a.npy", "more/c\n.bin"])


def test_files_of_a_folder_share_no_state_and_a_terminal_shows_progress(command, monkeypatch):
    Path("m.tflite").write_bytes(recurrent())
    Path("in").mkdir()
    assert "found no file in it" in command("run m.tflite -i in", 1).err
    for name in "ab":
        np.save(f"in/{name}.npy", random((1, 3)))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    printed = command("run m.tflite -i in")
    first, second = printed.out.splitlines()
    assert first[1:] == second[1:] and "2/2" in printed.err
