"""16-bit floats, the unsigned types, 4-bit types, and reading bits as another type."""

import itertools

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from models import Model
from one_node import EDGES, Input, build, check, check_refused, noise, run
from reference import assert_matches, litert, random

import tosajit

HALVES = ("float16", "bfloat16")
PATTERNS = np.arange(1 << 16, dtype=np.uint16)


def all_values(dtype):
    if dtype == "float16":
        return PATTERNS.view(np.float16).astype(np.float32)
    return (PATTERNS.astype(np.uint32) << 16).view(np.float32)


def in_type(dtype, operator, *values, resolver=OpResolverType.BUILTIN_REF, result=None, **options):
    """Our result and LiteRT's, for float32 values that are cast to a type and back."""
    m, shape = Model(), values[0].shape
    y, *rest = (m.add("CAST", m.input(x.shape), dtype=dtype, shape=x.shape) for x in values)
    if operator:
        y = m.add(operator, y, *rest, dtype=result, shape=shape, **options)
    content = m.build(m.add("CAST", y, dtype="float32", shape=shape))
    return tosajit.compile(content)(*values)[0], litert(content, resolver)(*values)[0]


@pytest.mark.parametrize("dtype", HALVES)
def test_rounding_at_every_value_and_every_tie(dtype):
    exact = all_values(dtype)
    with np.errstate(invalid="ignore"):
        ties = (exact[:-1].astype(np.float64) / 2 + exact[1:] / np.float64(2)).astype(np.float32)
        ties = np.append(ties, np.float32([65520, -65520, 2.0**128 - 2.0**119]))
        values = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), EDGES])
    got, want = in_type(dtype, None, values)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("opt_level", [0, 2])
def test_every_float16_enters_and_leaves(opt_level):
    m = Model()
    x = m.input(PATTERNS.shape, "float16")
    model = tosajit.compile(
        m.build(m.add("CAST", x, dtype="float32"), m.add("REVERSE_V2", x, [0])), opt_level=opt_level
    )
    wide, reversed_ = model(PATTERNS.view(np.float16))
    np.testing.assert_array_equal(wide, all_values("float16"))
    np.testing.assert_array_equal(reversed_.view(np.uint16), PATTERNS[::-1])


@pytest.mark.parametrize(
    ("dtype", "operator"),
    [*itertools.product(HALVES, ["MAXIMUM", "MINIMUM"]), *(("float16", name) for name in ("ADD", "MUL"))],
)
def test_arithmetic_rounds_as_the_reference(dtype, operator):
    values = all_values(dtype)
    np.testing.assert_array_equal(*in_type(dtype, operator, values, np.random.default_rng(0).permutation(values)))


@pytest.mark.parametrize("operator", ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY"])
def test_stablehlo_arithmetic_overflows_to_infinity(operator):
    values = all_values("float16")
    np.testing.assert_array_equal(*in_type("float16", operator, values, np.random.default_rng(0).permutation(values)))


@pytest.mark.parametrize(("dtype", "operator"), list(itertools.product(HALVES, ["FLOOR", "ROUND", "NEG"])))
def test_exact_functions(dtype, operator):
    np.testing.assert_array_equal(*in_type(dtype, operator, random(999) * 9))


@pytest.mark.parametrize(
    ("dtype", "operator"),
    [
        *itertools.product(HALVES, ["TANH", "LOGISTIC"]),
        *(("float16", name) for name in ("SIN", "COS", "GELU", "SOFTMAX")),
    ],
)
def test_other_functions_differ_only_beside_a_tie(dtype, operator):
    got, want = in_type(dtype, operator, random((99, 9)) * 2, **({"beta": 1.0} if operator == "SOFTMAX" else {}))
    np.testing.assert_allclose(got, want, rtol=2**-10 if dtype == "float16" else 2**-7, atol=2**-22)
    assert (got != want).mean() < (0.1 if operator == "GELU" else 0.02)  # whose tail is off by 2^-24


def test_approximate_gelu_rounds_each_step():
    got, want = in_type("float16", "GELU", random(999) * 2, approximate=True)
    assert (got != want).mean() < 0.01


@pytest.mark.parametrize("dtype", HALVES)
def test_comparison(dtype):
    x = random(999)
    np.testing.assert_array_equal(*in_type(dtype, "LESS", x, x * 1.0005, result="bool"))


def test_bfloat16_weights():
    m = Model()
    weights = m.add("CAST", m.constant(random((3, 5)), "bfloat16"), dtype="float32")
    assert_matches(m.build(m.add("FULLY_CONNECTED", m.input((2, 5)), weights, None)))


def test_bfloat16_is_no_input():
    m = Model()
    with pytest.raises(tosajit.Error, match="an input of type bfloat16"):
        tosajit.compile(m.build(m.add("CAST", m.input((2,), "bfloat16"), dtype="float32")))


def bits(shape, dtype, seed=0):
    return Input(random((*shape, np.dtype(dtype).itemsize), "uint8", seed).view(dtype).reshape(shape))


@pytest.mark.parametrize(
    ("operator", "dtype"), [("MUL", "uint32"), *itertools.product(["BITWISE_XOR", "RIGHT_SHIFT"], ["uint16", "uint32"])]
)
def test_unsigned_arithmetic(operator, dtype):
    other = bits((40,), dtype, 1)
    other.values[:36] = np.arange(36)
    check(operator, bits((3, 40), dtype), other)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *itertools.permutations(["uint8", "float16", "float32", "int64"], 2),
        *(("int32", "float32"), ("int8", "uint16"), ("uint32", "int16"), ("int8", "uint8")),
    ],
)
@pytest.mark.parametrize("constant", [False, True])
def test_bitcast_keeps_every_bit(source, target, constant):
    parts = np.dtype(target).itemsize // np.dtype(source).itemsize
    x = bits((999, parts) if parts > 1 else (999,), source)
    content, inputs = build("BITCAST", Input(x.values, constant=constant), dtype=target)
    (got,), (want,) = tosajit.compile(content)(*inputs), litert(content)(*inputs)
    assert (got.shape, got.dtype, got.tobytes()) == (want.shape, want.dtype, want.tobytes())


