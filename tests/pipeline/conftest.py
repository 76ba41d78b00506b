import os
import shlex
import shutil
from importlib.util import find_spec

import pytest
from samples import DIGITS

from tosajit import cli


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture
def tosa_tools():
    need(find_spec("tosa_tools"), "the extra 'tosa'")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(path and find_spec("playwright"), "Chromium on the PATH, and playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the demo model as `model.tflite`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "model.tflite")
    return tmp_path


@pytest.fixture
def command(folder, capsys):
    """Runs a command line, and returns its output and its errors."""

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            cli.main(shlex.split(line, comments=True))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed
        return printed

    return run
