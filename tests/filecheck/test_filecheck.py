"""Runs the `// RUN:` lines of the files in this folder, as lit would."""

import re
import shlex
import subprocess
from importlib import resources
from pathlib import Path

import pytest

from tosajit import cli
from tosajit.passes.sequence import ON_REQUEST, SEQUENCE

FILES = sorted(Path(__file__).parent.glob("*.mlir"))
FILECHECK = resources.files("llvm") / "bin" / "FileCheck"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, capsys):
    runs = re.findall(r"(?m)^// RUN: tosajit (.*) \| FileCheck (.*)", path.read_text())
    assert runs
    for run in runs:
        ours, theirs = (shlex.split(line.replace("%s", shlex.quote(str(path)))) for line in run)
        with pytest.raises(SystemExit, match=r"^0$"):
            cli.main(ours)
        command = [FILECHECK, "--dump-input=never", *theirs]
        checked = subprocess.run(command, input=capsys.readouterr().out, text=True, capture_output=True)
        assert checked.returncode == 0, checked.stderr


def test_every_pass_has_a_file():
    assert {kind.name() for kind in (*SEQUENCE, *ON_REQUEST)} <= {path.stem for path in FILES}
