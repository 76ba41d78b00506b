import numpy as np
import pytest
from models import Model
from one_node import DTYPES, cases, check, check_refused, given_as, noise, run
from reference import assert_matches


@pytest.mark.parametrize("axis", [0, 2, -1, -3])
def test_expand_dims(axis):
    check("EXPAND_DIMS", noise((2, 3)), axis)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_shape(dtype):
    check("SHAPE", noise((2, 3)), dtype=dtype, out_type=dtype.upper())
    assert run("SHAPE", noise(()), dtype=dtype).shape == (0,)


def test_rank():
    check("RANK", noise((2, 3, 1)), dtype="int32")


def test_broadcast_args():
    check("BROADCAST_ARGS", given_as([5, 1, 3], "int32"), [4, 1])
    check("BROADCAST_ARGS", given_as([1], "int64"), given_as([4, 1], "int64"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_broadcast_to(dtype):
    check("BROADCAST_TO", noise((3, 1), dtype), [2, 3, 5])


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int32", "int64", "bool"])
def test_fill(dtype):
    check("FILL", [2, 9], noise((), dtype))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_zeros_like(dtype):
    check("ZEROS_LIKE", noise((2, 5), dtype))


@cases(
    up=np.int32([2, 11, 3]),
    down=np.int32([5, -4, -2]),
    wide=np.int64([0, 2**40, 2**38]),
    tenths=np.float32([0, 1.05, 0.1]),
)
def test_range(case):
    check("RANGE", *case, dtype=case.dtype.name)


def test_empty_range():
    assert run("RANGE", 3, 3, 1, dtype="int32").shape == (0,)


def test_shape_arithmetic_is_done_when_compiling():
    m = Model()
    x = m.input((3, 4, 5))
    sizes = m.add("SHAPE", x, dtype="int32", out_type="INT32")
    rows = m.add("REDUCE_PROD", m.add("SLICE", sizes, [0], [2]), [0], keep_dims=True)
    shape = m.add("CONCATENATION", rows, m.add("GATHER", sizes, [2], axis=0), axis=0)
    assert assert_matches(m.build(m.add("RESHAPE", x, shape)))[0].shape == (12, 5)


def test_a_stale_shape_in_the_file_is_ignored():
    assert run("EXPAND_DIMS", noise((2, 3)), 0, shape=(7, 7)).shape == (1, 2, 3)


def test_refusals():
    check_refused("depends on data", "FILL", given_as([2], "int32"), 1.0, dtype="float32")
    check_refused("depends on data", "RANGE", 0, given_as(5, "int32"), 1)
    check_refused("cannot count from 0 to 5 in steps of -1", "RANGE", 0, 5, -1, dtype="int32")
    check_refused("above the limit", "FILL", [1 << 30, 1 << 30], noise(()))
    check_refused("cannot broadcast", "BROADCAST_TO", noise((3,)), [2, 4])
