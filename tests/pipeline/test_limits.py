"""A small file cannot ask for unbounded time or memory, and long use leaves nothing behind."""

import cProfile
import gc
import pstats
import signal
import struct
import threading
from contextlib import nullcontext
from dataclasses import fields

import footprint
import numpy as np
import pytest
import tflite
from ai_edge_litert import schema_py_generated as schema
from models import Model
from reference import assert_matches, assert_same, litert, random
from samples import ROOT, TESTS, dense, run_python
from specimens import function

import tosajit
from tosajit import cli

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}


def node(operator, shape, *operands, element="float32", **options):
    m = Model()
    x = m.input(shape, element, (0.1, 0) if element == "int8" else None)
    return m.build(m.add(operator, x, *operands, **options))


def calls(depth, each):
    """Each subgraph calls the next `each` times."""

    def body(g, x, level):
        for _ in range(each if level < depth else 0):
            x = g.add("STABLEHLO_COMPOSITE", x, name="f", decomposition_subgraph_index=level + 1)
        return [x]

    m = Model()
    (y,) = body(m, x := m.input((2,)), 0)
    for level in range(1, depth + 1):
        function(m, [x], lambda g, x, level=level: body(g, x, level))
    return m.build(y)


def doubling():
    m = Model()
    x = m.constant(random(4))
    for _ in range(27):
        x = m.add("CONCATENATION", x, x, axis=0)
    return m.build(x)


def long_range():
    m = Model()
    return m.build(m.add("RANGE", m.constant(0), 200_000_000, 1))


def long_transform():
    m = Model()
    return m.build(m.add("REAL", m.add("RFFT2D", m.input((1, 4)), [1, 1 << 26], dtype="complex64"), dtype="float32"))


def large_variable():
    m = Model()
    return m.build(m.add("NEG", m.tensor((16000, 16000), variable=True)))


def empty_sparse():
    m = Model()
    stored, level = m.tensor((200_000_000,), data=bytes(4)), schema.DimensionMetadataT()
    sparsity = m.graph.tensors[stored.index].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.dimMetadata = [0], [level]
    return m.build(m.add("DENSIFY", stored))


def filled_weights():
    m = Model()
    return m.build(m.add("FULLY_CONNECTED", m.input((1, 16000)), m.add("FILL", [16000] * 2, m.constant(1.0)), None))


def many_groups():
    m = Model()
    return m.build(m.add("CONV_2D", m.input((1, 1, 1, 180_000)), m.input((90_000, 1, 1, 2)), None, **WINDOW))


def many_alive():
    m = Model()
    x = m.input((1,))
    return m.build(*(m.add("BROADCAST_TO", x, [1 << 28]) for _ in range(3)))


def large_scratch():
    m = Model()
    x, weights = m.input((1, 1, 1, 4), "int8", (1, 0)), m.constant(np.ones((1, 2, 2, 4), np.int8), q=(1, 0))
    return m.build(m.add("CONV_2D", x, weights, None, dilation_h_factor=60000, dilation_w_factor=60000, **WINDOW))


def shared_table():
    """Every entry in the list of tensors refers to the one with many scales."""
    m = Model()
    m.tensor((5000,), "int8", (np.ones(5000), 0))
    for _ in range(3000):
        m.tensor(name="")
    content = bytearray(m.build())
    table = tflite.Model.GetRootAs(content, 0).Subgraphs(0)._tab
    first = table.Vector(table.Offset(4))
    for entry in range(first + 4, first + 4 * 3001, 4):
        struct.pack_into("<I", content, entry, table.Indirect(first) - entry)
    return bytes(content)


def nested_regions():
    text = "tosa.yield %x20 : tensor<i1>"
    for level in reversed(range(20)):
        x, inner = f"%x{level}", f"^bb0(%x{level + 1}: tensor<i1>):"
        regions = f"({{{inner} {text}}}, {{{inner} tosa.yield %x{level + 1} : tensor<i1>}})"
        text = f'%r{level} = "tosa.cond_if"({x}, {x}) {regions} : (tensor<i1>, tensor<i1>) -> tensor<i1>\n'
        text += f"{'tosa.yield' if level else 'return'} %r{level} : tensor<i1>"
    return f"func.func @main(%x0: tensor<i1>) -> tensor<i1> {{{text}}}".encode()


