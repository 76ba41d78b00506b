"""Each edit gives a model that LiteRT runs, with the values that the edit means."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import specimens
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from models import Model
from reference import assert_same, litert, random
from samples import DIGITS, TESTS, counter, dense, recurrent, unsupported

import tosajit
from tosajit import Graph

pytestmark = pytest.mark.usefixtures("folder")

X = random((1, 8, 8, 1), "int8")
V = np.float32([[-4, -1, 2, 7]])


def saved(graph):
    tosajit.save(graph, "edited.tflite")
    return Path("edited.tflite").read_bytes()


def run(graph, *inputs):
    """LiteRT's outputs, which ours must match."""
    theirs = litert(saved(graph))(*inputs)
    assert_same(tosajit.compile(graph)(*inputs), theirs)
    assert [y.shape for y in graph.outputs] == [y.shape for y in theirs]
    return theirs


def chain(*operators):
    m = Model()
    y = x = m.input((1, 4), name="x")
    for operator in operators:
        y = m.add(operator, y, shape=(1, 4))
    m.signature("serve", {"in": x}, {"out": y})
    return m.build(y)


def names(graph):
    return [node.name for node in tosajit.check(graph)]


def signatures(graph):
    return Interpreter(model_content=saved(graph)).get_signature_list()


def test_queries():
    graph = Graph(dense())
    (node,) = graph.find("FULLY_CONNECTED")
    x, weights, _ = node.inputs
    assert node == graph.node(0) == graph.node("FullyConnected:0") == graph.node("BoundedReLu:0") == graph.node("y")
    assert (node.index, node.name, node.operator) == (0, "FullyConnected:0", "FULLY_CONNECTED")
    assert node.options["fused_activation_function"] == "RELU6"
    assert graph.inputs == [x] == [graph.tensor("features")] and graph.outputs == [node.output]
    assert (x.name, x.shape, x.dtype, x.quantization.scale, x.value) == ("x", (1, 8), np.int8, 0.125, None)
    assert (x.producer, x.consumers, node.output.producer) == (None, (node,), node)
    assert (weights.value == random((5, 8), "int8")).all() and not weights.value.flags.writeable
    assert [tensor.name for tensor in graph.tensors] == ["x", "weights", "bias", "y"]
    assert graph.find("Mine") == ()
    assert "%0 = FULLY_CONNECTED(%in0, int8[5, 8], int32[5]) RELU6 -> int8[1, 5]" in str(graph)
    assert len(str(Graph(chain(*["NEG"] * 300))).splitlines()) < 110


def test_replace_insert_and_remove_keep_the_other_names():
    graph = Graph(chain("NEG", "HARD_SWISH", "ABS", "NEG"))
    graph.replace(graph.find("HARD_SWISH")[0], "RELU6")
    graph.remove(0)
    graph.insert("x", "MUL", 2)
    assert run(graph, V)[0].tolist() == [[0, 0, -4, -6]]
    assert names(graph) == ["BoundedReLu:1", "Abs:2", "Neg:3", "Mul:4"]
    assert names(saved(graph)) == ["Mul:0", "BoundedReLu:1", "Abs:2", "Neg:3"]


def test_one_node_becomes_several():
    graph = Graph(chain("HARD_SWISH", "NEG"))
    (x,) = graph.node(0).inputs
    gate = graph.add("RELU6", graph.add("ADD", x, 3))
    graph.replace(graph.node(0), graph.add("MUL", x, graph.add("DIV", gate, 6)))
    assert [node.operator for node in graph.nodes] == ["ADD", "RELU6", "DIV", "MUL", "NEG"]
    assert_same(run(graph, V), litert(chain("HARD_SWISH", "NEG"))(V))


def test_ports_and_their_names_in_the_signature():
    graph = Graph(chain("NEG", "RELU", "NEG"))
    graph.outputs.append(graph.node(0))
    graph.outputs[1].name = "negated"
    graph.inputs[0].name = "given"
    assert signatures(graph) == {"serve": {"inputs": ["given"], "outputs": ["negated", "out"]}}
    assert run(graph, V)[1].tolist() == (-V).tolist()
    del graph.outputs[1]
    graph.inputs = [graph.node(0).output]
    assert names(graph) == ["ReLu:1", "Neg:2"]
    assert run(graph, V)[0].tolist() == [[0, 0, -2, -7]]


def test_remove_the_conversions_at_both_ends():
    graph = Graph(DIGITS)
    (image,) = graph.inputs
    graph.replace(image, graph.add("QUANTIZE", graph.add_input(image.shape), quantization=image.quantization))
    graph.inputs.remove(image)
    graph.insert(graph.outputs[0], "DEQUANTIZE")
    assert run(graph, random(X.shape))[0].dtype == np.float32
    graph = Graph(saved(graph))
    graph.remove(graph.nodes[0], graph.nodes[-1])
    assert_same(run(graph, X), litert(DIGITS.read_bytes())(X))


