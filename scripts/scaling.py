"""How the time and the memory of a compilation grow with a model's nodes and with its weights.

    python scripts/scaling.py [nodes] [weights] [leaks]

Each compilation runs in a new process. Times are CPU times, and memory is the growth of the peak resident size from
after a first, tiny compilation. It needs Linux and the `test` extra.
"""

import gc
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from footprint import peak_bytes, resident_bytes, threads
from models import Model
from reference import random

import tosajit

MB = 1 << 20
WINDOW = {"stride_h": 1, "stride_w": 1, "padding": "SAME", "fused_activation_function": "RELU"}


def residual(nodes: int) -> bytes:
    """Blocks of five int8 nodes, each with weights and scales of its own."""
    m = Model()
    x = m.input((1, 8, 8, 16), "int8", (0.05, 0))
    for block in range(nodes // 5):
        y = x
        q = (0.05 + block * 1e-6, block % 7)
        for operator, shape in (("CONV_2D", (16, 1, 1, 16)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 16))):
            weights = m.constant(random(shape, "int8", block), q=(0.002, 0))
            y = m.add(operator, y, weights, m.constant(random(16, "int32", block), q=(1e-4, 0)), q=q, **WINDOW)
        x = m.add("ADD", x, m.add("MUL", y, m.add("LOGISTIC", y, q=(1 / 256, -128))), q=q)
    return m.build(x)


def wide(nodes: int) -> bytes:
    """Branches whose results are all alive until one node joins them."""
    m = Model()
    x = m.input((4, 16))
    branches = [m.add("FULLY_CONNECTED", x, random((16, 16), seed=i), None) for i in range(nodes - 1)]
    return m.build(m.add("CONCATENATION", *branches, axis=0))


def dense(megabytes: int, dtype: str, layers: int) -> bytes:
    m = Model()
    q = (0.01, 0) if dtype == "int8" else None
    side = int((megabytes * MB / layers / np.dtype(dtype).itemsize) ** 0.5)
    x = m.input((1, side), dtype, q)
    weights = np.resize(random(100_003, dtype), (side, side))
    for layer in range(layers):
        x = m.add("FULLY_CONNECTED", x, m.constant(np.roll(weights, layer + 1), q=q), None)
    return m.build(x)


def _write(path: Path, build: Callable[..., bytes], *arguments: Any) -> None:
    path.write_bytes(build(*arguments))


def _compile(path: Path) -> tuple[float, int]:
    tosajit.compile(residual(5), cache=False)
    memory = resident_bytes()
    start = time.process_time()
    tosajit.compile(path, cache=False)
    return time.process_time() - start, peak_bytes() - memory


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def measure(build: Callable[..., bytes], *arguments: Any) -> tuple[float, float]:
    """Seconds and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        _apart(_write, path := Path(folder) / "model.tflite", build, *arguments)
        seconds, memory = _apart(_compile, path)
    return seconds, memory / MB


def nodes() -> None:
    for build in (residual, wide):
        for count in (500, 1500, 5000):
            seconds, memory = measure(build, count)
            each = f"{1000 * seconds / count:.2f} ms and {1024 * memory / count:.0f} kB a node"
            print(f"{build.__name__:8} {count:5} nodes: {seconds:5.1f} s, {memory:4.0f} MB; {each}", flush=True)


def weights() -> None:
    for dtype, layers in (("float32", 25), ("float32", 1), ("int8", 25), ("int8", 1)):
        for size in (50, 500):
            seconds, memory = measure(dense, size, dtype, layers)
            took = f"{seconds:4.1f} s, {memory:4.0f} MB; {memory / size:.1f} times the file"
            print(f"{dtype:7} {size:3} MB in {layers:2} layers: {took}", flush=True)


def leaks() -> None:
    content = residual(5)
    model = tosajit.compile(content, threads=2, cache=False)
    x = random((1, 8, 8, 16), "int8")
    actions = {"calls": (100_000, lambda: model(x)), "compilations": (200, lambda: _compile_and_drop(content, x))}
    for name, (count, action) in actions.items():
        seen = []
        for _ in range(5):
            for _ in range(count // 4):
                action()
            gc.collect()
            seen.append(f"{resident_bytes() / MB:.1f} MB and {threads()} threads")
        print(f"after a warm-up, and then each quarter of {count:,} {name}: {', '.join(seen)}", flush=True)


def _compile_and_drop(content: bytes, x: np.ndarray) -> None:
    tosajit.compile(content, threads=2, cache=False)(x)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nodes, weights, leaks)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
