#!/usr/bin/env python3
"""Time tosajit, XNNPACK and, if it is installed, OpenVINO, in turns. Print a Markdown table, and draw a chart.

A speed-up is the median, over rounds, of XNNPACK's median time over the other's. Keep the machine quiet.
"""

import argparse
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

import tosajit

ROUNDS = 7
ROUND_SECONDS = 0.06
Call = Callable[[], object]


def models(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from (path.parent / line for line in path.read_text().split()) if path.suffix == ".txt" else [path]


def sample(detail: dict[str, Any]) -> np.ndarray:
    rng = np.random.default_rng(0)
    dtype = np.dtype(detail["dtype"])
    shape = detail["shape"]
    if dtype.kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    return rng.integers(0, 256 if dtype.itemsize < 4 else 2, shape).astype(dtype)  # wider integers are indices


def interpreter(runtime: Any, path: Path, threads: int) -> tuple[Call, list[np.ndarray]]:
    model = runtime.Interpreter(model_path=str(path), num_threads=threads)
    model.allocate_tensors()
    inputs = [sample(detail) for detail in model.get_input_details()]
    for detail, value in zip(model.get_input_details(), inputs, strict=True):
        model.set_tensor(detail["index"], value)
    return model.invoke, inputs


def openvino(path: Path, threads: int, inputs: list[np.ndarray]) -> Call | None:
    """In float32, as the others are. None for a model that it cannot run."""
    import openvino

    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    try:
        request = openvino.Core().compile_model(str(path), "CPU", options).create_infer_request()
        request.infer(inputs)
    except Exception as error:
        print(f"OpenVINO does not run {path.name}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
        return None
    return lambda: request.infer(share_outputs=True)


def median_time(call: Call) -> float:
    time.sleep(0.03)  # for the last runtime's threads to stop spinning
    call()
    times = []
    end = time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(path: Path, threads: int) -> dict[str, tuple[float, float]]:
    """Each runtime's seconds and speed-up."""
    peer, inputs = interpreter(litert, path, threads)
    calls = {"XNNPACK": peer, "tosajit": interpreter(tosajit, path, threads)[0]}
    if importlib.util.find_spec("openvino") and (call := openvino(path, threads, inputs)):
        calls["OpenVINO"] = call
    rounds = [{name: median_time(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {
        name: (statistics.median(r[name] for r in rounds), statistics.median(r["XNNPACK"] / r[name] for r in rounds))
        for name in calls
    }


def draw(speedups: dict[str, dict[str, float]], threads: int, file: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted(speedups["tosajit"], key=speedups["tosajit"].__getitem__)
    figure = Figure(figsize=(8, 1 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(speedups)
    for i, ((runtime, values), colour) in enumerate(zip(speedups.items(), ("#1f6feb", "#b0b8c0"), strict=False)):
        rows = [names.index(name) + 0.4 - (i + 0.5) * height for name in values]
        axes.bar_label(axes.barh(rows, list(values.values()), height, label=runtime, color=colour), fmt=" %.2f", size=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, size=8, parse_math=False)
    axes.set_xlabel(f"Speed-up over XNNPACK, {threads} thread{'s' * (threads > 1)}")
    axes.margins(x=0.08, y=0.01)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(file, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="models, or .txt lists of them")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--chart", type=Path, metavar="FILE.png", help="needs matplotlib")
    arguments = parser.parse_args()
    rivals = ["tosajit", *(["OpenVINO"] if importlib.util.find_spec("openvino") else [])]
    speedups: dict[str, dict[str, float]] = {rival: {} for rival in rivals}
    print("| Model | XNNPACK µs |" + "".join(f" {rival} µs | Speed-up |" for rival in rivals))
    print("|---|--:|" + "--:|--:|" * len(rivals))
    for path in models(arguments.paths):
        results = race(path, arguments.threads)
        cells = [f"{results['XNNPACK'][0] * 1e6:,.1f}"]
        for rival in rivals:
            if rival in results:
                speedups[rival][path.stem] = results[rival][1]
            cells.append(f"{results[rival][0] * 1e6:,.1f} | {results[rival][1]:.2f}" if rival in results else "fails |")
        print(f"| `{path.stem}` | {' | '.join(cells)} |", flush=True)
    means = (f"{statistics.geometric_mean(values.values()):.2f}" if values else "" for values in speedups.values())
    print("| Geometric mean | |" + "".join(f" | **{mean}** |" for mean in means))
    if arguments.chart:
        draw(speedups, arguments.threads, arguments.chart)


if __name__ == "__main__":
    main()
