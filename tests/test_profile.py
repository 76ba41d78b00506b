"""What a profile holds, and what is shown while compiling. Nothing here depends on how long anything takes."""

import os
import pty
from contextlib import suppress

import numpy as np
import pytest
from reference import random
from samples import DIGITS, dense, lookup, start_python

import tosajit


@pytest.fixture(scope="module")
def profile():
    return tosajit.profile(DIGITS, seconds=0)


def test_every_node_is_accounted_for(profile):
    assert {node for kernel in profile.kernels for node in kernel.nodes} == set(range(7))
    assert profile.total_us == pytest.approx(sum(kernel.us for kernel in profile.kernels))


def test_multiply_adds_and_rates(profile):
    assert [kernel.macs for kernel in profile.kernels if kernel.macs] == [8 * 8 * 8 * 9, 4 * 4 * 16 * 72, 640]
    assert profile.limits.keys() == {"int8"}
    for kernel in profile.kernels:
        if kernel.macs and kernel.us:
            assert kernel.gops == pytest.approx(2e-3 * kernel.macs / kernel.us)
            assert kernel.share == pytest.approx(kernel.gops / profile.limits["int8"])
        else:
            assert kernel.gops is kernel.share is None


def test_the_trace_has_the_kernels_end_to_end(profile):
    events = profile.chrome_trace()["traceEvents"]
    assert events[0]["name"] == "Convolution2d:0 BoundedReLu:0"
    assert [event["ts"] + event["dur"] for event in events] == list(np.cumsum([k.us for k in profile.kernels]))


def test_it_runs_on_the_given_inputs():
    with pytest.raises(tosajit.Error, match="Gather:0"):
        tosajit.profile(lookup(), [random((4, 3)), np.int32([4])], seconds=0)


def test_an_ordinary_compile_has_no_timing_code():
    assert "readcyclecounter" not in tosajit.lower(dense(), "llvm")


SLOW_COMPILE = """
import threading, tosajit.progress
tosajit.progress.PATIENCE = 0
with tosajit.progress.progress("asm") as observe:
    observe("tfl-to-tosa", "tosa", str)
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
