"""A compilation reads no more of a file than its signature needs."""

from models import Model
from reference import random

import tosajit
from tosajit.tflite import reader


def test_other_signatures_are_left_unread(monkeypatch):
    first = Model()
    for m, operator in (first, "ABS"), (first.subgraph(), "NEG"), (first.subgraph(), "FLOOR"):
        x = m.input((5,))
        m.returns(y := m.add(operator, x))
        m.signature(operator, {"x": x}, {"y": y})
    read, subgraph = [], reader._Reader.subgraph
    monkeypatch.setattr(reader._Reader, "subgraph", lambda *arguments: read.append(1) or subgraph(*arguments))
    model = tosajit.compile(first.build(), signature="NEG", cache=False)
    assert len(read) == 1
    x = random((5,))
    assert (model(x)[0] == -x).all()
