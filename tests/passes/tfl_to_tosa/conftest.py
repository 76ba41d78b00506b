import zlib

import pytest

from tosajit.dialects import attributes
from tosajit.dialects.tosa import layout, tensor
from tosajit.passes.tfl_to_tosa import quantization


@pytest.fixture(autouse=True)
def _thresholds(request, monkeypatch):
    """Half of the cases, chosen by name, take the paths of large models. test_thresholds.py has the real sizes."""
    if request.path.name != "test_thresholds.py" and zlib.crc32(request.node.name.encode()) % 2:
        monkeypatch.setattr(attributes, "_WORTH_BORROWING", 1)
        monkeypatch.setattr(layout, "_MAX_LIST", 2)
        monkeypatch.setattr(quantization, "_PROVED_AT_ONCE", 2)
        monkeypatch.setattr(tensor, "_FOLD_GROWTH", 8)
