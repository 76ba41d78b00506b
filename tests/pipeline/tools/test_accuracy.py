"""`compare` against a float model."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from models import Model
from PIL import Image
from samples import dense, difference
from twins import DATA, WEIGHTS, float_twin, int8_twin, results

import tosajit


def decibels(signal, noise):
    return pytest.approx(10 * np.log10(np.square(signal).sum() / np.square(noise).sum()), abs=0.1)


def rounded(values, scale):
    return np.round(values / scale).clip(-128, 127) * scale


def test_the_figures_are_those_of_their_formulas(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    accuracy = tosajit.compare(int8_twin(spoiled=1, factor=0.5), [DATA], against=float_twin())
    assert [(node.index, node.match) for node in accuracy.nodes] == [(i, f"FullyConnected:{i + 3}") for i in range(3)]
    exact = results()
    scales = [np.abs(values).max() / 127 * factor for values, factor in zip(exact, (1, 1, 0.5, 1), strict=True)]
    so_far = rounded(DATA, scales[0])
    assert accuracy.samples == 40 and accuracy.inputs[0].snr_db == decibels(DATA, so_far - DATA)
    for i, (node, weights) in enumerate(zip(accuracy.nodes, WEIGHTS, strict=True)):
        coarse, floor = rounded(weights, np.abs(weights).max() / 127), 0 if i < 2 else -np.inf
        so_far = rounded(np.maximum(so_far @ coarse.T, floor), scales[i + 1])
        x, y = rounded(exact[i], scales[i]), exact[i + 1]
        own = rounded(np.maximum(x @ coarse.T, floor), scales[i + 1]) - np.maximum(x @ weights.T, floor)
        assert (node.snr_db, node.own_snr_db) == (decibels(y, so_far - y), decibels(y, own))
        assert node.clipped == np.mean(y > 128 * scales[i + 1])
    assert accuracy.nodes[1].clipped > 0
    assert accuracy.agreement == np.mean(so_far.argmax(1) == exact[-1].argmax(1)) < 1


@pytest.mark.parametrize("factor", [1 / 8, 16, 1000])
@pytest.mark.parametrize("layer", [0, 1])
def test_the_layer_with_a_spoiled_scale_is_the_worst_and_its_reader_is_not_blamed(layer, factor):
    accuracy = tosajit.compare(int8_twin(spoiled=layer, factor=factor), DATA, against=float_twin())
    worst, runner_up = accuracy.worst[:2]
    assert worst.index == layer and worst.own_snr_db < 22 and runner_up.own_snr_db > 35
    assert accuracy.nodes[layer + 1].snr_db < 22
    assert f"by their own error:\n  FullyConnected:{layer}: " in repr(accuracy)


def test_a_pass_may_spoil_it_and_the_shapes_may_change():
    def spoil(module):
        tosajit.Graph(module).node(1).output.quantization = 0.5, 0

    accuracy = tosajit.compare(int8_twin(), DATA, against=float_twin(), passes=[spoil], input_shapes={"x": (8, 12)})
    assert (accuracy.samples, accuracy.worst[0].index) == (5, 1)


def test_an_input_out_of_range_is_named():
    accuracy = tosajit.compare(int8_twin(spoiled=-1, factor=0.5), DATA, against=float_twin())
    assert accuracy.inputs[0].clipped == pytest.approx(0.5, abs=0.05)
    assert "The input 'x' loses more than any layer" in repr(accuracy)


def test_conversions_at_the_ends_are_looked_through():
    accuracy = tosajit.compare(int8_twin(float_ports=True), DATA, against=float_twin())
    assert [node.match for node in accuracy.nodes] == ["x", *(f"FullyConnected:{i}" for i in (3, 4, 5, 5))]
    plain = tosajit.compare(int8_twin(), DATA, against=float_twin())
    assert [node.own_snr_db for node in accuracy.nodes] == [n.own_snr_db for n in (*plain.inputs, *plain.nodes)] + [200]


def test_a_name_may_have_another_number_and_belong_to_a_weight():
    """The float model's t2 holds weights, and its t4 those of another layer."""
    accuracy = tosajit.compare(int8_twin(("t2", "t4", "y_int8")), DATA, against=float_twin(("t10", "t11", "y")))
    assert [node.match for node in accuracy.nodes] == [f"FullyConnected:{i}" for i in (3, 4, 5)]


