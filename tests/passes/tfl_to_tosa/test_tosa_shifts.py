"""TOSA's shifts at their edges, where a folder and compiled code easily part."""

import numpy as np
import pytest
from mlir import ir

import tosajit
from tosajit.dialects import tosa
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.modules import body, create, create_function, new_context


def evaluate(formula, values, opt_level):
    """The formula on an argument, and on a constant with the same values, which folds."""
    x = np.int32(values)
    with new_context(), ir.Location.unknown():
        module, known = ir.Module.create(), tosa.constant(x)
        with ir.InsertionPoint(module.body):
            function = create_function("main", [known.type])
        with ir.InsertionPoint(body(function)):
            computed, folded = formula(tosa.wrap(body(function).arguments[0])), formula(known)
            create("func.return", [computed.use()])
        function.attributes["function_type"] = to_attribute(ir.FunctionType.get([known.type], [computed.type]))
    return tosajit.compile(module, opt_level=opt_level)(x)[0].tolist(), folded.data.tolist()


@pytest.mark.parametrize("opt_level", [0, 2])
def test_a_rounding_shift_by_zero_changes_nothing(opt_level):
    values = [-(2**31), -3, 0, 5, 2**31 - 1]
    assert evaluate(lambda x: tosa.shift_right(x, 0, rounding=True), values, opt_level) == (values, values)
    assert evaluate(lambda x: tosa.shift_right(7, x, rounding=True), [0, 1, 31], opt_level) == ([7, 4, 0],) * 2


@pytest.mark.parametrize("opt_level", [0, 2])
def test_mul_rounds_its_shift(opt_level):
    assert evaluate(lambda x: tosa.mul(x, 1, shift=1), [3, -3], opt_level) == ([2, -1],) * 2


@pytest.mark.parametrize("opt_level", [0, 2])
def test_mul_of_constants_from_another_producer(opt_level):
    text = b"""func.func @main() -> tensor<1xi32> {
      %a = "tosa.const"() {values = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
      %b = "tosa.const"() {values = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
      %shift = "tosa.const"() {values = dense<1> : tensor<1xi8>} : () -> tensor<1xi8>
      %y = tosa.mul %a, %b, %shift : (tensor<1xi32>, tensor<1xi32>, tensor<1xi8>) -> tensor<1xi32>
      return %y : tensor<1xi32>
    }"""
    assert tosajit.compile(text, opt_level=opt_level)()[0].tolist() == [2]
