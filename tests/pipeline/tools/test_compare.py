"""`compare`, and reading a layer's result from a compiled model."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from micro import needs_micro
from mlir import ir
from models import Model
from reference import random
from samples import DIGITS, counter, dense, difference, recurrent

import tosajit
from tosajit.backends.child import Child, Excerpt
from tosajit.sources import read_source
from tosajit.tflite import reader

X = random((1, 8, 8, 1), "int8")


def ops(module):
    return list(module.body.operations[0].regions[0].blocks[0])


@pytest.fixture(scope="module")
def results():
    """Each node's result in LiteRT."""
    peer = Interpreter(
        str(DIGITS), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], X)
    peer.invoke()
    return [peer.get_tensor(node["outputs"][0]) for node in peer._get_ops_details()]


def test_no_node_of_the_demo_model_differs(results):
    comparison = tosajit.compare(DIGITS, [X])
    assert comparison.matches and comparison.first is None
    assert [(n.index, n.values, n.differing) for n in comparison.nodes] == [
        (i, y.size, 0) for i, y in enumerate(results)
    ]


def test_a_fault_planted_in_the_tosa_is_found_at_its_node(results):
    def lower_the_ceiling(module):
        (clamp,) = (op for op in ops(module) if "BoundedReLu:2" in str(op.location))
        clamp.attributes["max_val"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(8), -50)

    comparison = tosajit.compare(DIGITS, [X], passes=["name-layers", "tfl-to-tosa", lower_the_ceiling])
    first = comparison.first
    assert (first.index, first.operator, first.name) == (2, "CONV_2D", "Convolution2d:2")
    assert (first.differing, first.largest) == ((results[2] > -50).sum(), int(results[2].max()) + 50)
    assert not comparison.matches


def without(name, node):
    """A pass that gives the reader of such an op of a node that op's operand, and erases the op."""

    def remove(module):
        mark = f"node = {node} " if name.startswith("tfl.") else f':{node}"'
        op = next(op for op in ops(module) if op.name == name and mark in f"{op} {op.location}")
        use = next(iter(op.result.uses))
        use.owner.operands[use.operand_number] = op.operands[0]
        op.erase()

    return remove


@pytest.mark.parametrize(
    "passes",
    [
        [without("tfl.reshape", 4)],
        ["name-layers", without("tfl.reshape", 4)],
        ["name-layers", "tfl-to-tosa", without("tosa.reshape", 4), "cse"],
    ],
    ids=["tfl", "named", "tosa"],
)
def test_a_pass_may_remove_a_node(passes, results):
    comparison = tosajit.compare(DIGITS, [X], passes=passes)
    assert comparison.matches
    assert [node.values for node in comparison.nodes] == [y.size * (i != 4) for i, y in enumerate(results)]


def test_a_node_may_take_over_the_work_of_a_removed_one():
    m = Model()
    total = m.add("ADD", m.input((8,)), np.float32([0.1]), shape=(8,), fused_activation_function="NONE")
    content = m.build(m.add("NEG", m.add("RELU", total, shape=(8,)), shape=(8,)))

    def fuse(module):
        ops(module)[1].attributes["fused_activation_function"] = ir.StringAttr.get("RELU")

    right = tosajit.compare(content, passes=[fuse, without("tfl.relu", 1)])
    assert right.matches and [node.values for node in right.nodes] == [8, 0, 8]
    assert tosajit.compare(content, passes=[without("tfl.relu", 1)]).first.index == 2


def test_results_are_found_in_tosa_whatever_their_form():
    m = Model()
    x = m.add("RELU", m.input((2, 4), "uint8", (0.5, 100)), shape=(2, 4))
    halves = m.add("SPLIT", 1, x, outputs=[m.tensor((2, 2), "uint8", x.q) for _ in "ab"], num_splits=2)
    larger = m.add("MAXIMUM", *halves, shape=(2, 2))
    place = m.add("ARG_MAX", larger, 1, dtype="int64", shape=(2,), output_type="INT64")
    for content, values in {m.build(larger, place): [8, 8, 4, 2], recurrent(): [3]}.items():
        comparison = tosajit.compare(content, passes=["name-layers", "tfl-to-tosa"])
        assert comparison.matches and [node.values for node in comparison.nodes] == values


def test_against_xnnpack_the_first_differing_node_is_named(command):
    """The reference rounds a convolution's sum twice and XNNPACK once, on every CPU."""
    m, scale = Model(), (1.0, 0)
    x = m.add("RELU", m.input((1, 16, 16, 1), "int8", scale), shape=(1, 16, 16, 1))
    weights, bias = m.constant([[[[1]]]], "int8", scale), m.constant([0], "int32", scale)
    y = m.add("CONV_2D", x, weights, bias, q=(7.0, 0), shape=x.shape, stride_h=1, stride_w=1)
    Path("m.tflite").write_bytes(m.build(y))
    assert "No node differs from LiteRT's reference kernels" in command("compare m.tflite").out
    assert "from XNNPACK is 1 CONV_2D (Convolution2d:1)" in command("compare m.tflite --against xnnpack", 1).out
    data = json.loads(command("compare m.tflite --against xnnpack --json", 1).out)
    assert (data["first"], data["matches"], data["nodes"][1]["largest"]) == (1, False, 1)