def test_a_layer_without_a_match_does_not_cost_the_next_one_its_own():
    accuracy = tosajit.compare(int8_twin(("a", "second1", "y")), DATA, against=float_twin(("b", "second2", "y")))
    assert [node.match for node in accuracy.nodes] == [None, "FullyConnected:4", "FullyConnected:5"]


def test_a_sibling_does_not_take_a_match():
    def model(*factors):
        m = Model()
        x = m.input((4,), name="x")
        parts = [m.add("MUL", x, np.float32([k]), outputs=[m.tensor((4,), name=f"mul_{k}")])[0] for k in factors]
        return m.build(m.add("ADD", parts[0], parts[-1], shape=(4,)))

    accuracy = tosajit.compare(model(2, 3), against=model(3))
    assert [(node.match, node.snr_db) for node in accuracy.nodes[:2]] == [(None, None), ("Mul:0", 200)]


def test_the_command_lists_what_has_no_match(command):
    Path("q.tflite").write_bytes(int8_twin(("first", "other", "logits"), spoiled=1, factor=16))
    Path("f.tflite").write_bytes(float_twin())
    np.save("x.npy", DATA)
    lines = command("compare q.tflite --against f.tflite -i x.npy").out.splitlines()
    assert "Without a match in the float model: FullyConnected:1" in lines
    assert "Only in the float model: FullyConnected:4" in lines
    assert lines[-1].startswith("The top class of 'logits' agrees in ")
    data = json.loads(command("compare q.tflite --against f.tflite -i x.npy --json").out)
    assert [node["snr_db"] is None for node in data["nodes"]] == [False, True, False]
    assert (data["against"], data["unmatched"], data["worst"]) == ("f.tflite", [1], [2, 0])
    assert "give real inputs" in command("compare q.tflite --against f.tflite").out
    assert "for a comparison with LiteRT" in command("compare q.tflite --against f.tflite --save-first b.tflite", 2).err


def test_pictures_reach_the_float_model_unrounded(folder):
    def model(*kind):
        m = Model()
        return m.build(m.add("RELU", m.input((1, 2, 2, 1), *kind), shape=(1, 2, 2, 1)))

    Path("pictures").mkdir()
    Image.fromarray(np.uint8([[0, 10], [20, 250]])).save("pictures/p.png")
    quantized = model("int8", (0.25, -128))
    assert tosajit.compare(quantized, "pictures", against=model()).outputs[0].snr_db == 200
    assert tosajit.compare(quantized, "pictures", against=model(), std=2).inputs[0].clipped == 0.25


def test_values_that_are_not_finite_leave_the_figures_numbers():
    def model(operator):
        m = Model()
        return m.build(m.add(operator, m.input((3,)), shape=(3,)))

    x = np.float32([-1, 0, 2])
    assert tosajit.compare(model("LOG"), [x], against=model("LOG")).nodes[0].snr_db == 200
    assert tosajit.compare(model("LOG"), [x], against=model("ABS")).nodes[0].snr_db == -200


@pytest.mark.parametrize(
    ("against", "message"),
    [
        (difference(), "expected a model whose number of inputs is 1, as the quantized one has, found 2"),
        (float_twin(), r"expected an input of the shape \[1, 8\], like 'x', found 'x' of \[1, 12\]"),
        (dense(columns=3), "expected the model that this one was quantized from, found no tensor in common"),
        ("float.tflite", "cannot read 'float.tflite'"),
    ],
    ids=["count", "shape", "unrelated", "missing"],
)
def test_a_wrong_float_model(against, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compare(dense(), against=against)
