"""The forms that `compare` takes its inputs in."""

from pathlib import Path

import numpy as np
import pytest
from reference import random
from samples import DIGITS, dense, difference, recurrent

import tosajit
from tosajit.sources import read_source
from tosajit.tools.samples import Samples

A, B = random((6, 3), seed=1), random((6, 3), seed=2)


def each(content, inputs):
    return list(Samples(inputs).each(read_source(content), tosajit.compile(content)))


def test_every_form_gives_the_same_samples(folder):
    pairs = [[A[i : i + 2], B[i : i + 2]] for i in (0, 2, 4)]
    Path("data/more").mkdir(parents=True)
    np.savez("data/1.npz", *pairs[0])
    np.savez("data/more/2.npz", b=B[2:], a=A[2:])
    np.save("a.npy", A)
    np.save("b.npy", B)
    stacked = [A.reshape(3, 2, 3), B.reshape(3, 2, 3)]
    for inputs in ([A, B], stacked, {"b": B, "a": A}, pairs, iter(pairs), "data", [Path("data")], ["a.npy", "b.npy"]):
        np.testing.assert_array_equal(each(difference(), inputs), pairs)


def test_a_single_input_needs_no_list():
    x = random((3, 8), "int8")
    for inputs in (x, [x], [x[:1], x[1:]], list(x[:, None]), ([row] for row in x[:, None])):
        np.testing.assert_array_equal(each(dense(), inputs), x[:, None, None])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([A, B[:4]], "expected as many samples for each input, found 3 for 'a', 2 for 'b'"),
        ([A[:5], B[:5]], r"input 'a': expected float32\[2, 3\], found float32\[5, 3\]"),
        ([A.astype(float), B], "found float64"),
        ([A], "expected 2 inputs"),
        ([A[:0], B[:0]], "expected at least one sample, found none"),
        (iter(()), "expected at least one sample, found none"),
        (7, "expected arrays, files or a folder, found int"),
        ("missing", "cannot read 'missing'"),
    ],
)
def test_bad_inputs(inputs, message):
    with pytest.raises(tosajit.Error, match=message):
        each(difference(), inputs)


def test_a_stray_file_is_named_and_left_out(command):
    Path("data").mkdir()
    Path("data/notes.txt").write_text("none")
    assert "error: data/notes.txt: expected a .npy" in command("compare model.tflite -i data", 1).err
    np.save("data/x.npy", random((3, 8, 8, 1), "int8"))
    printed = command("compare model.tflite -i data")
    assert "note: left out data/notes.txt" in printed.err and f"{3 * 512:,}" in printed.out


def test_the_bar_counts_the_samples_of_a_batch(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    each(DIGITS, random((5, 8, 8, 1), "int8"))
    assert "5/5" in capsys.readouterr().err


def test_each_sample_starts_from_the_first_state():
    assert tosajit.compare(recurrent(), random((3, 3))).matches
    assert tosajit.compare(recurrent(), random((3, 3)), against=recurrent()).worst == ()


def test_the_saved_case_is_the_sample_that_differs(folder):
    def add_instead(module):
        tosajit.Graph(module).replace(0, "ADD")

    b = B * np.float32([0, 0, 1, 1, 1, 1])[:, None]
    comparison = tosajit.compare(difference(), [A, b], passes=[add_instead])
    assert (comparison.first.values, comparison.first.differing) == (18, 12)
    np.testing.assert_array_equal(np.load(comparison.save_first("bug.tflite")[1])["arr_1"], b[2:4])
