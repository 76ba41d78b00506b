"""Files and values that converters seldom write, on which LiteRT's kernels have an answer all the same."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from models import Model
from one_node import EDGES, Input, all_pairs, cases, check, noise, run
from reference import assert_matches, assert_same, litert, random

import tosajit

WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
NAN = np.nan
ROWS = np.float32([[NAN, NAN, -3, 8], [1, NAN, 5, 2], [1, NAN, -5, 2], [NAN, 1, 2, 0]])


def weights(shape, q):
    return Input(np.maximum(random(shape, "int8"), -127), q, constant=True)


@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
@cases(rows=(ROWS, 1), columns=(ROWS.T.copy(), 0), rows_with_an_axis_after=(ROWS[..., None], -2))
def test_nan_in_an_arg_extreme(operator, case):
    check(operator, Input(case[0]), case[1], dtype="int32", output_type="INT32")


@pytest.mark.parametrize("operator", ["REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("constant", [False, True])
def test_a_reduction_skips_nan(operator, axis, constant):
    check(operator, Input(np.tile(ROWS, (9, 9)), constant=constant), [axis], keep_dims=False)


@pytest.mark.parametrize("operator", ["MAXIMUM", "MINIMUM"])
def test_nan_in_an_extreme_gives_the_second_operand(operator):
    check(operator, *all_pairs(Input(EDGES), Input(EDGES)))
    check(operator, Input(EDGES), np.float32(0))


@pytest.mark.parametrize("function", ["TANH", "SIGN_BIT"])
def test_a_fused_activation_without_a_range(function):
    options = {"fused_activation_function": function}
    check("FULLY_CONNECTED", noise((2, 8)), weights((3, 8), (0.01, 0)), random(3), **options)
    check("CONV_2D", noise((1, 2, 2, 8)), weights((3, 1, 1, 8), (0.01, 0)), random(3), **options, **WINDOW)
    m = Model()
    operands = m.input((1, 3)), random((3, 3)), random((3, 3), seed=1), random(3), m.tensor((1, 3), variable=True)
    assert_matches(m.build(m.add("RNN", *operands, **options)), calls=2)


def test_hybrid_svdf_reads_uint8_as_int8():
    m = Model()
    features, time = (
        m.constant(weights(shape, None).values.view(np.uint8), q=(0.01, 0)) for shape in ((6, 16), (6, 4))
    )
    y = m.add("SVDF", m.input((2, 16)), features, time, random(3), m.tensor((2, 24), variable=True), rank=2)
    assert_matches(m.build(y), calls=3)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_zero_points_on_signed_weights(dtype, per_channel):
    def q(axis):
        return (np.linspace(0.001, 0.002, 4), [5, -3, 0, 9], axis) if per_channel else (0.001, 5)

    x, bias = noise((1, 3, 3, 4), dtype), np.zeros(4, "int32" if dtype == "int8" else "int64")
    check("FULLY_CONNECTED", x, weights((4, 4), q(0)), bias, keep_num_dims=False)
    check("DEPTHWISE_CONV_2D", x, weights((1, 2, 2, 4), q(3)), bias, **WINDOW)
    check("TRANSPOSE_CONV", [1, 3, 3, 4], weights((4, 2, 2, 4), q(0)), x, bias, dtype=dtype, q=x.q, **WINDOW)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_an_integer_batch_matmul_has_no_scale_for_each_channel(dtype):
    check("BATCH_MATMUL", noise((2, 3, 4), dtype), weights((4, 5), (np.linspace(0.01, 0.02, 5), 0, 1)), adj_x=False)


@pytest.mark.parametrize("operator", ["SUB", "MAXIMUM"])
def test_the_options_of_another_operator_count_as_none(operator):
    m = Model()
    y = m.add("ADD", m.input((9,)), m.input((9,)), fused_activation_function="RELU")
    code = m.file.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, operator)
    assert assert_matches(m.build(y))[0].min() < 0


@pytest.mark.parametrize(("stated", "option"), [("int64", "INT32"), ("int32", "INT64")])
def test_an_option_decides_the_type_of_a_result(stated, option):
    check("ARG_MAX", noise((2, 5)), 1, dtype=stated, output_type=option)
    check("ARG_MIN", noise((2, 5)), 1, dtype=stated, output_type=option)
    check("SHAPE", noise((2, 5)), dtype=stated, out_type=option)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_a_variable_tensor_that_an_ordinary_node_writes(dtype):
    m, q = Model(), (0.1, 100) if dtype == "uint8" else None
    state = m.tensor((2, 3), dtype, q, variable=True)
    total = m.add("ADD", m.input((2, 3), dtype, q), state, shape=(2, 3))
    m.add("SUB", total, m.input((2, 3), dtype, q), outputs=[state])
    content = m.build(total, m.add("ADD", state, state, shape=(2, 3)))
    assert_matches(content, calls=3)
    x = random((2, 3), dtype)
    ours, theirs = tosajit.compile(str(tosajit.lower(content, "named")).encode()), litert(content)
    for _ in range(2):
        assert_same(ours(x, x[::-1]), theirs(x, x[::-1]))


def test_a_variable_tensor_that_is_an_input():
    m = Model()
    x, state = m.input((1, 3)), m.tensor((1, 3), variable=True)
    m.graph.inputs.append(state.index)
    y = m.add("RNN", x, random((3, 3)), random((3, 3), seed=1), random(3), state, fused_activation_function="TANH")
    content = m.build(y, m.add("NEG", state))
    assert_matches(content, calls=3)
    # A caller who does not set it again gets what the node left there.
    ours, theirs = tosajit.Interpreter(model_content=content), litert(content)
    ours.allocate_tensors()
    ours.set_tensor(x.index, values := random((1, 3)))
    ours.set_tensor(state.index, expected := random((1, 3), seed=2))
    for _ in range(3):
        ours.invoke()
        expected = theirs(values, expected)[0]
        assert_same([ours.get_tensor(y.index)], [expected])


def test_nan_quantizes_to_the_lowest_code():
    assert run("QUANTIZE", Input(np.float32([NAN] * 40)), dtype="int8", q=(0.02, 1)).tolist() == [-128] * 40
