"""Writing and reading TOSA in the formats of other tools, and checking against a TOSA target."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import Model
from reference import assert_matches, assert_same, litert, random
from samples import DIGITS, counter, difference, recurrent

import tosajit
from tosajit.backends.child import Child

X = random((1, 8, 8, 1), "int8")


def arm_tool(name, *arguments):
    path = Path(sys.executable).with_name(name)
    return subprocess.run([path, *arguments], capture_output=True, text=True, check=True).stdout


def as_json(path):
    import tosa_tools

    schema = Path(*tosa_tools.__path__, "bin", "tosa.fbs")
    arm_tool("flatc", "--json", "--raw-binary", "--strict-json", "--defaults-json", schema, "--", path)
    return json.loads(Path(path).with_suffix(".json").read_text())


def test_the_flatbuffer_runs_in_the_reference_model(command, tosa_tools):
    command("lower model.tflite --to tosa -o m.TOSA")
    with Child() as child:
        assert_same(child.run_tosa(Path("m.TOSA").read_bytes(), [X]), litert(DIGITS.read_bytes())(X))
    graph = as_json("m.TOSA")
    assert graph["version"] == {"_major": 1, "_minor": 0, "_patch": 0, "_draft": False}
    ((block,),) = (region["blocks"] for region in graph["regions"])
    assert (block["name"], block["inputs"], block["outputs"]) == ("main", ["image"], ["probabilities"])


def test_a_dead_channel_keeps_to_the_range_that_rescale_requires(tosa_tools):
    """Converters give a channel with no weights a tiny scale, and so a bias near 2^30."""
    m, scales = Model(), ([0.01, 1e-13], 0, 0)
    x = m.input((1, 2, 2, 1), "int8", (1.0, 0))
    weights, bias = m.constant([[[[90]]], [[[0]]]], "int8", scales), m.constant([5, 1 << 30], "int32", scales)
    content = m.build(m.add("CONV_2D", x, weights, bias, shape=(1, 2, 2, 2), stride_h=1, stride_w=1))
    assert_matches(content, backends=("tosa-ref",))
    assert_matches(content)


def test_tensor_names_are_unique_whatever_the_model_calls_them(folder, tosa_tools):
    m = Model()
    a, b = m.input((2,), name="layer_0"), m.input((2,), name="")
    y = m.tensor((2,), name='<y "\n')
    m.add("SUB", m.add("NEG", a, shape=(2,)), b, outputs=[y])
    content, inputs = m.build(y, y, a, m.constant([1.0, 2.0])), [random(2), random(2, seed=1)]
    tosajit.save(tosajit.lower(content), "m.tosa")
    block = as_json("m.tosa")["regions"][0]["blocks"][0]
    names = [tensor["name"] for tensor in block["tensors"]]
    assert len(set(names)) == len(names) and len({*block["inputs"], *block["outputs"]} & {*names}) == 6
    assert block["outputs"][:2] == ['<y "\n', '<y "\n.1']
    want = [-inputs[0] - inputs[1]] * 2 + [inputs[0], np.float32([1, 2])]
    with Child() as child:
        assert_same(child.run_tosa(Path("m.tosa").read_bytes(), inputs), want)
    assert_same(tosajit.compile("m.tosa")(*inputs), want)


def unsigned():
    m = Model()
    x = m.add("LOGISTIC", m.input((1, 6), "uint8", (0.05, 120)), q=(1 / 256, 0), shape=(1, 6))
    return m.build(x, m.add("ARG_MAX", x, [1], dtype="int64", shape=(1,), output_type="INT64"))


@pytest.mark.parametrize("content", [unsigned(), recurrent(), counter()], ids=["unsigned", "recurrent", "resource"])
def test_a_flatbuffer_keeps_the_boundary_and_the_layers(content, folder, tosa_tools):
    tosajit.save(tosajit.lower(content), "m.tosa")
    saved, original, peer = tosajit.compile("m.tosa"), tosajit.compile(content), litert(content)
    assert (saved.inputs, saved.outputs) == (original.inputs, original.outputs)
    for seed in range(2):
        x = random(saved.inputs[0].shape, saved.inputs[0].dtype, seed)
        assert_same(saved(x), peer(x))
    assert [step.layers for step in saved._program.steps] == [step.layers for step in original._program.steps]


DRAFT = """func.func @main(%x: tensor<3xi8> {tosa.tensor_name = "x"}) -> (tensor<3xi32> {tosa.tensor_name = "y"}) {
  %y = "tosa.cast"(%x) <{input_unsigned = FLAG}> : (tensor<3xi8>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}"""


def draft(flag):
    Path("d.mlir").write_text(DRAFT.replace("FLAG", flag))
    arm_tool("tosa-translate", "--serialize", "--retain-graph-input-output-names", "d.mlir", "-o", "d.tosa")
    assert as_json("d.tosa")["version"]["_minor"] == 1
    return "d.tosa", "d.mlir"


def test_the_drafts_attributes_are_read_only_at_their_defaults(folder, tosa_tools):
    for path in draft("false"):
        assert_same(tosajit.compile(path)(x=np.int8([-1, 0, 5])), [np.int32([-1, 0, 5])])
    for path in draft("true"):
        with pytest.raises(tosajit.Error, match="CAST with input_unsigned"):
            tosajit.compile(path)


def test_a_damaged_flatbuffer(folder, tosa_tools):
    tosajit.save(tosajit.lower(DIGITS), "m.tosa")
    content = Path("m.tosa").read_bytes()
    with pytest.raises(tosajit.Error, match=r"expected a valid \.tosa file"):
        tosajit.compile(content[: len(content) // 2])
    start = content.index(b"boundary=") + 9
    with pytest.raises(tosajit.Error, match="description of its inputs and outputs is damaged"):
        tosajit.compile(content[:start] + b"AAAA" + content[start + 4 :])


@pytest.mark.parametrize("how", ["-o m.mlirbc", "-o m.mlir --format generic"])
def test_newer_tools_read_the_generic_form_and_bytecode(how, command, tosa_tools):
    command(f"lower model.tflite {how}")
    path = how.split()[1]
    assert "tosa.rescale" in arm_tool("tosa-opt", path)
    assert_same(tosajit.compile(path)(X), litert(DIGITS.read_bytes())(X))


def test_refusals_leave_no_file(command, folder, monkeypatch):
    assert "holds stage tosa, found stage named" in command("lower model.tflite --to named -o m.tosa", 1).err
    assert "needs --output" in command("lower model.tflite --format bytecode", 2).err
    monkeypatch.setattr("tosajit.host.extras.find_spec", lambda name: None)
    assert "pip install tosa-tools" in command("lower model.tflite -o m.tosa", 1).err
    assert [path.name for path in folder.iterdir()] == ["model.tflite"]


def refused(content, **target):
    return {node.index: node.reason for node in tosajit.check(content, **target) if not node.supported}


def test_a_target_names_the_nodes_outside_it():
    m = Model()
    x = m.add("MAXIMUM", m.input((1, 4), "int8", (0.1, 0)), m.input((1, 4), "int8", (0.1, 0)), shape=(1, 4))
    y = m.add("NEG", m.add("DEQUANTIZE", x, dtype="float32", shape=(1, 4)), shape=(1, 4))
    wide = m.input((4,), "int64")
    content = m.build(y, m.add("MUL", wide, wide, shape=(4,)))
    assert refused(content) == {}
    assert list(refused(content, level="8k")) == [3]
    reasons = refused(content, profiles=["PRO-INT"])
    assert list(reasons) == [1, 2, 3]
    assert "tosa.negate: requires [pro_fp]" in reasons[2] and "tosa.custom: not standard" in reasons[3]


def test_extensions_and_levels(command):
    assert "requires extension [doubleround]" in command("check model.tflite --profile pro_int", 1).out
    command("check model.tflite --profile pro_int,pro_fp --extension int16 --extension EXT-DOUBLEROUND --level 8K")
    m = Model()
    deep = m.build(m.add("NEG", m.input((1,) * 7), shape=(1,) * 7))
    assert refused(deep, level="none") == {} and "MAX_RANK" in refused(deep, level="8k")[0]
    with pytest.raises(tosajit.Error, match="profile: expected one of pro_int, pro_fp, found 'int'"):
        tosajit.check(difference(), profiles=["int"])


@pytest.mark.parametrize("count", [100, 101])
def test_a_constant_of_many_booleans(count, folder, command, tosa_tools):
    m, x = Model(), random(count)
    content = m.build(m.add("SELECT_V2", random(count, "bool"), m.input((count,)), 0.0, shape=(count,)))
    Path("mask.tflite").write_bytes(content)
    command("lower mask.tflite --to tosa -o mask.tosa")
    assert_same(tosajit.compile("mask.tosa")(x), litert(content)(x))
    with Child() as child:
        assert_same(child.run_tosa(Path("mask.tosa").read_bytes(), [x]), litert(content)(x))
