"""The forms that an NPU runs well are used where they are exact, and only there."""

import re

import pytest
from one_node import all_pairs, build, cases, every, noise
from reference import assert_matches

import tosajit


def checked_ops(operator, *operands, **options):
    """The TOSA ops of a node that matches the reference."""
    content, inputs = build(operator, *operands, **options)
    assert_matches(content, *inputs)
    names = re.findall(r"= tosa\.(\w+)", str(tosajit.lower(content, to="tosa")))
    return [name for name in names if name not in ("const_shape", "reshape", "identity")]


@pytest.mark.parametrize("operator", ["ADD", "SUB"])
@cases(nearest=(0.0235, 0.0713), nudged=(0.009, 0.062), equal=(0.1, 0.13))
def test_a_sum_of_bytes_rescales_each_operand_once(operator, case):
    pairs = all_pairs(every("int8", (0.1, 3)), every("int8", (case[0], -20)))
    ops = checked_ops(operator, *pairs, q=(case[1], 7), pot_scale_int16=False)
    assert ops == ["rescale", "rescale", operator.lower(), "rescale"]


def test_a_sum_that_one_rounding_would_change_keeps_both():
    """Round scales put many sums on a tie."""
    pairs = all_pairs(every("int8", (0.1, 3)), every("int8", (0.001, -20)))
    assert "logical_left_shift" in checked_ops("ADD", *pairs, q=(0.056, 7), pot_scale_int16=False)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_product_has_no_casts(dtype):
    a, b = (noise((99,), dtype, (0.01, 0), seed) for seed in (0, 1))
    ops = checked_ops("MUL", a, b, q=(1.7, 0), fused_activation_function="NONE")
    assert ops == ["rescale", "rescale", "mul", "rescale"]


def test_unsigned_bytes_become_signed_in_one_op():
    assert checked_ops("QUANTIZE", every("uint8", (0.02, 131)), dtype="int8", q=(0.02, 3)) == ["rescale"]


def test_softmax_needs_no_op_that_small_npus_lack():
    ops = checked_ops("SOFTMAX", noise((300, 12), "int8"), q=(1 / 256, -128), beta=1.0)
    assert "table" in ops
    assert not {"gather", "select", "greater", "bitwise_and"} & set(ops)