def splat_state():
    state = 'tensor<1000000000xi8> {tosajit.state = "s"}'
    return f"func.func @main(%s: {state}) -> ({state}) {{ return %s : tensor<1000000000xi8> }}".encode()


IMAGE = (1, 2, 2, 1)
GREEDY = {
    "stated-rank": ("rank", lambda: node("NEG", (1,) * 9)),
    "stated-shape": ("tensor_bytes", lambda: node("NEG", (2**31 - 1,) * 4)),
    "padding": ("tensor_bytes", lambda: node("PAD", (2, 2), [[0, 2**30], [2**30, 0]])),
    "tiling": ("tensor_bytes", lambda: node("TILE", (2, 2), [2**20, 2**20])),
    "empty-tiling": ("tensor_bytes", lambda: node("TILE", (0, 2, 2, 2), [1] + [2**30] * 3)),
    "resize": ("generated_bytes", lambda: node("RESIZE_BILINEAR", IMAGE, [1, 10**8], align_corners=False)),
    "one-hot": ("generated_bytes", lambda: node("ONE_HOT", (1,), 10**8, 1, 0, element="int32", axis=-1)),
    "fourier": ("generated_bytes", long_transform),
    "pool": ("window", lambda: node("AVERAGE_POOL_2D", IMAGE, filter_height=1, filter_width=10**9, **WINDOW)),
    "dilation": ("window", lambda: node("CONV_2D", IMAGE, random(IMAGE), None, dilation_w_factor=10**9, **WINDOW)),
    "product": ("unrolled_steps", lambda: node("REDUCE_PROD", (90_000,), [0], element="int8", keep_dims=False)),
    "deep-calls": ("nesting", lambda: calls(20, 1)),
    "branching-calls": ("generated_ops", lambda: calls(15, 4)),
    "groups": ("generated_ops", many_groups),
    "doubling": ("generated_bytes", doubling),
    "range": ("generated_bytes", long_range),
    "variable": ("generated_bytes", large_variable),
    "sparse": ("generated_bytes", empty_sparse),
    "filled-weights": ("generated_bytes", filled_weights),
    "shared-table": ("generated_bytes", shared_table),
    "outputs": ("arena_bytes", many_alive),
    "scratch": ("arena_bytes", large_scratch),
    "regions": ("nesting", nested_regions),
    "state": ("generated_bytes", splat_state),
}


@pytest.mark.parametrize(("limit", "build"), GREEDY.values(), ids=GREEDY)
def test_a_greedy_file_is_refused_by_name(limit, build, monkeypatch):
    monkeypatch.setattr(tosajit.limits, "generated_ops", 3000)  # which keeps this quick
    monkeypatch.setattr(tosajit.limits, "arena_bytes", 1 << 31)
    with pytest.raises(tosajit.Error, match=rf"above the limit of [\d,]+ \(tosajit\.limits\.{limit}\)"):
        tosajit.compile(build())


@pytest.mark.parametrize("element", ["float32", "int8"])
def test_a_wide_row_makes_no_more_code(element):
    def lines(width):
        m = Model()
        q = (0.1, 0) if element == "int8" else None
        weights = m.constant(random((1, 1, 3, 2), element), q=q)
        content = m.build(m.add("DEPTHWISE_CONV_2D", m.input((1, 1, width, 2), element, q), weights, None, **WINDOW))
        return str(tosajit.lower(content, "vector")).count("\n")

    assert lines(48_000_000) < 2 * lines(480)


