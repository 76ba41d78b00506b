"""The IR text that each front-end pass leaves."""

import re

import pytest
from models import Model
from reference import random
from samples import counter, dense

import tosajit
from tosajit.dialects.modules import to_text
from tosajit.formats.printing import abridged


def assert_lines(text, expected):
    """Each expected line is part of a line of the text, in this order. `...` stands for anything."""
    lines = iter(text.split("\n"))
    for wanted in expected.strip().split("\n"):
        pattern = ".*".join(map(re.escape, wanted.strip().split("...")))
        assert any(re.search(pattern, line) for line in lines), f"{wanted.strip()}\nis missing from\n{text}"


def test_import():
    assert_lines(
        to_text(tosajit.load(dense())),
        """
        module attributes {tosajit.format = 1 : i64, tosajit.stage = "tfl"}
        func.func @main(%arg0: tensor<1x8x!quant.uniform<i8:f32, 1.250000e-01:3>> {tosajit.name = "x"}
        %0 = "tfl.const"() ... -> tensor<5x8x!quant.uniform<i8:f32:0, {
        %1 = "tfl.const"() ... -> tensor<5x!quant.uniform<i32:f32:0, {
        %2 = "tfl.fully_connected"(%arg0, %0, %1) {...fused_activation_function = "RELU6", ...node = 0 : i64
        return %2
        """,
    )


def test_name_layers():
    text = to_text(tosajit.run_passes(tosajit.load(dense()), ["name-layers"]))
    assert "fused_activation_function" not in text
    assert_lines(
        text,
        """
        tosajit.stage = "named"
        "tfl.const"() ... loc("ConstantFilter:0")
        "tfl.const"() ... loc("ConstantBias:0")
        %2 = "tfl.fully_connected"(%arg0, %0, %1) ... loc("FullyConnected:0")
        %3 = "tfl.activation"(%2) {function = "RELU6", node = 0 : i64} ... loc("BoundedReLu:0")
        return %3
        """,
    )


def test_names_of_shared_constants_repeats_and_subgraphs():
    m = Model()
    shared = m.constant([1.0, 2.0])
    x = m.add("ADD", m.add("NEG", m.input((2,))), shared)
    text = to_text(tosajit.lower(m.build(m.add("SLICE", m.add("MUL", x, shared), [0], [1])), "named"))
    names = ["Neg:0", "Constant:1", "Add:1", "Mul:2", "Constant:3", "Constant:3.1", "Slice:3"]
    assert re.findall(r'loc\("(.*?)"\)', text) == names
    assert 'loc("g1/Mul:3")' in to_text(tosajit.lower(counter(), "named"))


def test_names_of_the_further_layers_that_lowering_makes():
    m = Model()
    x = m.add("FULLY_CONNECTED", m.input((2, 3, 4)), random((5, 4)), None, keep_num_dims=True)
    content = m.build(m.add("FLOOR_DIV", *m.add("UNPACK", x, outputs=[m.tensor(), m.tensor()], num=2, axis=0)))
    names = [
        "FullyConnected:0",
        "Reshape:0",
        "SplitterUnpack:1",
        "ReshapeUnpack:1",
        "ReshapeUnpack:1.1",
        "Div:2",
        "Floor:2",
    ]
    assert list(dict.fromkeys(re.findall(r'loc\("(?!Constant)(.*?)"\)', to_text(tosajit.lower(content))))) == names


def test_tfl_to_tosa():
    text = to_text(tosajit.run_passes(tosajit.load(dense()), ["name-layers", "tfl-to-tosa"]))
    assert "tfl." not in text and "!quant" not in text
    assert_lines(
        text,
        """
        tosajit.stage = "tosa"
        @main(%arg0: tensor<1x8xi8> {tosajit.dtype = "int8", tosajit.name = "x", ...zero_points = array<i64: 3>}
        tosa.conv2d ... -> tensor<...x5xi32> loc("FullyConnected:0")
        tosa.rescale ...per_channel = true... loc("FullyConnected:0")
        tosa.clamp ... {max_val = 86 : i8, min_val = -10 : i8} ... loc("BoundedReLu:0")
        """,
    )


def test_state_becomes_an_argument_and_a_result():
    assert_lines(
        to_text(tosajit.lower(counter())),
        """
        @main(...tosajit.initial = dense<[1.000000e+01, 2.000000e+01]>...state = ":total"}... -> ...state = ":total"}
        @g1(...tosajit.state = ":total"}...key = "peek"
        """,
    )


def test_printing_elides_constants_and_scales():
    assert_lines(abridged(tosajit.load(dense(columns=40))), "dense_resource<__elided__> ...:0, {...,...,... 38 more}>>")


def test_ir_of_a_later_format_is_refused():
    text = to_text(tosajit.lower(dense())).replace("tosajit.format = 1", "tosajit.format = 2")
    with pytest.raises(tosajit.Error, match="expected IR of format version 1 or older, found 2: upgrade tosajit"):
        tosajit.compile(text.encode())
