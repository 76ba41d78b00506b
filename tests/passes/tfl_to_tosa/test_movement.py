"""Joining, splitting, padding and rearranging."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from one_node import (
    DTYPES,
    QUANTIZED,
    Input,
    cases,
    check,
    check_fails,
    check_refused,
    every,
    given_as,
    noise,
    quantizations,
    shapes,
    tensors,
)

NUMBERS = DTYPES[:-1]


def axis_of(rank):
    return st.integers(-rank, rank - 1)


@given(st.data(), tensors(), st.lists(st.integers(0, 5), min_size=1, max_size=3))
def test_concatenation(data, x, sizes):
    shape = x.values.shape
    axis = data.draw(st.integers(0, len(shape) - 1))
    others = [noise((*shape[:axis], size, *shape[axis + 1 :]), x.values.dtype.name, x.q) for size in sizes]
    check("CONCATENATION", x, *others, axis=axis - len(shape) * data.draw(st.booleans()))


@given(quantizations("uint8"), quantizations("uint8"))
def test_concatenation_rescales_uint8(source, target):
    check("CONCATENATION", every("uint8", target), every("uint8", source), axis=0)


def test_concatenation_of_more_than_a_tosa_list_holds():
    check("CONCATENATION", *(noise((2, 1), seed=seed) for seed in range(70)), axis=1)


@given(st.data(), tensors(shapes(0, 3), NUMBERS), st.integers(1, 3))
def test_pack(data, x, count):
    parts = [noise(x.values.shape, x.values.dtype.name, x.q, seed) for seed in range(count)]
    check("PACK", *parts, axis=data.draw(axis_of(x.values.ndim + 1)), values_count=count)


@given(st.data(), tensors(shapes(longest=4), ("float32", *QUANTIZED, "int32", "bool")))
def test_unpack(data, x):
    axis = data.draw(axis_of(x.values.ndim))
    check("UNPACK", x, axis=axis, num=x.values.shape[axis], results=x.values.shape[axis])


@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED, "int32"])
@pytest.mark.parametrize("axis", [0, -1])
def test_split(dtype, axis):
    check("SPLIT", axis, noise((3, 2, 12), dtype), num_splits=3, results=3)


@cases(stated=[1, 4, 2], inferred=[3, -1, 1], empty_part=[0, 7, 0])
def test_split_v(case):
    check("SPLIT_V", noise((2, 7, 3)), case, 1, num_splits=3, results=3)


def borders(data, limits):
    return [[data.draw(st.integers(0, limit)) for _ in range(2)] for limit in limits]


@given(st.data(), tensors(dtypes=NUMBERS), st.sampled_from([np.int32, np.int64]))
def test_pad(data, x, index):
    check("PAD", x, index(borders(data, [3] * x.values.ndim)))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32"])
@pytest.mark.parametrize("constant", [True, False], ids=["constant", "run_time"])
def test_pad_with_a_value(dtype, constant):
    check("PADV2", noise((2, 3, 4), dtype), [[0, 1], [2, 0], [1, 3]], noise((1,), dtype, constant=constant))


@given(st.data(), tensors(dtypes=NUMBERS), st.sampled_from(["REFLECT", "SYMMETRIC"]))
def test_mirror_pad(data, x, mode):
    check("MIRROR_PAD", x, borders(data, [size - (mode == "REFLECT") for size in x.values.shape]), mode=mode)


@given(st.data(), tensors(shapes(1, 6, 4)))
def test_transpose(data, x):
    check("TRANSPOSE", x, data.draw(st.permutations(range(x.values.ndim))))


def test_transpose_with_negative_axes():
    check("TRANSPOSE", noise((2, 19, 33)), [0, -1, -2])


@given(st.data(), tensors())
def test_tile(data, x):
    check("TILE", x, [data.draw(st.integers(1, 3)) for _ in x.values.shape])


@pytest.mark.parametrize("dtype", DTYPES)
@cases(first=[0], last=[-1], two=[1, 2])
def test_reverse(dtype, case):
    check("REVERSE_V2", noise((2, 3, 19), dtype), case)


@cases(batch_first=(0, 1), time_first=(2, 0))
def test_reverse_sequence(case):
    check("REVERSE_SEQUENCE", noise((4, 4, 4)), given_as([0, 4, 1, 3], "int32"), batch_dim=case[0], seq_dim=case[1])


def test_reverse_sequence_fails_on_a_length_beyond_the_axis():
    for length in (4, -1):
        check_fails("ReverseSequence:0", "REVERSE_SEQUENCE", noise((1, 3)), given_as([length], "int64"), seq_dim=1)


@given(shapes(4, 4, 4), st.integers(1, 3), st.sampled_from(["float32", "int8", "uint8", "int32"]))
def test_space_and_depth(shape, block, dtype):
    n, h, w, c = shape
    check("SPACE_TO_DEPTH", noise((n, h * block, w * block, c), dtype), block_size=block)
    check("DEPTH_TO_SPACE", noise((n, h, w, c * block * block), dtype), block_size=block)


@given(st.data(), tensors(shapes(3, 4), NUMBERS))
def test_space_and_batch(data, x):
    space = x.values.shape[1:-1]
    blocks = [data.draw(st.integers(1, 3)) for _ in space]
    before = [data.draw(st.integers(0, 2)) for _ in space]
    amounts = [[a, -(a + size) % block] for a, size, block in zip(before, space, blocks, strict=True)]
    blocked = check("SPACE_TO_BATCH_ND", x, blocks, amounts)
    assert len(blocked) == len(x.values) * math.prod(blocks)
    np.testing.assert_array_equal(check("BATCH_TO_SPACE_ND", Input(blocked, x.q), blocks, amounts), x.values)


def test_refusals():
    x = noise((1, 3, 4, 2))
    check_refused("scale and zero point", "CONCATENATION", every("int8", (1, 0)), every("int8", (2, 0)), axis=0)
    check_refused("cannot cut an axis of 3", "SPLIT", 1, x, num_splits=2, results=2)
    check_refused("no negative amount", "PAD", noise((3,)), [[-1, 0]])
    check_refused("depends on data", "PAD", noise((3,)), given_as([[1, 0]], "int32"))
    check_refused("at most 2 to mirror, found 3", "MIRROR_PAD", noise((3,)), [[3, 0]], mode="REFLECT")
    check_refused("permutation", "TRANSPOSE", x, [0, 1, 1, 2])
    check_refused("that 2 divides", "SPACE_TO_DEPTH", x, block_size=2)
    check_refused("batch size that 4 divides", "BATCH_TO_SPACE_ND", x, [2, 2], [[0, 0], [0, 0]])
