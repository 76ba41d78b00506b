import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import FLOATS, HYBRIDS, INTEGERS, layer_input, quantization, seeds, weighted
from models import Model
from reference import assert_matches, assert_same, litert, random

import tosajit

FORMATS = FLOATS + HYBRIDS + INTEGERS


def dense(format, shape=(5, 19), units=11, seed=0, biased=True, **options):
    m, rng = Model(), np.random.default_rng(seed)
    x = layer_input(m, shape, format, rng)
    weights, bias, extra = weighted(m, x, format, (units, shape[-1]), 0, rng)
    options = {"keep_num_dims": False} | options | extra
    return m.build(m.add("FULLY_CONNECTED", x, weights, bias if biased else None, **options))


def matmul(types, batches=((2,), (2,)), sizes=(5, 9, 7), seed=0, adj_x=False, adj_y=False, **options):
    m, rng, (rows, depth, columns) = Model(), np.random.default_rng(seed), sizes
    left, right = (rows, depth)[:: -1 if adj_x else 1], (depth, columns)[:: -1 if adj_y else 1]
    a = m.input((*batches[0], *left), types[0], quantization(types[0], 1, rng))
    if types[0] == types[1]:
        b = m.input((*batches[1], *right), types[1], quantization(types[1], 1, rng))
    else:
        b = m.constant(rng.integers(-127, 128, (*batches[1], *right)), types[1], (0.01, 0))
    q = quantization(types[2], np.sqrt(depth), rng) if types[2] != "int32" else None
    return m.build(m.add("BATCH_MATMUL", a, b, dtype=types[2], q=q, adj_x=adj_x, adj_y=adj_y, **options))


@pytest.mark.parametrize("format", FORMATS)
def test_fully_connected(format):
    assert_matches(dense(format, (300, 19), fused_activation_function="RELU"))


@pytest.mark.parametrize("format", HYBRIDS[:2])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_rows_get_the_same_codes(format, asymmetric):
    """One code in these 400,000 that fell on the other side of a tie would show."""
    x = random((6000, 64)) * np.exp(random((6000, 1), seed=1) / 8)
    x[0], x[1], x[2], x[3] = 0, np.abs(x[1]), -np.abs(x[2]), np.arange(64) * 4.0 - 127
    assert_matches(dense(format, x.shape, 4, asymmetric_quantize_inputs=asymmetric), x)


@pytest.mark.parametrize(("keep", "shape"), [(True, (1, 2, 3)), (False, (2, 3))])
def test_keep_num_dims(keep, shape):
    assert assert_matches(dense("float32", (1, 2, 4), 3, keep_num_dims=keep))[0].shape == shape


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_fully_connected_sends_ties_away_from_zero(dtype):
    m = Model()
    x, weights = m.input((256, 1), dtype, (1, 0)), m.constant([[1], [3]], "int8", (0.25, 0))
    values = np.arange(-128, 128, dtype=dtype)[:, None]
    assert_matches(m.build(m.add("FULLY_CONNECTED", x, weights, None, keep_num_dims=False)), values)


@pytest.mark.parametrize("bias", [0, 2**33], ids=["32_bits", "48_bits"])
def test_products_that_only_float64_rounds_to_a_tie(bias):
    """Ratios such as 1/6 are inexact, so some of their multiples fall just short of a half."""
    m, scales = Model(), np.float32([1, 3, 5, 7, 49, 2**-9])
    x, weights = m.input((65536, 1), "int16", (1, 0)), m.constant(np.ones((6, 1)), "int8", (scales, 0))
    biases = m.constant([0] * 5 + [bias], "int64", (scales, 0))
    for output_scale in (6, 98, 2002):
        m.graph.outputs.append(
            m.add("FULLY_CONNECTED", x, weights, biases, q=(output_scale, 0), keep_num_dims=False).index
        )
    assert_matches(content := m.build(), np.arange(-32768, 32768, dtype=np.int16)[:, None])
    assert any(node.custom_ops for node in tosajit.check(content)) == bool(bias)


