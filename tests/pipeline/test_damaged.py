"""Files that contradict themselves are refused with a message that names the cause."""

import re
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
from models import Model
from samples import ROOT, dense
from specimens import function

import tosajit
from tosajit.dialects import kernel
from tosajit.passes.tfl_to_tosa.registry import LOWERINGS, Lowering


def chain():
    m = Model()
    m.returns(m.add("ADD", m.add("NEG", m.input((2,))), [1.0, 2.0]))
    return m


@pytest.mark.parametrize(
    ("table", "field", "value", "message"),
    [
        ("operators.0", "inputs", [9], "node 0: expected the index of one of the 4 tensors, found 9"),
        ("operators.1", "outputs", [-1], "node 1: expected the index of one of the 4 tensors, found -1"),
        ("operators.0", "opcodeIndex", 2, "one of the 2 opcodes, found 2"),
        ("tensors.2", "buffer", 7, "tensor 2: expected the index of one of the 2 buffers, found 7"),
        ("tensors.2", "shape", [3], r"a buffer with the 3 values of float32\[3\], found 2"),
        ("tensors.0", "shape", [-2], "sizes of 0 or more"),
        ("operators.1", "outputs", [1], r"tensor 1 \('t1'\) is written twice: by node 0 \(NEG\) and by node 1"),
        ("operators.0", "outputs", [0], "writes tensor 0 .*, which is an input"),
        ("operators.1", "outputs", [2], "writes tensor 2 .*, which is a constant"),
        ("operators.0", "inputs", [3], r"a cycle: node 0 \(NEG\) reads tensor 3 .* before node 1 \(ADD\) writes it"),
        ("operators.0", "inputs", [1], "a cycle: node 0"),
        ("operators.0", "outputs", [], r"node 1 \(ADD\) reads tensor 1 .*, which no node writes"),
        ("operators.1", "outputs", [], "an output is tensor 3 .*, which no node writes"),
    ],
)
@pytest.mark.parametrize("action", [tosajit.compile, tosajit.check])
def test_a_bad_field(table, field, value, message, action):
    m, (kind, index) = chain(), table.split(".")
    setattr(getattr(m.graph, kind)[int(index)], field, value)
    with pytest.raises(tosajit.Error, match=message):
        action(m.build())


def test_nodes_out_of_order_are_told_from_a_cycle():
    m = chain()
    m.graph.operators.reverse()
    with pytest.raises(tosajit.Error, match="the nodes are out of order"):
        tosajit.compile(m.build())


def test_a_signature_of_a_missing_subgraph():
    m = chain()
    m.signature("key", {}, {})
    m.file.signatureDefs[0].subgraphIndex = 1
    with pytest.raises(tosajit.Error, match="signature 0: expected the index of one of the 1 subgraphs, found 1"):
        tosajit.compile(m.build())


def test_subgraphs_that_call_each_other():
    def call(g, x, subgraph):
        return g.add("STABLEHLO_COMPOSITE", x, name="f", decomposition_subgraph_index=subgraph)

    m = Model()
    x = m.input((2,))
    for callee in (2, 1):
        function(m, [x], lambda g, x, callee=callee: [call(g, x, callee)])
    with pytest.raises(tosajit.Error, match="subgraph 1 calls itself, by way of the subgraphs 0 -> 1 -> 2 -> 1"):
        tosajit.compile(m.build(call(m, x, 1)))


def test_a_file_that_is_cut_short():
    for length in range(8, len(dense()) - 16, 29):
        with pytest.raises(tosajit.Error):
            tosajit.load(dense()[:length])
    with pytest.raises(tosajit.Error, match="truncated or damaged"):
        tosajit.load(struct.pack("<I", 1 << 30) + dense()[4:])


def test_an_unforeseen_exception_in_a_lowering_refuses_its_node(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "NEG", Lowering(lambda node, x: x.shape[9], (), 0))
    first, second = tosajit.check(chain().build())
    assert (first.supported, second.supported) == (False, True)
    assert first.reason.startswith("an internal error, IndexError")


def test_check_reports_what_only_the_back_end_refuses():
    m = Model()
    x = m.input((1, 1, 1, 1), "int8", (1, 0))
    content = m.build(m.add("MAX_POOL_2D", x, filter_height=10**6, filter_width=1, stride_h=1, stride_w=1))
    for action in (tosajit.compile, tosajit.check):
        with pytest.raises(tosajit.Error, match=r"limits\.window"):
            action(content)


