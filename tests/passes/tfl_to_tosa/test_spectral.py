import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import Model
from reference import assert_matches

import tosajit


def spectrum(shape, lengths):
    m = Model()
    transform = m.add("RFFT2D", m.input(shape), list(lengths), dtype="complex64")
    return m.build(*(m.add(operator, transform, dtype="float32") for operator in ("COMPLEX_ABS", "REAL", "IMAG")))


CASES = {
    "frames": ((5, 1, 400), (1, 512)),
    "cut": ((2, 3, 9, 20), (4, 16)),
    "long": ((300, 1000), (256, 1024)),
    "padded": ((3, 5), (8, 8)),
}


@pytest.mark.parametrize("case", CASES)
def test_rfft2d(case):
    assert_matches(spectrum(*CASES[case]))


def test_lengths_must_be_powers_of_two():
    with pytest.raises(tosajit.Error, match=r"expected two powers of two as the lengths, found \[4, 6\]"):
        tosajit.compile(spectrum((4, 6), (4, 6)))


@given(st.lists(st.integers(2, 12), min_size=2, max_size=4), st.tuples(*[st.sampled_from([2, 4, 8, 32])] * 2))
def test_any_rfft2d(shape, lengths):
    assert_matches(spectrum(shape, lengths))


@pytest.mark.parametrize("length", [2, 4, 8, 16, 1024])
def test_a_loud_frequency_does_not_drown_the_quiet_ones(length):
    x = np.sin(np.arange(length) * 6 * np.pi / length + np.arange(3).reshape(3, 1, 1)).astype(np.float32)
    magnitudes, _, _ = tosajit.compile(spectrum(x.shape, (1, length)))(x)
    np.testing.assert_allclose(magnitudes, np.abs(np.fft.rfft(x.astype(np.float64))), rtol=1e-4, atol=1e-12)