def test_weights_at_run_time():
    m = Model()
    assert_matches(m.build(m.add("FULLY_CONNECTED", m.input((2, 3, 4)), m.input((5, 6)), m.input((5,)))))


def test_rows_must_match_the_weights():
    m = Model()
    with pytest.raises(tosajit.Error, match=r"expected rows of 4 inputs, as in the weights, found \[2, 3\]"):
        tosajit.compile(m.build(m.add("FULLY_CONNECTED", m.input((2, 3)), random((5, 4)), None)))


@given(st.sampled_from(FORMATS), st.lists(st.integers(1, 21), min_size=3, max_size=4), seeds, *[st.booleans()] * 3)
def test_any_fully_connected(format, sizes, seed, biased, keep, asymmetric):
    options = {"keep_num_dims": keep, "asymmetric_quantize_inputs": asymmetric}
    assert_matches(dense(format, sizes[1:], sizes[0], seed, biased, **options))


TYPES = [("float32",) * 3, ("int8",) * 3, ("int16",) * 3, ("int8", "int8", "int32"), ("int16", "int8", "int16")]
HYBRID = ("float32", "int8", "float32")


@pytest.mark.parametrize("types", TYPES, ids="-".join)
def test_batch_matmul(types):
    assert_matches(matmul(types, ((2, 1), (3,)), adj_y=True))


@pytest.mark.parametrize("seed", range(3))
def test_batch_matmul_combines_its_scales_as_the_reference_does(seed):
    assert_matches(matmul(("int8",) * 3, ((), ()), (1500, 8, 1500), seed))


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(("batches", "adjoint"), [(((3,), ()), False), (((2,), (2,)), True)])
def test_hybrid_batch_matmul(batches, adjoint, asymmetric):
    assert_matches(matmul(HYBRID, batches, adj_x=adjoint, adj_y=adjoint, asymmetric_quantize_inputs=asymmetric))


def test_hybrid_batch_matmul_gives_each_row_its_own_scale():
    """Over two batch axes the reference takes some rows' scales from other batches, so it gets the same rows flat."""
    x = random((2, 3, 5, 9))
    (want,) = litert(matmul(HYBRID, ((6,), ())))(x.reshape(6, 5, 9))
    assert_same(tosajit.compile(matmul(HYBRID, ((2, 3), ())))(x), [want.reshape(2, 3, 5, 7)])


@given(st.sampled_from(TYPES), st.data(), st.tuples(*[st.integers(1, 20)] * 3), seeds, st.booleans(), st.booleans())
def test_any_batch_matmul(types, data, sizes, seed, adj_x, adj_y):
    full = data.draw(st.lists(st.integers(2, 3), max_size=3))
    batches = [[data.draw(st.sampled_from([size, 1])) for size in full[data.draw(st.integers(0, 2)) :]] for _ in "ab"]
    assert_matches(matmul(types, batches, sizes, seed, adj_x, adj_y))


@pytest.mark.parametrize("types", TYPES, ids="-".join)
@pytest.mark.parametrize("batches", [((3,), (3,)), ((2, 3), (2, 1)), ((1, 4), (2, 1))], ids=str)
def test_a_step_of_attention(types, batches):
    assert_matches(matmul(types, batches, (1, 67, 41), adj_y=True))


@pytest.mark.parametrize("shape", [(1, 33), (5, 1001)], ids=str)
@pytest.mark.parametrize("units", [1, 2])
def test_few_long_columns(shape, units):
    assert_matches(dense("float32", shape, units, fused_activation_function="RELU"))
    assert_matches(matmul(("float32",) * 3, sizes=(*shape, units)))


@pytest.mark.parametrize("zero_point", [0, 101, 150, 255])
def test_many_uint8_weights_take_a_byte_each(zero_point):
    m = Model()
    weights = m.constant(random((999, 1025), "uint8"), q=(2e-4, zero_point))
    x = m.input((1, 1025), "uint8", (0.02, 127))
    content = m.build(m.add("FULLY_CONNECTED", x, weights, None, q=(0.02, 128)))
    assert_matches(content, calls=3)
    assert sum(map(len, tosajit.compile(content)._program.weights)) < 1.2 * 999 * 1025
