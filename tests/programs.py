"""Helpers for the tests that link C programs."""

import os
import shutil
import subprocess

import emulated
import numpy as np
import pytest
from models import Model
from reference import random


def need_tools(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        reason = f"{' and '.join(missing)} not found: see docs/architecture.md"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def need_machine(name):
    need_tools(*emulated.missing_tools(name))


def run(command, data=b""):
    return subprocess.run(command, input=data, capture_output=True, check=True, timeout=120).stdout


def mixed():
    """An int8 convolution that threads share, and float results that need libm where the CPU cannot round."""
    m = Model()
    image, x = m.input((1, 24, 24, 16), "int8", (0.125, 3), "image"), m.input((37,), name="x")
    weights = m.constant(random((24, 3, 3, 16), "int8"), q=(0.001, 0))
    bias = m.constant(np.zeros(24, np.int32), q=(0.000125, 0))
    window = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    y = m.add("CONV_2D", image, weights, bias, q=(0.25, -10), shape=(1, 24, 24, 24), **window)
    sine = m.add("SIN", x, shape=(37,))
    return m.build(y, sine, m.add("ROUND", x, shape=(37,)), m.add("QUANTIZE", x, dtype="int8", q=(0.5, 0), shape=(37,)))


def mixed_inputs():
    return random((1, 24, 24, 16), "int8"), np.arange(-18, 19, dtype=np.float32) / 4