@needs_micro
def test_against_micro_our_side_rounds_as_it_does():
    m = Model()
    weights = m.constant([[1]], "int8", (1.0, 0))
    content = m.build(m.add("FULLY_CONNECTED", m.input((256, 1), "int8", (1.0, 0)), weights, None, q=(7.0, 0)))
    x = np.arange(-128, 128, dtype=np.int8)[:, None]
    assert (tosajit.compile(content)(x)[0] != tosajit.compile(content, rounding="micro")(x)[0]).any()
    assert repr(tosajit.compare(content, [x], against="micro")).endswith("No node differs from tflite-micro")


def test_floats_differ_only_beyond_the_tolerance():
    m = Model()
    content = m.build(m.add("MUL", m.input((4,)), np.float32([2]), shape=(4,)))
    x = np.float32([1, 100, np.nan, 0])

    def scale_by(factor):
        def change(module):
            ops(module)[0].attributes["value"] = ir.DenseElementsAttr.get(np.float32([factor]))

        return change

    assert tosajit.compare(content, [x], passes=[scale_by(2.0001)]).matches
    assert tosajit.compare(content, [x], passes=[scale_by(2.001)]).first.differing == 1
    assert tosajit.compare(content, [x], passes=[scale_by(2.001)], tolerance=0).first.differing == 2
    assert tosajit.compare(content, [x], passes=[scale_by(np.nan)]).to_dict()["nodes"][0]["largest"] is None


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (recurrent(), {}, [3]),
        (counter(), {"signature": "peek"}, [0, 0, 2, 2]),
        (dense(), {"input_shapes": {"x": (3, 8)}}, [15]),
    ],
    ids=["state", "signature", "shapes"],
)
def test_other_kinds_of_model(content, options, values):
    comparison = tosajit.compare(content, **options)
    assert comparison.matches and [node.values for node in comparison.nodes] == values


def test_an_abort_in_litert_is_an_error():
    """LiteRT asserts that an ADD's output scale is not tiny beside those of its inputs."""
    m = Model()
    x = m.input((4,), "int8", (1.0, 0))
    content = m.build(m.add("ADD", x, x, q=(1e-9, 0), shape=(4,)))
    with Child(reader.read(read_source(content)).subgraphs) as child:
        for _ in range(2):
            with pytest.raises(tosajit.Error, match=r"LiteRT crashed \(Abort"):
                child.run_litert(Excerpt(0, (0,), (0,), (1,)), [random(4, "int8")])


def test_compare_refuses(command):
    np.save("x.npy", X[0])
    assert "expected int8[1, 8, 8, 1], found int8[8, 8, 1]" in command("compare model.tflite -i x.npy", 1).err
    with pytest.raises(tosajit.Error, match="from IR at stage tfl or named, found stage tosa"):
        tosajit.compare(tosajit.lower(DIGITS))
    with pytest.raises(tosajit.Error, match=r"expected a float model or one of reference, xnnpack.*, found 'gpu'"):
        tosajit.compare(DIGITS, against="gpu")


def test_layers_by_index_and_by_name(results):
    probe = tosajit.compile(DIGITS).tap(0, "BoundedReLu:2", "Pooling2d:3", np.int64(5), 5)
    assert [info.name for info in probe.outputs][:3] == ["BoundedReLu:0", "BoundedReLu:2", "Pooling2d:3"]
    for model in (probe, pickle.loads(pickle.dumps(probe))):
        for got, node in zip(model(image=X), (0, 2, 3, 5, 5), strict=True):
            np.testing.assert_array_equal(got, results[node])


def test_a_layer_before_its_fused_activation_and_a_constant():
    x = random((3, 8), "int8")
    model = tosajit.compile(dense(), input_shapes={0: (3, 8)}, signature="serve")
    before, after, weights = model.tap("FullyConnected:0", 0, "ConstantFilter:0")(features=x)
    assert before.min() < after.min()
    np.testing.assert_array_equal(before.clip(-10, 86), after)
    np.testing.assert_array_equal(weights, random((5, 8), "int8"))


@pytest.mark.parametrize("layer", [2, -1, "Sub:1", 0.0, None])
def test_an_unknown_layer(layer):
    with pytest.raises(tosajit.Error, match="expected a node index from 0 to 1 or a layer name"):
        tosajit.compile(difference()).tap(layer)
