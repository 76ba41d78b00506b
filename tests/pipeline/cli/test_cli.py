"""The commands, run in this process as a shell would run them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference import litert, random
from samples import DIGITS, dense, difference, unsupported

from tosajit import cli

X = random((1, 8), "int8")


@pytest.fixture
def tosajit(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder with a model and its input. Returns what it printed, or its errors."""
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(dense())
    np.save("x.npy", X)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            cli.main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.out + printed.err

    return run


def test_demo(tosajit):
    printed = tosajit("demo")
    assert re.findall(r"(\d) \(\d+\.\d%\)", printed) == ["2", "4", "7"]
    assert re.search(r"tosa\.conv2d.*\n.*kernel\.\w+.*\n.*Convolution2d:2\+BoundedReLu:2", printed)


def test_python_dash_m_reports_without_a_traceback():
    done = subprocess.run([sys.executable, "-m", "tosajit", "run", "absent"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: cannot read 'absent': No such file or directory\n")


@pytest.mark.parametrize("command", [c.callback.__name__ for c in cli.app.registered_commands])
def test_help(tosajit, command):
    assert f"tosajit {command}" in tosajit(f"{command} --help")


@pytest.mark.parametrize("rest", ["", "m.tflite --to linalg", "m.tflite --dump-passes", "m.tflite --shape x=big"])
def test_wrong_usage(tosajit, rest):
    assert "Usage" in tosajit(f"lower {rest}", status=2)


def test_lower_prints_less_than_it_writes(tosajit):
    assert "__elided__" in tosajit("lower m.tflite --to named")
    assert tosajit("lower m.tflite --to named -o out/m.mlir") == ""
    assert "__elided__" not in Path("out/m.mlir").read_text()


def test_dumps(tosajit):
    tosajit(f"lower {DIGITS} --dump-dir dump --dump-passes")
    files = sorted(Path("dump").glob("*.*"))
    stages = ["1-tfl.mlir", "2-named.mlir", "3-tosa.mlir", "4-kernels.mlir", "5-vector.mlir", "6-llvm.ll", "7-asm.s"]
    assert [file.name for file in files] == stages
    assert all("Convolution2d:2" in file.read_text() for file in files[1:])
    assert {"02-name-layers.mlir", "04-tfl-to-tosa.mlir"} < {file.name for file in Path("dump/passes").iterdir()}


def test_a_clamp_bound_edited_by_hand(tosajit):
    tosajit("lower m.tflite --to tosa -o m.mlir")
    Path("m.mlir").write_text(Path("m.mlir").read_text().replace("max_val = 86", "max_val = -5"))
    tosajit("run m.mlir --input x.npy -o y.npz")
    (unedited,) = litert(dense())(X)
    assert unedited.max() > -5
    np.testing.assert_array_equal(np.load("y.npz")["y"], np.minimum(unedited, -5))


def test_opt(tosajit):
    assert re.search(r"tfl-to-tosa +yes +", tosajit("opt --list"))
    tosajit("opt m.tflite --passes name-layers -o m.mlir")
    tosajit("opt m.mlir --passes tfl-to-tosa,func.func(cse,canonicalize{top-down}) -o m.mlir")
    assert "tosa.conv2d" in tosajit("opt m.mlir")
    assert "found 'nonsense'" in tosajit("opt m.mlir --passes nonsense", status=1)


@pytest.mark.parametrize("files", ["a.npy b.npy", "a.npy --input b.npy", "named.npz", "ordered.npz"])
def test_run_takes_inputs_in_order_or_by_name(tosajit, files):
    a, b = random((2, 2, 3))
    Path("m.tflite").write_bytes(difference())
    np.save("a.npy", a), np.save("b.npy", b), np.savez("named.npz", b=b, a=a), np.savez("ordered.npz", a, b)
    assert "float32[2, 3]" in tosajit(f"run m.tflite --input {files} -o out.npz")
    np.testing.assert_array_equal(list(np.load("out.npz").values()), [a - b, b - a])


def test_run_with_another_shape(tosajit):
    np.save("x.npy", X.repeat(3, axis=0))
    assert "expected int8[1, 8], found int8[3, 8]" in tosajit("run m.tflite --input x.npy", status=1)
    tosajit("run m.tflite --input x.npy --shape x=3x8 -o y.npz")
    np.testing.assert_array_equal(np.load("y.npz")["y"], litert(dense())(X)[0].repeat(3, axis=0))


def test_run_refuses_bad_input_files(tosajit):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-2])
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    for name in ("absent.npy", "cut.npy", "objects.npy"):
        assert re.match(f"error: .*{name}", tosajit(f"run m.tflite --input {name}", status=1))


def test_check(tosajit):
    assert "1 of 1 nodes are supported" in tosajit("check m.tflite")
    Path("m.tflite").write_bytes(unsupported())
    nodes = json.loads(tosajit("check m.tflite --json", status=1))["nodes"]
    assert [node["supported"] for node in nodes] == [False, True, False]
    assert {"index": 1, "operator": "NEG", "name": "Neg:1", "reason": None}.items() <= nodes[1].items()


def test_a_models_text_stays_text(tosajit):
    Path("m.tflite").write_bytes(unsupported("[/red]\x1b[2J"))
    for command in ("check", "lower"):
        printed = tosajit(f"{command} m.tflite", status=1)
        assert r"[/red]\x1b[2J" in printed and "\x1b" not in printed


def test_bench(tosajit):
    assert json.loads(tosajit("bench m.tflite --seconds 0 --json")).keys() == {"threads", "tosajit_us", "xnnpack_us"}


def test_profile(tosajit):
    assert "FullyConnected:0 BoundedReLu:0" in tosajit("profile m.tflite --seconds 0 --top 1 --trace trace.json")
    (kernel,) = json.loads(tosajit("profile m.tflite --seconds 0 --json"))["kernels"]
    (event,) = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert kernel["nodes"] == event["args"]["nodes"] == [0]


@pytest.mark.parametrize(
    "line", ["lower m.tflite -o m.tflite", "opt m.tflite -o m.tflite", "run m.tflite -i x.npy -o x.npy"]
)
def test_an_input_is_not_overwritten(tosajit, line):
    assert "which this command reads" in tosajit(line, status=1)
    assert Path("m.tflite").read_bytes() == dense() and (np.load("x.npy") == X).all()


def test_a_failed_write_leaves_the_old_file(tosajit, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    Path("m.mlir").write_text("mine")
    monkeypatch.setattr(os, "fsync", fail)
    assert tosajit("lower m.tflite -o m.mlir", status=1) == "error: cannot write 'm.mlir': No space left on device\n"
    assert Path("m.mlir").read_text() == "mine" and len(list(Path().iterdir())) == 3


def test_writing_keeps_a_link_and_the_permissions(tosajit):
    Path("real.mlir").touch(0o600)
    Path("link.mlir").symlink_to("real.mlir")
    tosajit("lower m.tflite -o link.mlir")
    assert "tosa.conv2d" in Path("real.mlir").read_text() and Path("real.mlir").stat().st_mode & 0o777 == 0o600