@pytest.mark.parametrize(("dtype", "uses"), [("float32", 70), ("int8", 18)])
def test_weights_that_many_nodes_share_count_once(dtype, uses, monkeypatch):
    monkeypatch.setattr(tosajit.limits, "generated_bytes", 0)
    m = Model()
    x, weights = m.input((1, 256)), m.constant(random((256, 256), dtype), q=(0.01, 0))
    for _ in range(uses):
        x = m.add("FULLY_CONNECTED", x, weights, None, asymmetric_quantize_inputs=True)
    assert str(tosajit.lower(m.build(x), "kernels")).count("kernel.matmul") == uses


def test_products_that_are_never_stored_do_not_count_as_a_tensor(monkeypatch):
    m, x = Model(), random((8, 512))
    content = m.build(m.add("FULLY_CONNECTED", m.input(x.shape), random((2, 512)), None, shape=(8, 2)))
    monkeypatch.setattr(tosajit.limits, "tensor_bytes", x.nbytes)
    assert_same(tosajit.compile(content, cache=False)(x), litert(content)(x))


@pytest.mark.parametrize("short", [0, 1])
def test_a_layer_is_charged_for_its_result_and_not_for_its_sums(short, monkeypatch):
    m = Model()
    x, weights = m.input((1, 9, 9, 1), "int8", (1, 0)), m.constant(random((33, 1, 1, 1), "int8"), q=(0.01, 0))
    content = m.build(m.add("CONV_2D", x, weights, m.constant(np.zeros(33, np.int32), q=(0.01, 0)), **WINDOW))
    monkeypatch.setattr(tosajit.limits, "tensor_bytes", 9 * 9 * 33 - short)
    with pytest.raises(tosajit.Error, match="tensor_bytes") if short else nullcontext():
        assert_matches(content)


def test_the_work_of_a_compilation_is_linear_in_its_outputs():
    def calls(count):
        m = Model()
        x = m.input((4,))
        content = m.build(*(m.add("MUL", x, np.float32([1, 2, 3, i])) for i in range(count)))
        with cProfile.Profile() as profile:
            tosajit.compile(content, cache=False)
        return pstats.Stats(profile).total_calls

    calls(1)
    assert calls(800) < 4.2 * calls(200)


def attention(tokens):
    m = Model()
    x = m.input((1, 16, tokens, 64))
    scores = m.add("SOFTMAX", m.add("BATCH_MATMUL", x, x, adj_y=True), beta=1.0)
    return m.build(m.add("BATCH_MATMUL", scores, x, adj_y=False))


def table(rows):
    m = Model()
    return m.build(m.add("GATHER", m.input((rows, 1152)), m.input((8,), "int32"), axis=0))


LARGE = {
    "attention": lambda: attention(8192),
    "table": lambda: table(262_144),
    "pool": lambda: node(
        "AVERAGE_POOL_2D", (1, 2160, 3840, 8), element="int8", filter_height=5, filter_width=5, **WINDOW
    ),
}


@pytest.mark.parametrize("build", LARGE.values(), ids=LARGE)
def test_the_limits_lie_above_what_users_bring(build):
    assert all(node.supported for node in tosajit.check(build()))


@pytest.mark.parametrize("element", ["float32", "int8"])
@pytest.mark.parametrize(("height", "stride"), [(256, 1), (257, 1), (601, 2)])
def test_a_padded_pool_of_a_large_picture(element, height, stride):
    window = WINDOW | {"stride_h": stride, "filter_height": 6, "filter_width": 3}
    assert_matches(node("AVERAGE_POOL_2D", (2, height, 256, 3), element=element, **window))


def test_a_tensor_whose_positions_pass_32_bits_is_refused():
    with pytest.raises(tosajit.Error, match="fewer than 2"):
        tosajit.compile(node("NEG", (1 << 16, 1 << 16), element="int8"))


def test_a_limit_can_be_changed(monkeypatch):
    monkeypatch.setattr(tosajit.limits, "nesting", 20)
    assert_same(tosajit.compile(calls(20, 1))(x := random(2)), [x])
    monkeypatch.setattr(tosajit.limits, "nodes", 19)
    with pytest.raises(tosajit.Error, match=r"the number of nodes is 20, above the limit of 19"):
        tosajit.compile(calls(20, 1))