def module(arguments, *lines, result):
    """A function whose last line defines `%r`."""
    parameters = ", ".join(f"%{name}: tensor<{type}>" for name, type in zip("abcd", arguments, strict=False))
    lines = "\n".join(lines)
    return f"func.func @main({parameters}) -> tensor<{result}> {{\n{lines}\nreturn %r : tensor<{result}>\n}}".encode()


def constant(name, value, type):
    return f'%{name} = "tosa.const"() {{values = dense<{value}> : tensor<{type}>}} : () -> tensor<{type}>'


def custom(name, arguments, result, attributes="{}"):
    values, types = ", ".join(f"%{x}" for x in "abcd"[: len(arguments)]), ", ".join(f"tensor<{x}>" for x in arguments)
    stated = f'{{domain_name = "tosajit", operator_name = "{name}", implementation_attrs = "{attributes}"}}'
    return module(arguments, f"%r = tosa.custom {values} {stated} : ({types}) -> tensor<{result}>", result=result)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("add", ["2xi64", "2xi64"], "900xi64"), r"a result of shape \[2\], found \[900\]"),
        (("add", ["2xi64", "3xi64"], "3xi64"), "cannot broadcast"),
        (("add", ["2xi64", "2xi8"], "2xi64"), "on types such as i64 i64 i64, found i64 i8 i64"),
        (("add", ["2xi64"], "2xi64"), "on types such as"),
        (("gather", ["1x4x2xi64", "1x3xi32"], "1x3x64xi64"), r"a result of shape \[1, 3, 2\]"),
        (("gather", ["1x4x2xi64", "5x3xi32"], "5x3x2xi64"), r"values \[N, K, C\]"),
        (("scatter", ["1x4x8xi64", "1x3xi32", "1x1x8xi64"], "1x4x8xi64"), r"updates of shape \[1, 3, 8\]"),
        (("concat", ["2xi64", "9xi64"], "4xi64", "{axis = 0}"), r"a result of shape \[11\]"),
        (("transpose", ["2x9xi64"], "9x9xi64", "{perms = array<i64: 1, 1>}"), "a permutation"),
        (("reduce_sum", ["8x2xi64"], "1x1xi64", "{axis = 0}"), r"a result of shape \[1, 2\]"),
        (("reduce_sum", ["8xi64"], "1xi64", "{axis = 3}"), "an axis of"),
        (("reverse", ["8xi64"], "8xi64"), "the attribute axis"),
        (("identity", ["8xi64"], "8xi64", "{shapes = array<i64: 4>}"), "operands under shapes"),
        (("identity", ["8xi64"], "8xi64", "]"), "a dictionary"),
        (("matmul", ["8xi64"], "8xi64"), "not supported"),
    ],
)
def test_a_custom_op_that_lies(case, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(custom(*case))


def pool(result, kernel="2, 2", stride="2, 2"):
    window = f"kernel = array<i64: {kernel}>, stride = array<i64: {stride}>, pad = array<i64: 0, 0, 0, 0>"
    line = f"%r = tosa.max_pool2d %a {{{window}}} : (tensor<1x4x4x2xf32>) -> tensor<{result}>"
    return module(["1x4x4x2xf32"], line, result=result)


def convolution(result, weights="3x1x1x2xf32"):
    window = "acc_type = f32, dilation = array<i64: 1, 1>, stride = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>"
    types = ", ".join(f"tensor<{type}>" for type in ("1x4x4x2xf32", weights, *["1xf32"] * 3))
    line = f"%r = tosa.conv2d %a, %b, %z, %z, %z {{{window}}} : ({types}) -> tensor<{result}>"
    return module(["1x4x4x2xf32", weights], constant("z", 0.0, "1xf32"), line, result=result)


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pool("9x2x2x2xf32"), r"a result of shape \[1, 2, 2, 2\]"),
        (pool("1x2x2x64xf32"), r"a result of shape \[1, 2, 2, 2\]"),
        (convolution("7x4x4x3xf32"), r"a result of shape \[1, 4, 4, 3\]"),
        (convolution("1x4x4x64xf32"), r"a result of shape \[1, 4, 4, 3\]"),
        (convolution("1x4x4x3xf32", "3x1x1x9xf32"), "expected 9 input channels, found 2"),
    ],
    ids=["pool-batch", "pool-channels", "conv-batch", "conv-outputs", "conv-inputs"],
)
def test_a_shape_that_mlir_does_not_verify(content, message, opt_level):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(content, opt_level=opt_level)


