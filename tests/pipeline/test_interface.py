"""The public functions."""

import inspect
import re

import numpy as np
import pytest
from mlir import ir
from reference import assert_matches, assert_same, litert, random
from samples import DIGITS, counter, dense, difference, run_python, unsupported

import tosajit
from tosajit.dialects.modules import stage_of, to_text

X = random((1, 8), "int8")
A, B = random((2, 2, 3))

FOREIGN_TOSA = """
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %a = tosa.abs %x : (tensor<3xf32>) -> tensor<3xf32>
  %b = tosa.abs %x : (tensor<3xf32>) -> tensor<3xf32>
  %y = tosa.add %a, %b : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}"""


@pytest.mark.parametrize(
    ("name", "parameters"),
    {
        "compile": "model threads input_shapes signature target opt_level dump_dir cache backends",
        "load": "model input_shapes signature",
        "run_passes": "module passes",
        "lower": "model to threads input_shapes signature target opt_level dump_dir",
        "check": "model input_shapes signature",
        "profile": "model inputs seconds threads input_shapes signature opt_level cache",
    }.items(),
)
def test_the_interface_never_shrinks(name, parameters):
    assert {name, "CompiledModel", "Error", "Interpreter", "limits"} <= set(tosajit.__all__)
    assert set(parameters.split()) <= inspect.signature(getattr(tosajit, name)).parameters.keys()


def test_importing_needs_no_mlir():
    assert run_python("import sys, tosajit; print('mlir' in sys.modules)") == "False"


def test_the_demo_model_matches_the_reference():
    assert_matches(DIGITS.read_bytes(), calls=5)


def test_a_model_describes_its_boundary():
    model = tosajit.compile(dense())
    (x,), (y,) = model.inputs, model.outputs
    assert (x.name, x.shape, x.dtype, x.quantization.scale, x.quantization.zero_point) == ("x", (1, 8), "i1", 0.125, 3)
    assert (y.name, y.shape) == ("y", (1, 5))