def test_the_batch_size_reaches_reshapes_and_state():
    graph = Graph(DIGITS)
    graph.node(4).inputs[1].value = [1, 64]
    graph.inputs[0].shape = (3, 8, 8, 1)
    images = random((3, 8, 8, 1), "int8")
    assert_same(run(graph, images), [np.concatenate([litert(DIGITS.read_bytes())(x[None])[0] for x in images])])
    graph = Graph(recurrent())
    graph.resize({0: (2, 3)})
    assert run(graph, random((2, 3)))[0].shape == (2, 3)


def test_weights_and_options_with_the_shapes_that_follow():
    graph = Graph(dense())
    _, weights, bias = graph.node(0).inputs
    with graph.transaction():
        for tensor in (weights, bias):
            tensor.value = tensor.value[:2]
            tensor.quantization = tensor.quantization.scales[:2], 0, 0
    x = random((1, 8), "int8")
    assert_same(run(graph, x), [litert(dense())(x)[0][:, :2]])
    graph = Graph(DIGITS).cut(nodes=[0, 1])
    graph.node(0).options.update(stride_h=2, stride_w=2)
    assert run(graph, X)[0].shape == (1, 2, 2, 8)


def test_scales_and_biases_follow():
    graph = Graph(DIGITS)
    result, bias = graph.node(0).output, graph.node(2).inputs[2]
    before = bias.value
    result.quantization = result.quantization.scale * 2, -128
    assert graph.node(1).output.quantization == result.quantization
    assert np.abs(bias.value - before / 2).max() <= 0.5
    graph.insert(result, "TANH")
    assert graph.node(1).output.quantization.scale == 1 / 128
    run(graph, X)


def test_a_sparse_constant_takes_values_outside_its_pattern():
    graph = Graph(specimens.sparse())
    (weights,) = graph.find("DENSIFY")[0].inputs
    weights.value = values = random(weights.shape) * random(weights.shape, "bool", 1)
    assert (Graph(saved(graph)).find("DENSIFY")[0].inputs[0].value == values).all()
    run(graph, *(random(x.shape) for x in graph.inputs))


