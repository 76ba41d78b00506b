import numpy as np
import pytest
from models import Model
from one_node import Input, cases, check, check_each, noise, run
from reference import assert_matches, assert_same, random
from test_control_flow import add_while, below, handle, plus_one, read

import tosajit


def z(*shape, seed=0, constant=False):
    values = random(shape, seed=(seed, 1)) + 1j * random(shape, seed=(seed, 2))
    return Input(np.asarray(values, np.complex64), constant=constant)


@cases(
    reshape=("RESHAPE", [z(2, 3), [6]], {}),
    squeeze=("SQUEEZE", [z(2, 1, 3)], {"squeeze_dims": [-2]}),
    expand=("EXPAND_DIMS", [z(2), -1], {}),
    transpose=("TRANSPOSE", [z(2, 3), [1, 0]], {}),
    tile=("TILE", [z(2, 3), [2, 2]], {}),
    slice=("SLICE", [z(4, 3), [1, 1], [2, -1]], {}),
    strided=("STRIDED_SLICE", [z(5), [4], [0], [-2]], {"begin_mask": 0}),
    mirror=("MIRROR_PAD", [z(3), [[1, 2]]], {"mode": "REFLECT"}),
    broadcast=("BROADCAST_TO", [z(3), [2, 3]], {}),
    fill=("FILL", [[2, 3], z()], {}),
    select=("SELECT_V2", [[True, False, True], z(3), z(3, seed=1, constant=True)], {}),
    update=("DYNAMIC_UPDATE_SLICE", [z(4), z(2, seed=1), [1]], {}),
    lookup=("EMBEDDING_LOOKUP", [[2, 0], z(3, 2)], {}),
    shape=("SHAPE", [z(4, 3)], {"dtype": "int32", "out_type": "INT32"}),
    rank=("RANK", [z(4, 3)], {"dtype": "int32"}),
    mul=("MUL", [z(2, 1, 3), z(4, 1, seed=1)], {}),
    mul_by_a_constant=("MUL", [z(3), z(3, seed=1, constant=True)], {}),
    real=("REAL", [z(2, 3)], {"dtype": "float32"}),
    imaginary=("IMAG", [z(2, 3)], {"dtype": "float32"}),
)
def test_what_the_reference_runs(case):
    operator, operands, options = case
    check(operator, *operands, **options)


def test_what_the_reference_lacks():
    a, b = z(2, 3), z(2, 3, seed=1)
    assert_same([run("CONCATENATION", a, b, axis=-1)], [np.concatenate([a.values, b.values], -1)])
    assert_same([run("GATHER", a, [2, 0], axis=-1)], [a.values[:, [2, 0]]])
    assert_same([run("PAD", a, [[0, 1], [1, 0]])], [np.pad(a.values, [[0, 1], [1, 0]])])


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "uint8", "bool"])
def test_casts(dtype):
    check("CAST", Input(np.complex64([1j, 2.5, 300 - 1j, -3.7])), dtype=dtype)
    check("CAST", noise((5,), dtype), dtype="complex64")


def test_magnitudes_whose_squares_do_not_fit():
    check_each("COMPLEX_ABS", Input(np.complex64([0, 3 + 4j, 3e30 - 4e30j, 3e-30 + 4e-30j, 2e38j])), dtype="float32")


def test_a_loop_and_a_variable():
    m = Model()
    x, resource = m.input((3,), "complex64"), handle(m)
    m.add("ASSIGN_VARIABLE", resource, x, outputs=[])
    operands = [m.constant(0), read(m, resource, x)]
    _, y = add_while(m, operands, below(2), lambda g, i, x: [plus_one(g, i), g.add("MUL", x, x, shape=(3,))])
    assert_same(tosajit.compile(m.build(y))(z(3).values), [z(3).values ** 4])


@pytest.mark.parametrize("stage", ["tfl", "tosa"])
def test_saved_ir_keeps_the_type(stage):
    m = Model()
    content = m.build(m.add("MUL", m.input((3,), "complex64"), z(3, seed=1).values, shape=(3,)))
    saved = tosajit.compile(str(tosajit.lower(content, stage)).encode())
    assert_same(saved(z(3).values), assert_matches(content, z(3).values))
