"""Faults that other TFLite compilers shipped, in elementwise, reducing and moving operators."""

import numpy as np
import pytest
from models import Model
from one_node import Input, all_pairs, check, every, given_as, noise
from reference import assert_matches


def test_reshape_takes_its_shape_from_the_options_or_from_an_input():
    x = noise((2, 3))
    assert check("RESHAPE", x, new_shape=[6]).shape == (6,)
    assert check("RESHAPE", x, [6]).shape == (6,)
    assert check("RESHAPE", x, [6], new_shape=[3, 2]).shape == (6,)


def test_strided_slice_with_a_stride_that_does_not_divide():
    assert check("STRIDED_SLICE", given_as(range(5), "float32"), [0], [5], [2], offset=False).tolist() == [0, 2, 4]


def test_reversal_includes_index_zero():
    y = check("STRIDED_SLICE", given_as(range(4), "float32"), [0], [0], [-1], begin_mask=1, end_mask=1)
    assert y.tolist() == [3, 2, 1, 0]


def test_a_shrunk_axis_ignores_its_stride():
    assert check("STRIDED_SLICE", given_as(range(4), "float32"), [1], [2], [2], shrink_axis_mask=1).tolist() == 1


def test_nearest_with_half_pixel_centres_does_not_shift_the_picture():
    x = noise((1, 4, 5, 3))
    y = check("RESIZE_NEAREST_NEIGHBOR", x, [8, 10], half_pixel_centers=True)
    np.testing.assert_array_equal(y, x.values.repeat(2, 1).repeat(2, 2))


def test_arg_min_with_an_int64_result():
    assert check("ARG_MIN", given_as([[3, -1, 2, -1]], "float32"), 1, dtype="int64", output_type="INT64") == [1]


def test_an_int64_constant_is_not_cut_to_48_bits():
    y = check("GREATER", given_as([2**50, 2**50 + 2, 5], "int64"), np.int64(2**50 + 1), dtype="bool")
    assert y.tolist() == [False, True, False]


def test_floor_div_does_not_truncate():
    assert check("FLOOR_DIV", given_as([-7], "int32"), given_as([2], "int32")) == [-4]


def test_floor_mod_has_the_sign_of_the_divisor():
    y = check("FLOOR_MOD", given_as([7, 7, -7], "float32"), given_as([2, -2, 2], "float32"))
    assert y.tolist() == [1, -1, 1]


def test_explicit_padding_counts_in_an_average():
    m = Model()
    padded = m.add("PAD", m.input((1, 2, 2, 1)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    y = m.add("AVERAGE_POOL_2D", padded, padding="VALID", stride_h=1, stride_w=1, filter_height=3, filter_width=3)
    np.testing.assert_allclose(assert_matches(m.build(y), np.full((1, 2, 2, 1), 9, np.float32))[0], 4, rtol=1e-6)


def test_an_unsigned_zero_point_is_not_sign_extended():
    assert check("QUANTIZE", every("uint8", (0.5, 200)), dtype="int8", q=(0.5, 72))[200] == 72


def test_quantize_rounds_before_it_adds_the_zero_point():
    assert check("QUANTIZE", given_as([1.5, -0.5], "float32"), dtype="int8", q=(1.0, 1)).tolist() == [3, 0]


def test_add_on_all_pairs_with_unequal_scales():
    pairs = all_pairs(every("int8", (0.0235, -7)), every("int8", (0.0611, 30)))
    check("ADD", *pairs, q=(0.0713, 11), fused_activation_function="NONE")


def test_mean_with_unequal_scales_follows_the_integer_rule():
    check("MEAN", noise((999, 3, 3, 1), "int8", (0.037, 3)), [1, 2], q=(0.011, -5), keep_dims=False)


@pytest.mark.parametrize("scale", [0.011, 0.037, 0.09])
def test_tables_are_filled_by_the_integer_algorithm(scale):
    check("HARD_SWISH", every("int8", (scale, -3)), q=(scale / 2, -100))
    check("RSQRT", every("int8", (scale, -128)), q=(0.013, -128))


def test_concatenation_rescales_uint8_inputs():
    ramp = every("uint8").values
    y = check("CONCATENATION", Input(ramp, (0.1, 10)), Input(ramp, (0.2, 10)), axis=0)
    assert (y[20], y[256 + 20]) == (20, 30)
