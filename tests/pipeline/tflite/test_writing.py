"""A model that is loaded and saved is the same model to LiteRT."""

import io
import re
import zipfile

import numpy as np
import pytest
import specimens
from ai_edge_litert import schema_py_generated as schema
from models import Model
from reference import litert, random
from samples import DIGITS, TESTS, counter, dense, recurrent, unsupported

import tosajit
from tosajit.dialects.modules import to_text, walk
from tosajit.tflite import writer


@pytest.fixture
def saved(folder):
    def save(module):
        tosajit.save(module, "saved.tflite")
        return (folder / "saved.tflite").read_bytes()

    return save


def contents(content):
    """All that a file says, apart from how its buffers and operator codes are numbered."""

    def plain(value):
        if isinstance(value, list | np.ndarray):
            return [plain(item) for item in value] or None
        if hasattr(value, "__dict__"):
            fields = ((name, plain(field)) for name, field in vars(value).items() if not name.endswith("Type"))
            return {name: field for name, field in fields if field} or None
        return value

    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for holder in [*(tensor for graph in model.subgraphs for tensor in graph.tensors), *(model.metadata or ())]:
        holder.buffer = model.buffers[holder.buffer].data
    for node in (node for graph in model.subgraphs for node in graph.operators):
        node.opcodeIndex = model.operatorCodes[node.opcodeIndex]
    model.buffers = model.operatorCodes = None
    return plain(model)


def assert_same_bits(content, original, calls=2):
    ours, theirs = litert(content), litert(original)
    for call in range(calls):
        inputs = [random(x.shape, x.dtype, call) for x in tosajit.compile(original).inputs]
        assert [y.tobytes() for y in ours(*inputs)] == [y.tobytes() for y in theirs(*inputs)]


