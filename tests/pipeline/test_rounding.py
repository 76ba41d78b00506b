"""The setting `rounding` reaches the code by each way in."""

import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from models import Model
from reference import resizing

import tosajit

SUMS = np.int8([[5], [-5], [9]])
QUARTERS = {"reference": [1, -1, 2], "micro": [2, -1, 3]}
"""Rounded once, and rounded to halves first."""


def quarter():
    m = Model()
    x, weights = m.input(SUMS.shape, "int8", (1, 0)), m.constant([[1]], "int8", (0.25, 0))
    return m.build(m.add("FULLY_CONNECTED", x, weights, None, shape=SUMS.shape, keep_num_dims=False))


WAYS = {
    "compile": lambda **rounding: tosajit.compile(quarter(), **rounding),
    "lower": lambda **rounding: tosajit.compile(tosajit.lower(quarter(), **rounding)),
    "pickle": lambda **rounding: pickle.loads(pickle.dumps(tosajit.compile(quarter(), **rounding))),
    "tap": lambda **rounding: tosajit.compile(quarter(), **rounding).tap(0),
    "interpreter": lambda **rounding: resizing(tosajit.Interpreter(model_content=quarter(), **rounding)),
    "delegate": lambda **rounding: resizing(
        Interpreter(model_content=quarter(), experimental_delegates=[tosajit.Delegate(**rounding)])
    ),
}


@pytest.mark.parametrize("make", WAYS.values(), ids=WAYS)
def test_each_has_its_own_results_and_its_own_place_in_the_cache(make):
    assert make()(SUMS)[0].ravel().tolist() == QUARTERS["reference"]
    for rounding, expected in QUARTERS.items():
        assert make(rounding=rounding)(SUMS)[0].ravel().tolist() == expected


@pytest.mark.parametrize("rounding", ["Micro", None, ["micro"]])
def test_any_other_is_refused(rounding):
    with pytest.raises(ValueError, match="rounding: expected 'reference' or 'micro', found "):
        tosajit.compile(quarter(), rounding=rounding)