REFUSED = {
    r"node 0 \(CONV_2D\): expected one of the options padding.*found 'strides'": "g.node(0).options['strides'] = 2",
    r"node 0 \(CONV_2D\): expected the option padding to be one of SAME": "g.node(0).options['padding'] = 'same'",
    r"node 5 \(FULLY_CONNECTED\) would not work on int8\[1, 64\], int8\[10, 9\]": "w.value = w.value[:, :9]",
    r"node 5 \(FULLY_CONNECTED\): expected the integers that int8 stores": "w.value = w.value / 3",
    r"node 5 \(FULLY_CONNECTED\): expected values from -128 to 127": "w.value = [[300]]",
    r"one scale for each index along axis 0": "w.value = w.value[:3]",
    r"node 6 \(SOFTMAX\): its result must have the scale 0.0039": "g.outputs[0].quantization = 0.5, 0",
    r"node 1 \(MAX_POOL_2D\) would give the empty shape": "g.inputs[0].shape = 1, 1, 8, 1",
    r"is no input: its shape follows": "g.outputs[0].shape = 2, 10",
    r"would depend on its own result": "g.node(0).inputs[0] = g.node(2)",
    r"node 0 \(CONV_2D\) needs the tensor 'image', which would be no input": "g.inputs = []",
    r"expected the graph to have an output": "g.outputs = []",
    r"such as HARD_SWISH, found 'HARDSWISH'": "g.find('HARDSWISH')",
    r"such as RELU6.*found 'relu6'": "g.replace(1, 'relu6')",
    r"such as 'image'.*found 'imag'": "g.outputs.append('imag')",
    r"for nodes by operator, use `find`": "g.remove('SOFTMAX')",
    r"the name is taken": "w.name = 'image'",
    r"found one of another": "g.outputs.append(g.copy().inputs[0])",
    r"expected shape=": "g.add('CUSTOM', 'image', code='Mine')",
    r"expected graph.constant\(integers, 'int8'": "g.insert('image', 'MUL', 0.5)",
    r"cannot have a fused activation": "g.insert(g.node(5), 'L2_NORMALIZATION', fused_activation_function='RELU')",
    r"is not whole until": "with g.transaction(): g.remove(6); tosajit.compile(g)",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_edit_says_why_and_changes_nothing(message):
    graph = Graph(DIGITS)
    graph.outputs[0].name = "scores"
    before = saved(graph)
    with pytest.raises(tosajit.Error, match=message):
        exec(REFUSED[message], {"g": graph, "w": graph.node(5).inputs[1], "tosajit": tosajit})
    graph.outputs[0].name = "other"
    graph.outputs[0].name = "scores"
    assert saved(graph) == before


def test_edits_that_only_litert_would_refuse():
    with pytest.raises(tosajit.Error, match="expected the zero point 0"):
        Graph(specimens.network("int16")).inputs[0].quantization = 0.1, 5
    with pytest.raises(tosajit.Error, match="LiteRT has no kernel for an input of type int16"):
        Graph(specimens.network("int16")).add("ARG_MAX", "t0", 1)
    with pytest.raises(tosajit.Error, match="LiteRT has no kernel for an input of type int16"):
        Graph(specimens.network("int16")).add("ONE_HOT", [1, 0], 2, np.int16(1), np.int16(0))
    with pytest.raises(tosajit.Error, match=r"node 0 \(CALL_ONCE\) gives the variables their first values"):
        Graph(counter()).remove(0)


def test_stale_handles_raise():
    graph = Graph(chain("NEG", "ABS"))
    removed = graph.node(1)
    handles = [removed, removed.output]
    graph.remove(removed)
    with pytest.raises(ZeroDivisionError), graph.transaction():
        undone = graph.add("NEG", "x")
        handles += [undone, undone.output]
        raise ZeroDivisionError
    graph.insert("x", "RELU")
    for handle in handles:
        assert "removed" in repr(handle)
        with pytest.raises(tosajit.Error, match="no longer in the graph"):
            graph.outputs.append(handle)


def test_nodes_that_we_cannot_compile_do_not_block_an_edit():
    graph = Graph(unsupported())
    graph.replace(graph.find("Mystery")[0], "ABS")
    graph.insert(graph.node(0), "CUSTOM", code="Twice", shape=(4,), custom_options=b"\xff")
    graph.remove(*graph.find("Riddle"))
    assert Graph(saved(graph)).node(1).options == {"custom_options": b"\xff"}
    assert tosajit.compile(graph, custom_ops={"Twice": lambda x: 2 * x})(V[0])[0].tolist() == [-8, -2, -4, -14]


@pytest.mark.parametrize("before", [[], ["name-layers"]])
def test_a_pass(before):
    def subtract(module):
        graph = Graph(module)
        for node in graph.find("MUL"):
            graph.replace(node, "SUB")

    model = tosajit.compile(counter(), signature="peek", passes=[*before, subtract])
    assert model(x=np.float32([1, 2]))[0].tolist() == [9, 18]


def test_a_module_gets_each_edit_unless_it_has_moved_on():
    module = tosajit.lower(DIGITS, "named")
    graph = Graph(module)
    graph.copy().remove(6)
    pickle.loads(pickle.dumps(graph)).remove(6)
    graph.remove(4)
    assert names(module) == [name for name in names(DIGITS) if name != "Reshape:4"]
    tosajit.run_passes(module, ["tfl-to-tosa"])
    with pytest.raises(tosajit.Error, match="the module has changed"):
        graph.remove(6)
    with pytest.raises(tosajit.Error, match="stage tfl or named, found stage tosa"):
        Graph(module)


@pytest.mark.parametrize("stage", ["tfl", "named"])
def test_ir_from_the_first_release(stage):
    graph = Graph(TESTS / "saved" / f"dense-{stage}.mlirbc")
    graph.insert(graph.outputs[0], "SOFTMAX")
    assert run(graph, random((1, 8), "int8"))[0].shape == (1, 5)


@pytest.mark.filterwarnings("ignore:.*not run on")
def test_every_tool_takes_a_graph(folder):
    graph = Graph(DIGITS).cut(nodes=range(2, 6))
    x = random((1, 4, 4, 8), "int8")
    want = run(graph, x)
    comparison = tosajit.compare(graph)
    assert comparison.matches and [node.name for node in comparison.nodes] == names(graph) == names(DIGITS)[2:6]
    assert all(node.values for node in comparison.nodes)
    assert {node for kernel in tosajit.profile(graph, seconds=0).kernels for node in kernel.nodes} <= {2, 3, 4, 5}
    assert "Convolution2d:2" in tosajit.lower(graph, "kernels", node=2)
    tosajit.report(graph, "page.html", seconds=0)
    assert "FullyConnected:5" in (folder / "page.html").read_text()
    assert tosajit.build(graph, "out", name="part")[0].stat().st_size
    tosajit.save(graph, "part.mlir")
    assert names("part.mlir") == names(graph)
    assert_same(pickle.loads(pickle.dumps(tosajit.compile(graph))).tap(5)(x), want)
    assert_same(tosajit.compile(graph, backends=["litert"]).tap(5)(x), want)
    for model in (graph, tosajit.lower(graph, "named")):
        interpreter = tosajit.Interpreter(model)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        assert_same([interpreter.get_tensor(interpreter.get_output_details()[0]["index"])], want)


def test_a_cut_keeps_the_state_that_it_reads():
    graph = Graph(counter()).cut(outputs=["y"])
    call = litert(saved(graph))
    assert [call(np.float32([1, 2]))[0].tolist() for _ in range(2)] == [[11, 22], [12, 24]]
    graph = Graph(counter(), signature="peek").cut(nodes=[2, 3])
    assert run(graph, np.float32([1, 2]))[0].tolist() == [10, 40]
    assert list(signatures(graph)) == ["peek"]


def test_cut_a_detector_before_its_post_processing():
    graph = Graph(specimens.detector(False))
    (last,) = graph.find("TFLite_Detection_PostProcess")
    graph.outputs = last.inputs[:2]
    assert graph.find("CUSTOM") == ()
    inputs = [random(x.shape) for x in graph.inputs]
    assert_same(run(graph, *inputs), inputs)


def test_metadata_stays_while_it_holds():
    m = Model()
    y = m.add("NEG", m.add("ABS", m.input((4,)), shape=(4,)), shape=(4,))
    kinds = ["mine", "TFLITE_METADATA", "OfflineMemoryAllocation"]
    m.file.metadata = [schema.MetadataT(name, 0) for name in kinds]
    graph = Graph(m.build(y))
    graph.inputs[0].name = "x"
    assert list(Graph(saved(graph)).metadata) == kinds
    graph.insert("x", "RELU")
    assert list(Graph(saved(graph)).metadata) == kinds[:2]
    assert list(Graph(saved(graph.cut(nodes=[0]))).metadata) == kinds[:1]


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_metadata_goes_when_ports_change_places(side):
    m = Model()
    a, b = m.input((4,)), m.input((4,))
    m.file.metadata = [schema.MetadataT(name, 0) for name in ("mine", "TFLITE_METADATA")]
    graph = Graph(m.build(m.add("NEG", m.add("ABS", a, shape=(4,)), shape=(4,)), m.add("NEG", b, shape=(4,))))
    graph.outputs.append(graph.node(0).output)
    assert list(Graph(saved(graph)).metadata) == ["mine", "TFLITE_METADATA"]
    setattr(graph, side, getattr(graph, side)[::-1])
    assert list(Graph(saved(graph)).metadata) == ["mine"]


def test_the_cut_command(command):
    command("cut model.tflite --nodes 0,1 -o head.tflite")
    assert "%5 = FULLY_CONNECTED" in command("cut model.tflite --nodes 2-5 -o middle.tflite").out
    command("cut model.tflite --inputs FullyConnected:5 --outputs probabilities -o tail.tflite")
    values = [X]
    for name in ("head", "middle", "tail"):
        values = litert(Path(f"{name}.tflite").read_bytes())(*values)
    assert_same(values, litert(DIGITS.read_bytes())(X))
    assert "from 0 to 6, or a layer's name, found 7" in command("cut model.tflite --nodes 2-999999999 -o x", 1).err
    assert "which this command reads" in command("cut model.tflite --nodes 1 -o model.tflite", 1).err
    command("cut model.tflite --nodes 5-2 -o x.tflite", 2)
    command("cut model.tflite -o x.tflite", 2)


def test_compare_saves_the_first_differing_node(command):
    def fault(module):
        Graph(module).node(2).options["fused_activation_function"] = "RELU_N1_TO_1"

    assert tosajit.compare(DIGITS, [X], passes=[fault]).save_first("bug.tflite") == (
        Path("bug.tflite"),
        Path("bug.npz"),
    )
    (x,) = np.load("bug.npz").values()
    assert_same([x, *litert(Path("bug.tflite").read_bytes())(x)], tosajit.compile(DIGITS).tap(1, 2)(X))
    command("compare bug.tflite -i bug.npz --save-first again.tflite")
    assert not Path("again.tflite").exists()
    with pytest.raises(tosajit.Error, match="found none that differs"):
        tosajit.compare(DIGITS).save_first("again.tflite")
    assert "wrote x.tflite and x.npz" in command("compare model.tflite --against xnnpack --save-first x.tflite", 1).err
    command("compare x.tflite -i x.npz --against xnnpack", 1)
