"""The StableHLO operators, REDUCE_WINDOW and DILATE."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from models import Model
from one_node import EDGES, Input, build, cases, check, given_as, noise, run
from reference import assert_matches, assert_same, litert, random

import tosajit

TYPES = ["float32", "int8", "uint8", "int16", "int32", "int64", "bool"]
BODIES = ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"]


def assert_matches_default(content, *inputs):
    """For the operators that the reference resolver lacks."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    assert_same(tosajit.compile(content)(*inputs), litert(content, resolver)(*inputs))


def body(m, dtype, *operators):
    g = m.subgraph()
    first, result = g.input((), dtype), g.input((), dtype)
    for operator in operators:
        result = g.add(operator, first, result)
    return g.returns(result)


def values(shape, dtype, seed=0):
    return Input(random(shape, "int32", seed).astype(dtype) if dtype == "uint32" else random(shape, dtype, seed))


@pytest.mark.parametrize("operator", BODIES)
@pytest.mark.parametrize("dtype", [*TYPES, "uint16", "uint32"])
def test_arithmetic(operator, dtype):
    check(operator, values((3, 11), dtype), values((3, 11), dtype, 1))


@pytest.mark.parametrize("operator", BODIES[2:])
def test_extremes_of_nan(operator):
    check(operator, *(Input(np.ascontiguousarray(x)) for x in np.meshgrid(EDGES, EDGES)))


@pytest.mark.parametrize("dtype", [*TYPES[1:], "uint32"])
def test_and(dtype):
    content, inputs = build("STABLEHLO_AND", values((37,), dtype), values((37,), dtype, 1))
    assert_matches_default(content, *inputs)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_shift_left(dtype):
    content, inputs = build("STABLEHLO_SHIFT_LEFT", values((32,), dtype), given_as(range(32), dtype))
    assert_matches_default(content, *inputs)


@cases(
    gaps=([0, 1], [0, 0], [0, 1]),
    everything=([2, 1], [1, 3], [2, 1]),
    cut=([-1, 2], [1, -3], [0, 0]),
    cut_through_gaps=([-2, -1], [-1, -4], [2, 3]),
)
@pytest.mark.parametrize(("dtype", "constant"), [("float32", True), ("uint8", False), ("int64", True)])
def test_pad(case, dtype, constant):
    options = dict(zip(["edge_padding_low", "edge_padding_high", "interior_padding"], case, strict=True))
    check("STABLEHLO_PAD", noise((4, 5), dtype), noise((), dtype, constant=constant), **options)


@pytest.mark.parametrize(("dtype", "constant"), [("float32", False), ("int8", True)])
def test_dilate(dtype, constant):
    check("DILATE", noise((3, 1, 4), dtype), [2, 5, 3], noise((), dtype, constant=constant))


def windowed(dtype, operator, first, **options):
    m = Model()
    x = m.input((2, 9, 23), dtype)
    first = m.input((), dtype) if first is None else np.array(first, dtype)
    return m.build(m.add("STABLEHLO_REDUCE_WINDOW", x, first, body_subgraph_index=body(m, dtype, operator), **options))


@cases(
    plain={"window_dimensions": [1, 2, 2], "window_strides": [1, 2, 2]},
    long={"window_dimensions": [2, 1, 13], "padding": [0, 0, 0, 0, 12, 0]},
    dilated={"window_dimensions": [1, 3, 7], "window_dilations": [1, 2, 3], "window_strides": [1, 3, 2]},
    spread={"window_dimensions": [1, 3, 2], "base_dilations": [1, 2, 3], "padding": [1, 0, -1, 2, 3, -4]},
    too_large={"window_dimensions": [1, 10, 1]},
)
@pytest.mark.parametrize(("dtype", "operator"), [("float32", "ADD"), ("int8", "STABLEHLO_MAXIMUM")])
def test_reduce_window_shapes(case, dtype, operator):
    assert_matches(windowed(dtype, operator, 3, **case))


@cases(
    product=("float32", "MUL", 1),
    minimum=("float32", "MINIMUM", np.inf),
    wrapping=("uint8", "STABLEHLO_ADD", None),
    wide=("int64", "MAXIMUM", None),
    all=("bool", "LOGICAL_AND", True),
    any=("bool", "LOGICAL_OR", False),
)
def test_reduce_window_bodies(case):
    assert_matches(windowed(*case, window_dimensions=[1, 2, 2], padding=[0, 0, 1, 1, 0, 1]))


