"""Models inside `.task` and `.litertlm` files."""

import io
import struct
import zipfile

import flatbuffers
import pytest
from samples import DIGITS, dense

import tosajit

MODELS = {"decoder": dense(), "embedder": DIGITS.read_bytes()}


def task(models):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("TOKENIZER_MODEL", "pieces")
        for name, content in models.items():
            archive.writestr(name, content)
    return b"\0\0" + stream.getvalue()


def litertlm(models):
    builder = flatbuffers.Builder()

    def table(*fields):
        builder.StartObject(len(fields))
        for slot, (kind, value) in enumerate(fields):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return "UOffsetTRelative", builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for _, place in reversed(tables):
            builder.PrependUOffsetTRelative(place)
        return "UOffsetTRelative", builder.EndVector()

    def text(value):
        return "UOffsetTRelative", builder.CreateString(value)

    body, sections = b"", []
    for kind, name, content in [(4, "tokenizer", b"pieces"), *((3, *model) for model in models.items())]:
        items = vector([table(text("model_type"), ("Uint8", 9), table(text(name)))])
        start, body = 4096 + len(body), body + content
        sections.append(table(items, ("Uint64", start), ("Uint64", 4096 + len(body)), ("Uint8", kind)))
    builder.Finish(table(table(), table(vector(sections)))[1])
    header = builder.Output()
    return (b"LITERTLM" + struct.pack("<4IQ", 1, 5, 0, 0, 32 + len(header)) + header).ljust(4096, b"\0") + body


def inputs(model):
    return tosajit.compile(model).inputs


@pytest.mark.parametrize("bundle", [task, litertlm])
def test_the_only_model_is_taken(bundle):
    assert inputs(bundle({"decoder": dense()})) == inputs(dense())


@pytest.mark.parametrize("bundle", [task, litertlm])
def test_one_of_several_is_chosen_by_its_path(bundle, tmp_path):
    (path := tmp_path / "model.bin").write_bytes(bundle(MODELS))
    with pytest.raises(tosajit.Error, match=r"models 'decoder', 'embedder', found no choice: .*model.bin/decoder'"):
        tosajit.compile(path)
    for name, content in MODELS.items():
        assert inputs(path / name) == inputs(content)
    with pytest.raises(tosajit.Error, match="found 'encoder'"):
        tosajit.compile(path / "encoder")


def test_a_bundle_in_a_bundle(tmp_path):
    (path := tmp_path / "outer.task").write_bytes(task({"hands.task": task(MODELS), "other": dense()}))
    assert inputs(path / "hands.task" / "embedder") == inputs(DIGITS)


@pytest.mark.parametrize("bundle", [task, litertlm])
def test_a_damaged_bundle_is_an_error(bundle):
    content = bundle({"decoder": dense()})
    for size in (9, 40, 100, len(content) - 30):
        with pytest.raises(tosajit.Error, match=r"damaged|truncated"):
            tosajit.compile(content[:size])