@pytest.mark.parametrize(("option", "status"), [("rank=9", 0), ("nodes=1_000", 1), ("ranks=9", 2), ("rank=-1", 2)])
def test_the_command_line_changes_a_limit(option, status, tmp_path, monkeypatch):
    for name in ("rank", "nodes"):
        monkeypatch.setattr(tosajit.limits, name, getattr(tosajit.limits, name))
    (model := tmp_path / "m.tflite").write_bytes(node("NEG", (1,) * 9))
    with pytest.raises(SystemExit, match=f"^{status}$"):
        cli.main(["--limit", option, "check", str(model)])


def test_every_limit_is_documented():
    page = (ROOT / "docs" / "reference.md").read_text()
    assert [limit.name for limit in fields(tosajit.limits) if f"| `{limit.name}` |" not in page] == []


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_an_endless_loop(threads):
    m = Model()
    refs = [m.input((), "int32"), m.input((), "int32")]
    test = function(m, refs, lambda g, i, step: [g.add("LESS", i, 10, dtype="bool")])
    body = function(m, refs, lambda g, i, step: [g.add("ADD", i, step), step])
    outputs = [m.tensor((), "int32") for _ in refs]
    m.add("WHILE", *refs, outputs=outputs, cond_subgraph_index=test, body_subgraph_index=body)
    model, before = tosajit.compile(m.build(outputs[0]), threads=threads), threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    ctrl_c = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            model(np.int32(0), np.int32(0))
    finally:
        ctrl_c.join()
        signal.signal(signal.SIGINT, handler)
    assert threading.active_count() == before
    assert model(np.int32(0), np.int32(4)) == (12,)


def test_large_weights_give_the_same_code_whether_or_not_the_stages_are_seen(tmp_path):
    m, weights = Model(), random((96, 96))
    x = m.input((2, 96))
    for values in (weights, weights, -weights, np.ones_like(weights)):
        x = m.add("FULLY_CONNECTED", x, values, None)
    unseen, seen = (tosajit.compile(m.build(x), cache=False, dump_dir=folder) for folder in (None, tmp_path))
    assert b"".join(unseen._program.weights) == b"".join(seen._program.weights)
    assert sum(map(len, unseen._program.weights)) < 4 * weights.nbytes
    assert_same(unseen(values := random((2, 96))), litert(m.build(x))(values))


linux = pytest.mark.skipif(not footprint.AVAILABLE, reason="it reads /proc and asks glibc")


@linux
def test_compiling_takes_at_most_four_times_the_weights(tmp_path):
    m = Model()
    x = m.input((1, 1024))
    for layer in range(8):
        x = m.add("FULLY_CONNECTED", x, random((1024, 1024), seed=layer), None)
    (tmp_path / "small").write_bytes(dense())
    size = (tmp_path / "large").write_bytes(m.build(x))
    code = f"""
import sys, tosajit
sys.path.append({str(TESTS)!r})
import footprint
tosajit.compile(sys.argv[1], cache=False)
before = footprint.resident_bytes()
tosajit.compile(sys.argv[2], cache=False)
print(footprint.peak_bytes() - before)"""
    assert size < int(run_python(code, tmp_path / "small", tmp_path / "large")) < 4 * size


def growth(action, count):
    """In bytes and in threads, after a warm-up."""
    seen = []
    for rounds in (count // 4, count):
        for _ in range(rounds):
            action()
        gc.collect()
        seen.append(np.array([footprint.allocated_bytes(), footprint.threads()]))
    return seen[1] - seen[0]


@linux
def test_calls_leave_nothing_behind():
    model, x = tosajit.compile(dense(), threads=2), random((1, 8), "int8")
    assert (growth(lambda: model(x), 40_000) <= [1 << 16, 0]).all()


@linux
def test_dropped_models_leave_nothing_behind():
    content, x = node("FULLY_CONNECTED", (1, 256), random((256, 256)), None), random((1, 256))
    assert (growth(lambda: tosajit.compile(content, threads=2, cache=False)(x), 16) <= [1 << 18, 0]).all()
