import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSAJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