@pytest.mark.parametrize("function", range(1, 7))
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_reduce_window_by_function(function, dtype):
    x = Input((random((7, 8), "int32") // 40).astype(dtype))
    lists = np.int64([[2, 3], [2, 1], [1, 2]])
    check("REDUCE_WINDOW", x, np.array(function != 6, dtype), *lists, reduce_function=function)


@cases(
    rows=((5, 1), 1, [0], [1, 4, 3], [0], [1, 2]),
    columns=((2, 3, 1), 2, [1], [6, 1, 3], [1], [0, 3]),
    boxes=((2, 5), 0, [2, 0], [2, 3, 2], [], [0, 2, 3]),
    elements=((4, 3), 1, [0, 1, 2], [1, 1, 1], [0, 1, 2], []),
    one_box=((3,), 0, [0, 1, 2], [3, 2, 2], [], [0, 1, 2]),
)
@pytest.mark.parametrize(("dtype", "index_type"), [("float32", "int32"), ("int8", "int64")])
def test_gather(case, dtype, index_type):
    shape, *rest = case
    names = ["index_vector_dim", "start_index_map", "slice_sizes", "collapsed_slice_dims", "offset_dims"]
    rank = len(shape) - 1 + len(rest[-1])
    indices = given_as(random(shape, "int32") % 9 - 2, index_type)
    x = noise((6, 4, 3), dtype)
    check("STABLEHLO_GATHER", x, indices, shape=(1,) * rank, **dict(zip(names, rest, strict=True)))


def test_gather_with_implied_vectors_of_one_index():
    """LiteRT reads past the shape of the indices."""
    x, indices = noise((6, 4)), given_as([[0, 5, 9], [-1, 2, 2]], "int32")
    options = {"start_index_map": [0], "slice_sizes": [1, 4], "collapsed_slice_dims": [0], "offset_dims": [2]}
    got = run("STABLEHLO_GATHER", x, indices, index_vector_dim=2, **options)
    np.testing.assert_array_equal(got, x.values[indices.values.clip(0, 5)])


def scattered(case, dtype, *operators, indices=None):
    """With indices that repeat, and some that are outside."""
    index_shape, update_shape, *rest = case
    names = ["index_vector_dim", "scatter_dims_to_operand_dims", "inserted_window_dims", "update_window_dims"]
    m = Model()
    inputs = [random((6, 4, 3), dtype), random(index_shape, "int32") % 8 - 1, random(update_shape, dtype, 1)]
    operands = [m.input(x.shape, x.dtype.name) if i != 1 or indices is None else indices for i, x in enumerate(inputs)]
    options = dict(zip(names, rest, strict=True), update_computation_subgraph_index=body(m, dtype, *operators))
    return m.build(m.add("STABLEHLO_SCATTER", *operands, **options)), *(inputs if indices is None else inputs[::2])


ROWS = ((19, 1), (19, 4, 3), 1, [0], [0], [1, 2])


@cases(
    rows=ROWS,
    columns=((9, 1), (6, 9, 3), 1, [1], [1], [0, 2]),
    boxes=((2, 15), (2, 15, 3, 2), 0, [2, 0], [], [0, 2, 3]),
    elements=((5, 20, 3), (5, 20), 2, [0, 1, 2], [0, 1, 2], []),
)
@pytest.mark.parametrize("operators", [(), ("STABLEHLO_ADD",)])
def test_scatter_shapes(case, operators):
    assert_matches(*scattered(case, "float32", *operators))


@pytest.mark.parametrize("operator", BODIES)
@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64", "bool"])
def test_scatter_bodies(operator, dtype):
    assert_matches(*scattered(ROWS, dtype, operator))


def test_scatter_without_its_kernel():
    assert_matches(*scattered(ROWS, "float32"), opt_level=0)


def test_scatter_rounds_each_float16_sum():
    content, *inputs = scattered(ROWS, "float16", "STABLEHLO_ADD")
    np.testing.assert_array_equal(tosajit.compile(content)(*inputs), litert(content)(*inputs))


@pytest.mark.parametrize("indices", [[4, 0, 9], [1, 1, -1]])
def test_scatter_at_constant_indices(indices):
    case = ((3, 1), (3, 4, 3), *ROWS[2:])
    assert_matches(*scattered(case, "float32", "STABLEHLO_MULTIPLY", indices=np.int32(indices)[:, None]))


def test_a_longer_body_is_refused():
    with pytest.raises(tosajit.Error, match="expected one sum, product"):
        tosajit.compile(scattered(ROWS, "float32", *BODIES[:2])[0])


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
@pytest.mark.parametrize("constant", [False, True])
def test_case(index, constant):
    m = Model()
    branches = [m.subgraph() for _ in range(3)]
    subgraphs = [g.returns(g.add("MUL", g.input((5,)), [i + 2.0], shape=(5,))) for i, g in enumerate(branches)]
    chooser = m.constant([index]) if constant else m.input((1,), "int32")
    y = m.add("STABLEHLO_CASE", chooser, m.input((5,)), dtype="float32", shape=(5,), branch_subgraph_indices=subgraphs)
    assert_matches_default(m.build(y), *([] if constant else [np.int32([index])]), random(5))