SHIFTED = [
    constant("n", 40, "1x1xi32"),
    "%i = tosa.arithmetic_right_shift %a, %n {round = false} : (tensor<1x1xi32>, tensor<1x1xi32>) -> tensor<1x1xi32>",
]
RESCALED = [
    *map(constant, "msyz", (1, 48, 0, 0), ("1xi16", "1xi8", "1xi48", "1xi32")),
    "%i = tosa.rescale %a, %m, %s, %y, %z {scale32 = false, rounding_mode = SINGLE_ROUND, per_channel = false,",
    "input_unsigned = false, output_unsigned = false}",
    ": (tensor<1x1xi48>, tensor<1xi16>, tensor<1xi8>, tensor<1xi48>, tensor<1xi32>) -> tensor<1x1xi32>",
]


@pytest.mark.parametrize(
    ("element", "lines", "value"),
    [("i32", SHIFTED, np.int32(1 << 12)), ("i48", RESCALED, np.int64(1 << 52))],
    ids=["a shift by more than the width", "an i48 that does not fit"],
)
def test_an_index_that_tosa_leaves_undefined_is_still_checked(element, lines, value):
    content = module(
        [f"1x1x{element}", "1x4x1xi8"],
        *lines,
        constant("one", 1, "1x1xi32"),
        "%j = tosa.add %i, %one : (tensor<1x1xi32>, tensor<1x1xi32>) -> tensor<1x1xi32>",
        "%r = tosa.gather %b, %j : (tensor<1x4x1xi8>, tensor<1x1xi32>) -> tensor<1x1x1xi8>",
        result="1x1x1xi8",
    )
    model = tosajit.compile(content)
    with pytest.raises(tosajit.Error, match="index"):
        model(np.full((1, 1), value), np.zeros((1, 4, 1), np.int8))


def test_a_signature_of_a_missing_input():
    stated = b'attributes {tosajit.signatures = [{key = "k", inputs = [["x", 1]], outputs = []}]} {\n'
    with pytest.raises(tosajit.Error, match="one of the 1 inputs, found position 1"):
        tosajit.compile(pool("1x2x2x2xf32").replace(b"{\n", stated, 1))


def test_every_compilation_verifies_its_kernels(monkeypatch):
    monkeypatch.setattr(kernel.View, "extent", (0, 1 << 20))
    with pytest.raises(tosajit.Error, match="does not fit in f32"):
        tosajit.compile(pool("1x2x2x2xf32"), cache=False)


def test_a_name_that_is_not_utf8():
    with pytest.raises(tosajit.Error, match="not UTF-8"):
        tosajit.compile(pool("1x2x2x2xf32").replace(b"@main", rb'@"\FF"'))


@pytest.mark.parametrize("value", ["array<ui8: 1>", "{inner = array<ui8: 1>}", f"{2**100} : i128"])
def test_an_attribute_that_the_bindings_cannot_read(value):
    with pytest.raises(tosajit.Error, match=r"cannot (be )?read"):
        tosajit.compile(pool("1x2x2x2xf32").replace(b"{kernel", f"{{odd = {value}, kernel".encode()))


BOTTOMLESS = b"func.func @main() attributes {a = " + b"[" * 1_000_000


def test_ir_that_would_end_the_process():
    with pytest.raises(tosajit.Error, match="IR that MLIR cannot read"):
        tosajit.compile(BOTTOMLESS)


def test_ir_is_tried_first_while_other_threads_run():
    done = threading.Event()
    other = threading.Thread(target=done.wait)
    other.start()
    try:
        assert tosajit.load(pool("1x2x2x2xf32")) is not None
        with pytest.raises(tosajit.Error, match="IR that MLIR cannot read"):
            tosajit.load(BOTTOMLESS)
    finally:
        done.set()
        other.join()


def test_a_short_fuzzing_run(tmp_path):
    script = ROOT / "scripts" / "fuzz.py"
    command = [sys.executable, script, "--count", "250", "--seed", "1", "--save", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {verdict: int(count) for count, verdict in re.findall(r"(?m)^ *(\d+)  (.*)", done.stdout)}
    assert sum(counts.values()) == 250
    assert min(counts["ran"], counts["refused"]) > 40
