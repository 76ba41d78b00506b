"""What a profile holds, and what is shown while compiling. Nothing here depends on how long anything takes."""

import itertools
import os
import pty
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from models import Model
from reference import random
from samples import DIGITS, dense, lookup, start_python

import tosajit
from tosajit import runtime
from tosajit.tools import profiling, roofline


@pytest.fixture
def profile(monkeypatch):
    """With planted clocks: the kernels take 10, 20, 30 and so on microseconds, and the core's limit is 100 Gop/s."""

    def run(frame):
        frame.ticks[:] = 30 * np.arange(1, len(frame.ticks) + 1)

    seconds = itertools.chain([0.0], itertools.repeat(1.0))
    monkeypatch.setattr(profiling, "time", SimpleNamespace(perf_counter=seconds.__next__, sleep=lambda _: None))
    monkeypatch.setattr(profiling, "_tick", iter([0, 3_000_000]).__next__)
    monkeypatch.setattr(runtime.Frame, "run", run)
    monkeypatch.setattr(roofline, "core_limit", lambda dtype: 100.0)
    return tosajit.profile(DIGITS, seconds=0)


def test_every_node_is_accounted_for(profile):
    assert {node for kernel in profile.kernels for node in kernel.nodes} == set(range(7))
    times = [10 * (i + 1) for i in range(len(profile.kernels))]
    assert ([kernel.us for kernel in profile.kernels], profile.total_us) == (times, sum(times))


def test_multiply_adds_and_rates(profile):
    multiplying = [kernel for kernel in profile.kernels if kernel.macs]
    assert [kernel.macs for kernel in multiplying] == [8 * 8 * 8 * 9, 4 * 4 * 16 * 72, 640]
    assert [kernel.gops for kernel in multiplying[:2]] == pytest.approx([0.9216, 1.2288])
    assert [kernel.share for kernel in multiplying[:2]] == pytest.approx([0.009216, 0.012288])
    assert profile.limits == {"int8": 100}
    assert all(kernel.gops is kernel.share is None for kernel in profile.kernels if not kernel.macs)


def test_the_trace_has_the_kernels_end_to_end(profile):
    events = profile.chrome_trace()["traceEvents"]
    assert events[0]["name"] == "Convolution2d:0 BoundedReLu:0"
    assert [event["ts"] + event["dur"] for event in events] == list(np.cumsum([k.us for k in profile.kernels]))


@pytest.mark.parametrize("taken", [True, False])
def test_only_the_branch_that_runs_takes_time(taken):
    m = Model()
    for branch in (m.subgraph(), m.subgraph()):
        weights = random((64, 64), seed=branch.index)
        branch.returns(branch.add("FULLY_CONNECTED", branch.input((64, 64)), weights, None, shape=(64, 64)))
    options = {"dtype": "float32", "shape": (64, 64), "then_subgraph_index": 1, "else_subgraph_index": 2}
    content = m.build(m.add("IF", m.input((1,), "bool"), m.input((64, 64)), **options))
    kernels = tosajit.profile(content, [np.array([taken]), random((64, 64))], seconds=0).kernels
    ran = {kernel.layers[0]: kernel.us > 0 for kernel in kernels if kernel.macs}
    assert ran == {"g1/FullyConnected:0": taken, "g2/FullyConnected:0": not taken}


def test_it_runs_on_the_given_inputs():
    with pytest.raises(tosajit.Error, match="Gather:0"):
        tosajit.profile(lookup(), [random((4, 3)), np.int32([4])], seconds=0)


def test_an_ordinary_compile_has_no_timing_code():
    assert "readcyclecounter" not in tosajit.lower(dense(), "llvm")


SLOW_COMPILE = """
import threading, tosajit.compiler.progress
tosajit.compiler.progress.PATIENCE = 0
with tosajit.compiler.progress.progress("asm") as observe:
    observe.after_stage("tosa", str)
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.join()
"""


def test_progress_is_shown_on_a_terminal_only(capfd):
    screen, terminal = pty.openpty()
    for stderr in (None, terminal):
        start_python(SLOW_COMPILE, stderr=stderr, env=os.environ | {"TERM": "xterm"}).communicate()
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux says that the other side is closed
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"compiling to kernels" in shown and capfd.readouterr().err == ""
