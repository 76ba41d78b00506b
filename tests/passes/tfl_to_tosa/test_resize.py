import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from one_node import QUANTIZED, build, cases, check, check_refused, given_as, noise
from reference import assert_matches

import tosajit

TYPES = ("float32", *QUANTIZED)
OPERATORS = ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
PLAIN, CORNERS, HALF = MODES = {"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}
SIZES = st.tuples(st.integers(1, 30), st.integers(1, 30))


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("dtype", TYPES)
@cases(
    doubled=((5, 6), [10, 12], HALF),
    uneven=((7, 5), [10, 3], PLAIN),
    corners=((5, 4), [17, 13], CORNERS),
    from_one_pixel=((1, 1), [6, 5], CORNERS),
    to_one_pixel=((6, 5), [1, 1], HALF),
    shrunk_beyond_tosa=((40, 3), [2, 4], PLAIN),
)
def test_resize(operator, dtype, case):
    source, target, mode = case
    check(operator, noise((2, *source, 5), dtype), target, **mode)


@pytest.mark.parametrize("operator", OPERATORS)
@settings(max_examples=30)
@given(st.sampled_from(TYPES), SIZES, SIZES, st.sampled_from(MODES), st.sampled_from([1, 3, 16]))
def test_drawn_sizes(operator, dtype, source, target, mode, channels):
    check(operator, noise((1, *source, channels), dtype), list(target), **mode)


@cases(plain=(26, 22, PLAIN), half_pixel=(14, 23, HALF), both=(5, 9, CORNERS | HALF))
def test_nearest_where_float32_and_fractions_differ(case):
    source, target, mode = case
    check("RESIZE_NEAREST_NEIGHBOR", noise((1, source, source, 2)), [target, target], **mode)


def test_plain_loops_repeat_the_edge_before_the_first_pixel():
    content, inputs = build("RESIZE_BILINEAR", noise((1, 3, 3, 2), "int8"), [6, 6], **HALF)
    assert_matches(content, *inputs, opt_level=0)


def test_bilinear_follows_float32_positions_in_a_wide_picture():
    check("RESIZE_BILINEAR", noise((1, 2, 2000, 1)), [2, 1900], **HALF)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("dtype", TYPES[:3])
def test_doubling_is_one_resize(operator, dtype):
    content, _ = build(operator, noise((1, 8, 8, 4), dtype), [16, 16], **HALF)
    text = str(tosajit.lower(tosajit.load(content), to="tosa"))
    assert text.count("tosa.resize") == 1
    assert "tosa.gather" not in text


def test_refusals():
    x = noise((1, 4, 4, 1))
    check_refused("depends on data", "RESIZE_BILINEAR", x, given_as([8, 8], "int32"))
    check_refused("positive height and width", "RESIZE_NEAREST_NEIGHBOR", x, [0, 8])
    check_refused("found both", "RESIZE_BILINEAR", x, [8, 8], **CORNERS, **HALF)
