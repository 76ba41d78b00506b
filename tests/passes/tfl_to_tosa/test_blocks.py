"""Weights of 2 bits, and quantization in blocks."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

BUILT_IN = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # the reference kernels run no block-wise layer
SPEC = "cint2_fp32_int4_e8m0_drq"


def codes(shape, dtype):
    return random(shape, "int8", 1) >> 8 - int(dtype[3:])


def scales(shape):
    return (0.1 + abs(random(shape, seed=2))).astype("float16")


def blockwise(rows, units, blocks, size, dtype="int4", held="int4", **options):
    m = Model()
    weights = m.in_blocks(codes((units, blocks * size), dtype), held, scales((units, blocks)), **options)
    return m.build(m.add("FULLY_CONNECTED", m.input((rows, blocks * size)), weights, random((units,))))


def specified(spec, dtype="int2", depth=96):
    m = Model()
    weights = m.constant(codes((20, depth), "int2"), dtype, (scales(20), 0))
    return m.build(m.add("FULLY_CONNECTED", m.input((5, depth)), weights, random((20,)), quant_spec=list(spec)))


@pytest.mark.parametrize("shape", [(1, 70, 3, 32), (30, 33, 2, 64), (3, 4, 1, 32), (2, 20, 5, 16), (7, 5, 2, 40)])
@pytest.mark.parametrize("opt_level", [0, 2])
def test_blockwise_dense(shape, opt_level):
    content, x = blockwise(*shape), random((shape[0], shape[2] * shape[3])) + 0.5
    assert_same(tosajit.compile(content, opt_level=opt_level)(x), litert(content, BUILT_IN)(x))


@pytest.mark.parametrize(("dtype", "held"), [("int2", "int2"), ("int4", "int8")])
def test_other_widths_in_blocks_equal_int4(dtype, held):
    x = random((3, 64))
    want = litert(blockwise(3, 20, 2, 32, dtype), BUILT_IN)(x)
    assert_same(tosajit.compile(blockwise(3, 20, 2, 32, dtype, held))(x), want)


@pytest.mark.parametrize("dtype", ["int2", "int4"])
@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("rows", [5, 1003])
def test_embedding(dtype, in_blocks, rows):
    m, values = Model(), codes((rows, 80), dtype)
    table = m.in_blocks(values, dtype, scales((rows, 5))) if in_blocks else m.constant(values, dtype, (scales(rows), 0))
    content = m.build(m.add("EMBEDDING_LOOKUP", m.input((4,), "int32"), table, dtype="float32"))
    assert_matches(content, np.int32([rows - 1, 0, rows // 2, rows - 4]))
    with pytest.raises(tosajit.Error, match="EmbeddingLookup:0"):
        tosajit.compile(content)(np.int32([0, 0, rows, 0]))


@pytest.mark.parametrize(("dtype", "q"), [("float32", None), ("int8", (0.1, 5))])
def test_int2_dense(dtype, q):
    m = Model()
    weights = m.constant(codes((20, 48), "int2"), "int2", (scales(20) / 16, 0))
    assert_matches(m.build(m.add("FULLY_CONNECTED", m.input((3, 48), dtype, q), weights, None)))


@pytest.mark.parametrize("dilation", [0.0, 1.5])
def test_quant_spec(dilation):
    x = random((5, 96)) * np.float32([[1], [1e-20], [1e20], [0], [1]])
    x[4, :8] = [7 + dilation, -7 - dilation, 0.5, 1.5, 2.5, -0.5, -1.5, -2.5]
    content = specified(flexbuffers.Dumps({"spec": SPEC, "act_dilation": dilation}))
    assert_matches(content, x)
    assert_matches(content, x * np.float32([[1], [1e20], [1e-20], [1], [1]]))


def with_details(kind):
    m = Model()
    weights = m.in_blocks(codes((2, 32), "int4"), "int4", scales((2, 1)))
    if kind != 2:
        m.graph.tensors[weights.index].quantization.detailsType = kind
    return m.build(m.add("GATHER", weights, m.input((1,), "int32")))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (specified(flexbuffers.Dumps({"spec": "newer"})), "found 'newer'"),
        (specified(b"\1\310"), "FlexBuffers map .* in quant_spec"),
        (specified(flexbuffers.Dumps({"spec": SPEC}), "int4"), "found float32 and int4"),
        (specified(flexbuffers.Dumps({"spec": SPEC}), depth=48), "whole blocks of 32"),
        (blockwise(1, 2, 1, 32, zero_points=np.ones((2, 1))), "block-wise quantization with zero points"),
        (with_details(1), "custom quantization"),
        (with_details(2), "block-wise quantization outside the weights"),
        (with_details(9), "details of type 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unknown_quantization_is_refused_by_name(content, reason):
    with pytest.raises(tosajit.Error, match=reason):
        tosajit.compile(content)


@pytest.mark.parametrize(("stage", "suffix"), [("tfl", "tflite"), ("named", "mlir"), ("tosa", "mlir")])
def test_blocks_survive_saving(stage, suffix, tmp_path):
    content, x = blockwise(2, 20, 2, 32, "int2", "int2"), random((2, 64))
    tosajit.save(tosajit.lower(content, to=stage), path := tmp_path / f"saved.{suffix}")
    np.testing.assert_array_equal(tosajit.compile(path)(x), tosajit.compile(content)(x))


def test_a_graph_keeps_the_scales_of_edited_int2_weights():
    graph, x = tosajit.Graph(blockwise(2, 20, 2, 32, "int2", "int2")), random((2, 64))
    weights = graph.nodes[0].inputs[1]
    weights.value = np.zeros((20, 64))
    assert_same(tosajit.compile(graph)(x), [np.tile(random((20,)), (2, 1))])
    weights.value = codes((20, 64), "int2")
    assert_same(tosajit.compile(graph)(x), litert(blockwise(2, 20, 2, 32, "int2"), BUILT_IN)(x))