def unusual():
    """What no compilation needs."""
    m = Model()
    x = m.input((1, 32), q=(0.5, 3))
    scales = m.constant(random((2, 1), "float16"), name="scales")
    weights = m.constant(random((2, 32), "int8") >> 4, "int4")
    blocks = schema.BlockwiseQuantizationT(scales.index, -1, 32, [1, 32])
    m.graph.tensors[weights.index].quantization = schema.QuantizationParametersT(
        min=[-1.0], max=[2.0], detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    y = m.add("FULLY_CONNECTED", x, weights, None, shape=(1, 2), quant_spec=[1, 200])
    others = m.tensor((2,), "bfloat16", data=b"abcd"), m.tensor((1,), "string", data=b"\1\0\0\0\14\0\0\0\15\0\0\0a")
    y = m.add("CUSTOM:Mine", y, *others, np.complex64([1 + 2j]), np.uint32([1 << 31]), custom_options=b"\0\xff")
    m.graph.tensors[y.index].hasRank = True
    m.graph.name = "first"
    m.file.description = "a model"
    m.file.operatorCodes[0].version = 12
    m.file.metadata = [schema.MetadataT("TFLITE_METADATA", len(m.file.buffers))]
    m.file.buffers.append(schema.BufferT(list(b"about it")))
    return m.build(y)


@pytest.mark.parametrize("stage", ["tfl", "named"])
def test_nothing_is_lost(stage, saved):
    builders = [family[i] for family in specimens.FAMILIES for i in {0, len(family) - 1}]
    for build in (*builders, dense, counter, recurrent, unsupported, unusual, DIGITS.read_bytes):
        assert contents(saved(tosajit.lower(build(), stage))) == contents(build()), build


def test_a_bfloat16_constant_is_imported_as_its_bits():
    assert "dense<[25185, 25699]> : tensor<2xi16>" in to_text(tosajit.load(unusual()))


def test_nothing_is_lost_in_text(saved):
    assert contents(saved(tosajit.load(to_text(tosajit.load(unusual())).encode()))) == contents(unusual())


@pytest.mark.parametrize("names", [["labels.txt", "vocab.txt"], []])
def test_associated_files_follow_the_model(names, saved):
    with zipfile.ZipFile(stream := io.BytesIO(dense()), "a") as archive:
        for name in names:
            archive.writestr(name, name * 3)
    content = saved(tosajit.load(stream.getvalue()))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == {n: n * 3 for n in names}
        assert int.from_bytes(content[-6:-2], "little") == archive.start_dir
    assert_same_bits(content, dense())


def test_buffers_are_aligned(saved):
    content = saved(tosajit.load(DIGITS))
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = [each.data for each in schema.ModelT.InitFromPackedBuf(content, 0).buffers if each.data is not None]
    assert {(data.ctypes.data - start) % 16 for data in buffers} == {0}


def test_the_buffers_of_a_large_model_follow_the_flatbuffer(saved, monkeypatch):
    monkeypatch.setattr(writer, "_MOST_INLINE_BYTES", 100)
    content = saved(tosajit.load(DIGITS))
    buffers = schema.ModelT.InitFromPackedBuf(content, 0).buffers[1:]
    assert all(buffer.offset > 1 and buffer.offset % 16 == 0 for buffer in buffers)
    assert_same_bits(content, DIGITS.read_bytes())


@pytest.mark.parametrize("form", ["tfl.mlir", "named.mlir", "named.mlirbc"])
@pytest.mark.parametrize("name", ["dense", "recurrent", "counter"])
def test_ir_from_the_first_release(name, form, saved):
    content = saved(tosajit.load(TESTS / "saved" / f"{name}-{form}"))
    assert_same_bits(content, (TESTS / "saved" / f"{name}.tflite").read_bytes())


def test_litert_takes_the_versions_that_the_writer_chooses(saved):
    accepted = 0
    for build in (build for family in specimens.FAMILIES for build in family):
        module = tosajit.load(build())
        for op in walk(module.operation):
            if "tfl.stored" in op.attributes:
                del op.attributes["tfl.stored"]
        try:
            litert(build())
        except (RuntimeError, ValueError):  # a few specimens have a type that it does not take
            continue
        litert(saved(module))
        accepted += 1
    assert accepted > 300


def test_resized_inputs_give_new_shapes_throughout(saved):
    tensors = schema.ModelT.InitFromPackedBuf(saved(tosajit.load(dense(), input_shapes={0: (3, 8)})), 0)
    x, _, _, y = tensors.subgraphs[0].tensors
    assert (list(x.shape), list(x.shapeSignature), list(y.shape)) == ([3, 8], [-1, 8], [3, 5])


def test_an_activation_whose_operand_is_an_output_becomes_a_node(saved):
    module = tosajit.run_passes(tosajit.lower(dense(), "named"), ["tap-layers{layers=FullyConnected:0,0}"])
    x = random((1, 8), "int8")
    assert [y.tolist() for y in litert(saved(module))(x)] == [y.tolist() for y in tosajit.compile(module)(x)]


def test_what_cannot_be_written_is_an_error(saved, command, folder):
    with pytest.raises(tosajit.Error, match="from IR at stage tfl or named, found stage tosa"):
        saved(tosajit.lower(dense()))
    text = to_text(tosajit.load(dense()))
    with pytest.raises(tosajit.Error, match=r"node 0 \(FULLY_CONNECTED\): expected one of the options .* 'keep_dims'"):
        saved(tosajit.load(text.replace("keep_num_dims", "keep_dims").encode()))
    with pytest.raises(tosajit.Error, match="that TFLite can hold"):
        saved(tosajit.load(re.sub(r'\bname = "weights"', "name = [1.5]", text).encode()))
    m = Model()
    x = m.input((2,))
    m.graph.tensors[x.index].externalBuffer = 1
    with pytest.raises(tosajit.Error, match="its values, which are in another file, would be lost"):
        saved(tosajit.load(m.build(x)))
    assert "holds stage tfl or named, found asm" in command("lower model.tflite --to asm -o saved.tflite", 1).err
    assert not (folder / "saved.tflite").exists()


@pytest.mark.parametrize("stage", ["", "--to tfl", "--to named"])
def test_the_command(stage, command, folder):
    command(f"lower model.tflite {stage} -o copy.tflite")
    assert contents((folder / "copy.tflite").read_bytes()) == contents(DIGITS.read_bytes())
