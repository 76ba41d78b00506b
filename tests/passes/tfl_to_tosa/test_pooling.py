import numpy as np
import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st
from layers import quantization, seeds
from models import Model
from reference import assert_matches, assert_same, random

import tosajit

KINDS = [(f"{kind}_POOL_2D", dtype) for kind in ("AVERAGE", "MAX") for dtype in ("float32", "int8", "uint8", "int16")]
KINDS.append(("L2_POOL_2D", "float32"))


def add_pool(m, operator, x, kernel, stride=(1, 1), padding="VALID", activation="NONE"):
    sizes = {"filter_height": kernel[0], "filter_width": kernel[1], "stride_h": stride[0], "stride_w": stride[1]}
    return m.add(operator, x, **sizes, padding=padding, fused_activation_function=activation)


def pool(operator, dtype, shape, q, *args):
    m = Model()
    return m.build(add_pool(m, operator, m.input(shape, dtype, q), *args))


@pytest.mark.parametrize(("operator", "dtype"), KINDS)
def test_pool(operator, dtype):
    q = quantization(dtype, 8, np.random.default_rng(0))
    assert_matches(pool(operator, dtype, (2, 7, 8, 5), q, (3, 2), (2, 3), "SAME", "RELU6"))


def test_a_row_and_column_that_no_window_reads():
    assert_matches(pool("MAX_POOL_2D", "float32", (1, 5, 5, 1), None, (2, 2), (2, 2)))


def test_explicit_padding_counts_in_the_divisor():
    m = Model()
    padded = m.add("PAD", m.input((1, 2, 2, 1)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    content = m.build(add_pool(m, "AVERAGE_POOL_2D", padded, (3, 3)))
    np.testing.assert_allclose(assert_matches(content, np.full((1, 2, 2, 1), 9, np.float32))[0], 4, rtol=1e-6)


def test_ties_go_away_from_a_stored_zero():
    content = pool("AVERAGE_POOL_2D", "int8", (2, 1, 2, 1), (1, 10), (1, 2))
    assert assert_matches(content, np.int8([1, 2, -1, -2]).reshape(2, 1, 2, 1))[0].ravel().tolist() == [2, -2]


def test_an_average_of_the_largest_int16():
    content = pool("AVERAGE_POOL_2D", "int16", (1, 17, 17, 1), (1, 0), (17, 17))
    assert assert_matches(content, np.full((1, 17, 17, 1), 32767, np.int16))[0].item() == 32767


def test_l2_pool_of_zeros():
    assert_matches(pool("L2_POOL_2D", "float32", (1, 2, 2, 3), None, (2, 2)), np.zeros((1, 2, 2, 3), np.float32))


pairs, paddings = st.tuples(st.integers(1, 5), st.integers(1, 5)), st.sampled_from(["SAME", "VALID"])


@given(st.sampled_from(KINDS), pairs, pairs, pairs, st.integers(1, 40), paddings, seeds)
def test_any_pool(kind, kernel, stride, spare, channels, padding, seed):
    shape = (2, *np.add(spare, kernel if padding == "VALID" else 0).tolist(), channels)
    assert_matches(pool(*kind, shape, quantization(kind[1], 1, np.random.default_rng(seed)), kernel, stride, padding))


def pool_3d(operator, x, kernel, stride, padding):
    m, builder = Model(), flexbuffers.Builder()
    with builder.Map():
        builder.String("data_format", "NDHWC")
        builder.String("padding", padding)
        builder.TypedVectorFromElements("ksize", [1, *kernel, 1])
        builder.TypedVectorFromElements("strides", [1, *stride, 1])
    source = m.input(x.shape, x.dtype.name, None if x.dtype.kind == "f" else (0.5, 0))
    return m.build(m.add(f"CUSTOM:{operator}", source, custom_options=bytes(builder.Finish())))


def numpy_pool_3d(operator, x, kernel, stride, padding):
    sizes = np.array(x.shape[1:4])
    total = np.maximum((sizes - 1) // stride * stride + kernel - sizes, 0) * (padding == "SAME")
    amounts = [(0, 0), *zip(total // 2, total - total // 2, strict=True), (0, 0)]
    padded = np.pad(x.astype(np.float64), amounts, constant_values=np.nan)
    cells = np.lib.stride_tricks.sliding_window_view(padded, kernel, (1, 2, 3))
    y = (np.nanmax if operator == "MaxPool3D" else np.nanmean)(cells, (5, 6, 7))
    y = y[:, :: stride[0], :: stride[1], :: stride[2]]
    return (y if x.dtype.kind == "f" else np.trunc(y + np.copysign(0.5, y))).astype(x.dtype)


@pytest.mark.parametrize("operator", ["MaxPool3D", "AveragePool3D"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_pool_3d(operator, dtype):
    arguments = (operator, x := random((2, 5, 6, 7, 3), dtype), (3, 2, 4), (2, 1, 3), "SAME")
    assert_same(tosajit.compile(pool_3d(*arguments))(x), [numpy_pool_3d(*arguments)])


triples = st.tuples(*[st.integers(1, 5)] * 3)


@given(st.sampled_from(["MaxPool3D", "AveragePool3D"]), triples, triples, triples, paddings)
def test_any_pool_3d(operator, kernel, stride, spare, padding):
    x = random((1, *np.add(spare, kernel if padding == "VALID" else 0).tolist(), 2), "int8")
    arguments = (operator, x, kernel, stride, padding)
    assert_same(tosajit.compile(pool_3d(*arguments))(x), [numpy_pool_3d(*arguments)])


@pytest.mark.parametrize("options", [b"\1", b"\xff" * 40, bytes(flexbuffers.Dumps({"padding": [1]}))])
def test_damaged_custom_options(options):
    m = Model()
    with pytest.raises(tosajit.Error, match=r"MaxPool3D .*expected a FlexBuffers map"):
        tosajit.compile(m.build(m.add("CUSTOM:MaxPool3D", m.input((1, 2, 2, 2, 1)), custom_options=options)))
