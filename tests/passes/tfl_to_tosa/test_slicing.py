import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Model
from one_node import cases, check, check_fails, check_refused, given_as, noise, run, tensors
from reference import assert_matches, random

import tosajit


@given(st.data(), tensors(), st.booleans(), st.sampled_from(["int32", "int64"]))
def test_slice(data, x, known, index):
    starts = [data.draw(st.integers(0, whole - 1)) for whole in x.values.shape]
    rests = np.subtract(x.values.shape, starts).tolist()
    sizes = [data.draw(st.sampled_from([*range(1, rest + 1), *[-1] * known])) for rest in rests]
    check("SLICE", x, np.array(starts, index) if known else given_as(starts, index), np.array(sizes, index))


@cases(too_far=[3, 0], negative=[-1, 0], on_a_whole_axis=[0, 1], overflowing=[2**31 - 1, 0])
def test_slice_outside_fails_the_run(case):
    check_fails("Slice:0", "SLICE", noise((4, 3)), given_as(case, "int32"), [2, 3])


def encode(subscripts):
    """The operands and options of STRIDED_SLICE for Python subscripts."""
    masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
    rows = []
    for i, s in enumerate(subscripts):
        if isinstance(s, slice):
            rows.append((s.start or 0, s.stop or 0, s.step or 1))
            masks["begin_mask"] |= (s.start is None) << i
            masks["end_mask"] |= (s.stop is None) << i
        else:
            rows.append((s, s + 1, 1) if isinstance(s, int) else (0, 0, 1))
            masks[{None: "new_axis_mask", ...: "ellipsis_mask"}.get(s, "shrink_axis_mask")] |= 1 << i
    return list(np.int32(rows).T), masks


@cases(
    crop=np.s_[1:, 2:-1, :3],
    every_other=np.s_[:, ::2, 1::2],
    backwards=np.s_[::-1, 5:0:-2, -2::-3],
    beyond_the_ends=np.s_[-9:9, 99:-99:-1],
    step_beyond_the_end=np.s_[:, 1::100],
    index=np.s_[-1, :, 2],
    scalar=np.s_[1, 2, 3],
    ellipsis=np.s_[..., 1],
    new_axes=np.s_[None, 1:, None, ..., None],
    nothing=np.s_[:, 3:1],
)
def test_strided_slice(case):
    operands, masks = encode(case)
    x = noise((3, 7, 8))
    np.testing.assert_array_equal(check("STRIDED_SLICE", x, *operands, **masks), x.values[case])


@settings(max_examples=40)
@given(st.data(), tensors())
def test_drawn_subscripts(data, x):
    bound = st.none() | st.integers(-8, 8)
    slices = st.builds(slice, bound, bound, st.sampled_from([1, 2, 3, -1, -2]))
    subscripts = tuple(data.draw(slices | st.integers(-size, size - 1)) for size in x.values.shape)
    operands, masks = encode(subscripts)
    np.testing.assert_array_equal(run("STRIDED_SLICE", x, *operands, **masks), x.values[subscripts], strict=True)


def test_an_ellipsis_may_stand_for_no_axis():
    """The reference gives it at least one, and so applies the later subscripts to the wrong axes."""
    subscripts, x = np.s_[1, ..., 2:, ::3], noise((3, 7, 8))
    operands, masks = encode(subscripts)
    np.testing.assert_array_equal(run("STRIDED_SLICE", x, *operands, **masks), x.values[subscripts], strict=True)


def test_the_end_as_an_offset():
    check("STRIDED_SLICE", noise((6, 9)), [1, -7], [2, 5], [1, 2], offset=True)


def row_at_run_time(row):
    bounds = given_as([0, row], "int32"), given_as([0, row + 1], "int32")
    return ("STRIDED_SLICE", noise((3, 4, 5)), *bounds, [1, 1]), {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}


@pytest.mark.parametrize("row", [0, 3, -1, -4])
def test_index_at_run_time(row):
    operands, masks = row_at_run_time(row)
    check(*operands, **masks)


@pytest.mark.parametrize("row", [4, -5])
def test_index_outside_fails_the_run(row):
    operands, masks = row_at_run_time(row)
    check_fails("StridedSlice:0", *operands, **masks)


def test_refusals():
    x = noise((4,))
    check_refused("does not fit", "SLICE", x, [2], [3])
    check_refused("depends on data", "SLICE", x, [0], given_as([2], "int32"))
    check_refused("depends on data", "SLICE", x, given_as([2], "int32"), [-1])
    check_refused("depends on data", "STRIDED_SLICE", x, given_as([2], "int32"), [4], [1])
    check_refused("no stride of 0", "STRIDED_SLICE", x, [0], [4], [0])


def moving_window(form, length, step=1):
    m = Model()
    x = m.input((3, 9))
    if form == "vector":
        begin = m.input((2,), "int32")
        end = m.add("ADD", begin, [2, length])
    else:
        place = m.input((), "int32")
        begin = m.add("PACK", 1, place, values_count=2)
        end = m.add("PACK", 3, m.add("SUB", place, -length), values_count=2)
    if form == "sizes":
        return m.build(m.add("SLICE", x, begin, m.add("SUB", end, begin)))
    end = [2, length] if form == "offset" else end
    return m.build(m.add("STRIDED_SLICE", x, begin, end, [1, step], offset=form == "offset"))


@pytest.mark.parametrize("form", ["vector", "packed", "offset"])
@pytest.mark.parametrize(("start", "length", "step"), [(0, 3, 1), (6, 3, 1), (-5, 4, 1), (4, 6, 2), (7, -5, -2)])
def test_a_window_of_fixed_length_at_a_run_time_place(form, start, length, step):
    place = np.array([1, start] if form == "vector" else start, np.int32)
    assert_matches(moving_window(form, length, step), random((3, 9)), place)


def test_sizes_that_are_a_fixed_difference():
    assert_matches(moving_window("sizes", 4), random((3, 9)), np.array(5, np.int32))


@pytest.mark.parametrize("start", [7, -3, -10, 2**31 - 1])
def test_a_window_that_would_be_cut_short_fails_the_run(start):
    with pytest.raises(tosajit.Error, match="StridedSlice"):
        tosajit.compile(moving_window("packed", 3))(random((3, 9)), np.array(start, np.int32))
