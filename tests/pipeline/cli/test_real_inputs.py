"""`tosajit run` on pictures, raw bytes and folders, with labels."""

import os
import struct
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Model
from PIL import Image, ImageOps
from reference import random
from samples import TESTS, difference, recurrent, run_python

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
        ({"dtype": "float32"}, "--mean 127.5 --std 127.5", PIXELS / 127.5 - 1),
        ({"dtype": "float32"}, "--mean 0", PIXELS),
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


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_the_scaling_of_pixels_is_not_guessed(dtype, seen, command):
    mirror(dtype=dtype)
    assert "give `--mean 127.5 --std 127.5` for -1 to 1" in command("run m.tflite -i p.png", 1).err


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "ink.png"), ("LA", "ink.png"), ("P", "ink.png"), ("RGBA", "ink.tif")]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_ink_on_a_transparent_ground_is_seen_on_white(mode, name, channels, seen):
    mirror((1, 4, 6, channels))
    ink = np.zeros((4, 6, 4), np.uint8)
    ink[1:3, :3, 3] = [255, 128, 64]
    Image.fromarray(ink).convert(mode).save(name)
    np.testing.assert_array_equal(seen(name)[0], 255 - ink[..., [3] * channels])


@pytest.mark.parametrize(("name", "dtype"), [("a.gif", "uint8"), ("a.png", "uint8"), ("a.png", "uint16")])
def test_one_colour_may_be_transparent(name, dtype, seen):
    mirror((2, 2))
    Image.fromarray(np.array([[0, 9], [70, 0]], dtype) * (np.iinfo(dtype).max // 255)).save(name, transparency=0)
    assert seen(name).tolist() == [[255, 9], [70, 255]]


def test_white_ink_needs_a_ground_or_a_fourth_channel(seen, command):
    ink = np.dstack([np.full_like(PIXELS, 255), PIXELS[..., 0]])
    Image.fromarray(ink).save("ink.png")
    mirror()
    assert "only white on a transparent ground" in command("run m.tflite -i ink.png", 1).err
    mirror((1, 4, 6, 4))
    np.testing.assert_array_equal(seen("ink.png")[0], ink)


@pytest.mark.parametrize("white", [255, 1023, 65535])
def test_a_pgm_of_any_depth(white, seen):
    mirror((4, 6))
    values = np.rint(PIXELS[..., 0] / 255 * white).astype(">u2" if white > 255 else "u1")
    Path("a.pgm").write_bytes(b"P5 6 4 %d\n" % white + values.tobytes())
    np.testing.assert_array_equal(seen("a.pgm"), PIXELS[..., 0])


def test_deep_tiffs(seen, command):
    mirror((2, 2))
    grey = np.uint16([[0, 17], [136, 255]])
    Image.fromarray(grey * 257).save("16.tif")
    Image.fromarray(65535 - grey * 257).save("negative.tif", tiffinfo={262: 0})
    sixteen, twelve = (struct.pack("<HHIH", 258, 3, 1, bits) for bits in (16, 12))
    packed = Path("16.tif").read_bytes().replace(sixteen, twelve)[:-8] + bytes.fromhex("000111 888fff 0000")
    Path("12.tif").write_bytes(packed)
    for name in ("16.tif", "negative.tif", "12.tif"):
        np.testing.assert_array_equal(seen(name), grey)
    Image.fromarray(grey.astype(np.float32)).save("float.tif")
    assert "of unknown range" in command("run m.tflite -i float.tif", 1).err


@pytest.mark.parametrize("mode", ["LAB", "CMYK", "YCbCr", "P", "RGBX"])
@pytest.mark.parametrize(("channels", "expected"), [(1, [122]), (3, [204, 102, 51]), (4, [204, 102, 51, 255])])
def test_other_colour_spaces(mode, channels, expected, seen):
    mirror((1, 2, 2, channels))
    Image.new("RGB", (2, 2), (204, 102, 51)).convert(mode).save("a.tif", compression="tiff_lzw")
    np.testing.assert_allclose(seen("a.tif")[0, 0, 0], expected, atol=5)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(name, orientation, seen):
    picture = Image.fromarray(PIXELS)
    picture.getexif()[274] = orientation
    picture.save(name, exif=picture.getexif())
    upright = np.asarray(ImageOps.exif_transpose(picture))
    mirror(upright.shape)
    np.testing.assert_array_equal(seen(name), upright)


def test_faulty_exif_tags_do_no_harm(seen):
    mirror()
    name_as_a_fraction = struct.pack(">HHII", 269, 5, 1, 38)
    turned = struct.pack(">HHIHH", 274, 3, 1, 6, 0)
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + name_as_a_fraction + turned + struct.pack(">III", 0, 72, 1)
    Image.fromarray(np.rot90(PIXELS)).save("mistyped.png", exif=exif)
    Image.fromarray(PIXELS).save("cut.png", exif=exif[:20])
    Image.fromarray(PIXELS).save("garbled.png", exif=b"Exif\0\0nonsense")
    for name in ("mistyped.png", "cut.png", "garbled.png"):
        np.testing.assert_array_equal(seen(name)[0], PIXELS)


@pytest.fixture
def a_minus_b(folder):
    """As the converter writes it: the signature's `b` is the first input."""
    m = Model()
    b = m.input((1,), name="serve_b:0")
    a = m.input((1,), name="serve_a:0")
    y = m.add("SUB", a, b, shape=(1,))
    m.signature("serve", {"a": a, "b": b}, {"y": y})
    Path("m.tflite").write_bytes(m.build(y))
    return np.float32([10]), np.float32([3])


def test_arrays_go_to_the_inputs_that_they_name(a_minus_b, seen):
    a, b = a_minus_b
    np.savez("signature.npz", a=a, b=b)
    np.savez("tensors.npz", **{"serve_a:0": a, "serve_b:0": b})
    np.savez("ordered.npz", b, a)
    np.savez("mixed.npz", b, a=a)
    np.savez("a.npz", a=a)
    np.savez("b.npz", b=b)
    b.tofile("b.raw")
    for files in ("signature.npz", "tensors.npz", "ordered.npz", "mixed.npz", "a.npz b.npz", "a.npz b.raw"):
        assert seen(files).tolist() == [7]


def test_names_that_do_not_fit_are_refused(a_minus_b, command):
    a, b = a_minus_b
    expected = "expected 2 inputs ('b' or 'serve_b:0', 'a' or 'serve_a:0'), found"
    for found, arrays in {
        "an array named 'c'": {"a": a, "c": b},
        "'serve_a:0' twice": {"a": a, "serve_a:0": a},
        "nothing for 'b'": {"a": a},
        "more": {"a": a, "b": b, "arr_0": a},
    }.items():
        np.savez("x.npz", **arrays)
        assert f"{expected} {found}" in command("run m.tflite -i x.npz", 1).err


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


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_labels_in_utf_16(encoding, scores, command):
    Path("labels.txt").write_bytes("\ufeffcat\r\n猫\r\nçà\r\n".encode(encoding))
    printed = command("run m.tflite -i x.npy --labels labels.txt")
    assert listed(printed) == ["猫 0.7500 #1", "çà 0.5000 #2", "cat 0.2500 #0"]


@pytest.mark.parametrize(
    ("encoding", "found"), [("cp1252", "the byte 0xe9 in line 2"), ("utf-32", "NUL"), ("utf-16-le", "the byte 0xe9")]
)
def test_an_encoding_is_not_guessed(encoding, found, scores, command):
    Path("labels.txt").write_text("a\ncafé\nc", encoding)
    assert f"with a byte order mark, found {found}" in command("run m.tflite -i x.npy --labels labels.txt", 1).err


def test_labels_outside_the_locales_encoding(scores):
    Path("labels.txt").write_text("a\nçà\nc", "utf-8")
    code = f"import os; from tosajit import cli; os.chdir({str(Path.cwd())!r}); cli.main()"
    arguments = ["run", "m.tflite", "-i", "x.npy", "--labels", "labels.txt"]
    printed = run_python(code, *arguments, cwd=TESTS, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert printed.startswith(r"\xe7\xe0")


def test_labels_that_do_not_fit_are_refused(scores, command):
    Path("labels.txt").write_text("background\na\nb\nc\n")
    assert "found 4 labels and the outputs int8[1, 3]" in command("run m.tflite -i x.npy --labels labels.txt", 1).err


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
