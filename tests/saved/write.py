"""How the files here were made, by release 0.1.0 (commit 49a4e7e). They stand for what users keep: never write them
again. A later format gets files of its own.

The models come from tests/samples.py, so run this with tests/ on PYTHONPATH, in the folder that gets the files.
"""

import pickle
from pathlib import Path

import numpy as np
import samples
from models import Model
from reference import random

import tosajit


def diagonal(m, x):
    return m.add("MATRIX_SET_DIAG", x, np.float32([1, 2, 3, 4]), shape=(4, 4))


def extreme_scale(m, x):
    codes = m.add("QUANTIZE", x, dtype="int8", q=(1e34, 0), shape=(4, 4))
    return m.add(
        "ADD", x, m.add("DEQUANTIZE", codes, dtype="float32", shape=(4, 4)), shape=(4, 4), pot_scale_int16=False
    )


def mixed(between=diagonal):
    """Two recurrent nodes, with one between them that only LiteRT runs."""
    m = Model()

    def recur(x, seed):
        weights = random((4, 4), seed=seed), random((4, 4), seed=seed + 1), random(4, seed=seed)
        state = m.tensor((4, 4), variable=True)
        return m.add("RNN", x, *weights, state, shape=(4, 4), fused_activation_function="TANH")

    return m.build(recur(between(m, recur(m.input((4, 4)), 1)), 3))


def keep(name, model, calls=0):
    for call in range(calls):
        model(random(model.inputs[0].shape, seed=call))
    Path(f"{name}.pickle").write_bytes(pickle.dumps(model))


for name, make in {"counter": samples.counter, "recurrent": samples.recurrent, "mixed": mixed}.items():
    Path(f"{name}.tflite").write_bytes(make())
Path("extreme.tflite").write_bytes(mixed(extreme_scale))

for name in ("dense", "counter", "recurrent"):
    for stage in ("tfl", "named", "tosa"):
        module = tosajit.lower(f"{name}.tflite", stage)
        tosajit.save(module, f"{name}-{stage}.mlirbc")
        if name != "dense":  # whose text is older still
            tosajit.save(module, f"{name}-{stage}.mlir")
    if name != "counter":  # which has two functions
        tosajit.save(module, f"{name}.tosa")

keep("plain", tosajit.compile("dense.tflite"))
keep("options", tosajit.compile("dense.tflite", threads=2, input_shapes={"features": (3, 8)}, signature="serve"))
keep("plain-loops", tosajit.compile("dense-tosa.mlir", opt_level=0, target="x86-64-v2", cache=False))
keep("recurrent", tosajit.compile("recurrent.tflite"), calls=2)
keep("counter", tosajit.compile("counter.tflite"), calls=2)
keep("peek", tosajit.compile("counter.tflite", signature="peek"))
keep("tapped", tosajit.compile("dense.tflite").tap("FullyConnected:0", 0))
keep("partitioned", tosajit.compile("mixed.tflite", backends=("jit", "litert")), calls=2)
keep("partitioned-tapped", tosajit.compile("mixed.tflite", backends=("jit", "litert")).tap(1, 2), calls=2)
keep("partitioned-extreme", tosajit.compile("extreme.tflite", backends=("jit", "litert")), calls=2)
