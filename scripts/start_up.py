"""Measure a new process's first result, with a warm cache, beside LiteRT's: python start_up.py MODEL..."""

import os
import statistics
import subprocess
import sys
import time

RUNTIMES = ("ai_edge_litert.interpreter", "tosajit")
ROUNDS = 40

FIRST_RESULT = """
import importlib, sys
import numpy as np

interpreter = importlib.import_module(sys.argv[1]).Interpreter(model_path=sys.argv[2])
interpreter.allocate_tensors()
for x in interpreter.get_input_details():
    interpreter.set_tensor(x["index"], np.zeros(x["shape"], x["dtype"]))
interpreter.invoke()
interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
"""


def measure(runtime: str, model: str) -> tuple[float, float, float]:
    """Seconds elapsed, seconds of CPU time, and peak memory in MiB."""
    start = time.perf_counter()
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(
        [sys.executable, "-c", FIRST_RESULT, runtime, model], env=environment, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{runtime} does not run {model}")
    mebibytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, mebibytes


for model in sys.argv[1:]:
    print(model)
    _, *rounds = ([measure(runtime, model) for runtime in RUNTIMES] for _ in range(ROUNDS + 1))  # one fills the cache
    for runtime, runs in zip(RUNTIMES, zip(*rounds, strict=True), strict=True):
        elapsed, cpu, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"  {runtime:28}{elapsed:6.2f} s elapsed{cpu:6.2f} s of CPU{memory:6.0f} MiB")
    print(f"  ratio of elapsed times {statistics.median(ours[0] / theirs[0] for theirs, ours in rounds):.2f}")