def test_bitcast_needs_whole_values():
    check_refused("expected a last axis of 4", "BITCAST", noise((2, 3), "int8"), dtype="float32")


@pytest.mark.parametrize(
    ("dtype", "zero_points"), [("int8", [-3, 0, 90]), ("uint8", [0, 128, 250]), ("int16", [0] * 3)]
)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("constant", [False, True])
def test_quantize_each_channel_on_its_ties(dtype, zero_points, axis, constant):
    scales = np.float32([0.1, 0.013, 7])
    ties = np.outer(scales, np.arange(-300, 300, dtype=np.float32) / 2)
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)], 1)
    x = x.T.copy() if axis else x
    check("QUANTIZE", Input(x, constant=constant), dtype=dtype, shape=x.shape, q=(scales, zero_points, axis))


@pytest.mark.parametrize(("dtype", "zero_point"), [("int4", 0), ("int4", -3), ("uint4", 5)])
def test_quantize_to_four_bits(dtype, zero_point):
    m = Model()
    codes = m.add("QUANTIZE", m.input((81,)), dtype=dtype, q=(0.25, zero_point))
    assert_matches(m.build(m.add("DEQUANTIZE", codes, dtype="float32")), np.arange(-40, 41, dtype=np.float32) / 8)


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_cast_to_four_bits(dtype):
    np.testing.assert_array_equal(*in_type(dtype, None, np.arange(-40, 41, dtype=np.float32) / 2))


@pytest.mark.parametrize("q", [(0.5, 3), ([0.5, 2, 3], [8, 0, 15], 0)])
def test_uint4_weights_also_after_saving(q, tmp_path):
    m = Model()
    weights = m.add("DEQUANTIZE", m.constant(np.arange(1, 16).reshape(3, 5), "uint4", q), dtype="float32")
    content = m.build(m.add("ADD", m.input((3, 5)), weights))
    (want,) = assert_matches(content, x := random((3, 5)))
    tosajit.save(tosajit.load(content), tmp_path / "saved.tflite")
    np.testing.assert_array_equal(assert_matches((tmp_path / "saved.tflite").read_bytes(), x)[0], want)


@pytest.mark.parametrize(("low", "high", "count"), [(-1.3, 1.1, 8), (0, 6, 4), (-2, 0, 2), (-0.01, 3, 16)])
def test_fake_quant(low, high, count):
    x = np.append(np.arange(-900, 900, dtype=np.float32) / 150, EDGES)
    content, inputs = build("FAKE_QUANT", Input(x), min=low, max=high, num_bits=count)
    np.testing.assert_allclose(tosajit.compile(content)(*inputs)[0], litert(content)(*inputs)[0], rtol=0, atol=5e-7)


def test_an_operator_that_litert_lacks_for_float16_rounds_once():
    x = random((4, 300), "float16")
    want = np.cumsum(x.astype(np.float64), 1)
    np.testing.assert_allclose(run("CUMSUM", Input(x), 1), want, rtol=2**-11, atol=1e-5)