def test_inputs_by_position_or_name():
    model = tosajit.compile(difference())
    for outputs in (model(A, B), model(b=B, a=A), model(A, b=B)):
        assert_same(outputs, [A - B, B - A])
    assert_same(tosajit.compile(dense())(features=X), litert(dense())(X))


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a.repeat(2, 1)[:, ::2]])
def test_any_layout_gives_the_same_result(layout):
    read_only = np.frombuffer(b"." + B.tobytes(), np.float32, offset=1).reshape(B.shape)
    assert_same(tosajit.compile(difference())(layout(A), read_only), [A - B, B - A])


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([A], {}, "expected 2 inputs ('a' float32[2, 3], 'b' float32[2, 3]), found 1"),
        ([A, B.T], {}, "input 'b': expected float32[2, 3], found float32[3, 2]"),
        ([A, B.tolist()], {}, "input 'b': expected float32[2, 3], found float64[2, 3]"),
        ([A], {"a": B}, "found 'a' twice"),
        ([A], {"c": B}, "found 'c' instead"),
    ],
)
def test_a_wrong_input(positional, named, message):
    with pytest.raises(tosajit.Error, match=re.escape(message)):
        tosajit.compile(difference())(*positional, **named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads: expected an integer of 1 or more, found 0"),
        ({"threads": 1.5}, "threads: expected an integer"),
        ({"opt_level": 9}, "opt_level: expected 0, 1, 2 or 3, found 9"),
        ({"signature": "other"}, r"expected one of the signatures \['serve'\], found 'other'"),
        ({"input_shapes": [1, 8]}, "input_shapes: expected a mapping"),
        ({"input_shapes": {"z": (1, 8)}}, "one of the names 'x', found 'z'"),
        ({"target": "z80-none"}, "z80"),
    ],
)
def test_a_wrong_option(options, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(dense(), **options)


def test_check_and_compile_give_the_same_reasons():
    nodes = tosajit.check(unsupported())
    assert [(n.index, n.operator, n.name, n.supported) for n in nodes] == [
        (0, "Mystery", "Mystery:0", False),
        (1, "NEG", "Neg:1", True),
        (2, "Riddle", "Riddle:2", False),
    ]
    with pytest.raises(tosajit.Error) as raised:
        tosajit.compile(unsupported())
    assert str(raised.value).split("\n")[:-1] == [
        "2 of 3 nodes cannot be compiled:",
        f"  node 0 Mystery (Mystery:0): {nodes[0].reason}",
        "  node 2 Riddle (Riddle:2): the custom operator Riddle has no lowering",
    ]


@pytest.mark.parametrize("stage", ["tfl", "named", "tosa"])
def test_a_saved_stage_goes_on_and_is_not_changed(stage):
    module = tosajit.lower(dense(), to=stage)
    text = to_text(module)
    for model in (module, text.encode(), to_text(module, generic=True).encode()):
        assert_same(tosajit.compile(model)(X), litert(dense())(X))
    assert stage_of(tosajit.lower(module, "vector")) == "vector"
    if stage != "tosa":
        assert all(node.supported for node in tosajit.check(module))
    assert to_text(module) == text


def test_signatures_survive_saving():
    saved = to_text(tosajit.lower(counter())).encode()
    assert tosajit.compile(saved, signature="peek")(x=np.float32([2, 3]))[0].tolist() == [20, 60]
    assert tosajit.compile(saved)(x=np.float32([2, 3]))[0].tolist() == [12, 23]


def test_lowering_goes_one_way():
    with pytest.raises(tosajit.Error, match="expected a stage from tosa on, where this IR is, found named"):
        tosajit.lower(tosajit.lower(dense()), "named")
    with pytest.raises(tosajit.Error, match=r"expected one of the stages tfl, .*, found 'linalg'"):
        tosajit.lower(dense(), "linalg")


def test_the_last_two_stages_are_text():
    assert re.search(r'define .*@"FullyConnected:0\+BoundedReLu:0"', tosajit.lower(dense(), "llvm"))
    assert 'FullyConnected:0+BoundedReLu:0":' in tosajit.lower(dense(), "asm")


def test_passes_of_each_kind():
    module, seen = tosajit.load(dense()), []
    tosajit.run_passes(module, ["name-layers", lambda m: seen.append(stage_of(m)), "tfl-to-tosa", "func.func(cse)"])
    assert (seen, stage_of(module)) == (["named"], "tosa")
    assert_same(tosajit.compile(module)(X), litert(dense())(X))


def test_a_module_from_the_users_own_context():
    module = ir.Module.parse(FOREIGN_TOSA, ir.Context())
    assert tosajit.compile(module)(np.float32([1, -2, 3]))[0].tolist() == [2, 4, 6]
    tosajit.run_passes(module, ["cse"])
    assert str(module).count("tosa.abs") == 1
    assert stage_of(tosajit.run_passes(module, ["tosa-to-kernels", "plan-memory", "kernels-to-vector"])) == "vector"


def drop_the_index(module):
    del module.body.operations[0].regions[0].blocks[0].operations[2].attributes["node"]


def change_the_result(module):
    block = module.body.operations[0].regions[0].blocks[0]
    block.operations[len(block.operations) - 1].operands[0] = block.arguments[0]


@pytest.mark.parametrize(
    ("function", "message"), [(drop_the_index, "expected the attribute 'node'"), (change_the_result, "does not verify")]
)
def test_what_a_pass_breaks_goes_no_further(function, message):
    module = tosajit.load(dense())
    with pytest.raises(tosajit.Error, match=f"after the pass {function.__name__}: .*{message}"):
        tosajit.run_passes(module, [function, "name-layers"])
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(module)


def test_a_wrong_pass_changes_nothing():
    module = tosajit.load(dense())
    with pytest.raises(tosajit.Error, match=r"such as tfl-to-tosa, .*, found 'tfl-to-toast'"):
        tosajit.run_passes(module, ["name-layers", "tfl-to-toast"])
    with pytest.raises(tosajit.Error, match="tfl-to-tosa expected IR at stage named, found stage tfl"):
        tosajit.run_passes(module, ["tfl-to-tosa"])
    assert stage_of(module) == "tfl"


def test_a_passes_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tosajit.run_passes(tosajit.load(dense()), [lambda module: 1 / 0])
