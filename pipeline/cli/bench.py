"""`tosajit bench`."""

import statistics
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Annotated

import numpy as np
import typer

from .. import api
from ..request import Settings
from ..sources import read_source
from ..tools.timing import bound_frame, call_times, sample_inputs
from .arguments import Json, ModelPath
from .output import print_json, print_table, printable
from .settings import TUNING, takes

_ROUNDS = 5
_REST = 0.03  # seconds for the other runtime's workers to stop spinning


@takes("input_shapes", "threads", "rounding", *TUNING, "cache")
def bench(
    model: ModelPath,
    settings: Settings,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to time each runtime.")] = 1.0,
    json: Json = False,
) -> None:
    """Measure the median latency, in turns with XNNPACK when LiteRT is installed."""
    source = read_source(model)
    compiled = api.compile(source, **settings)
    threads = settings["threads"]
    inputs = sample_inputs(compiled.inputs)
    runtimes: dict[str, Callable[[], object]] = {"tosajit": bound_frame(compiled, inputs).run}
    note = None
    if source.kind == "tflite" and not find_spec("ai_edge_litert"):
        note = "To compare with XNNPACK: pip install ai-edge-litert"
    elif source.kind == "tflite":
        try:
            runtimes["xnnpack"] = _xnnpack(bytes(source.content), inputs, threads)
        except (ValueError, RuntimeError) as error:
            note = f"LiteRT does not run this model: {error}"

    rounds: dict[str, list[float]] = {name: [] for name in runtimes}
    for _ in range(_ROUNDS):
        for name, call in runtimes.items():
            time.sleep(_REST)
            rounds[name].append(1e6 * statistics.median(call_times(call, seconds / _ROUNDS)))
    medians = {name: statistics.median(times) for name, times in rounds.items()}

    if json:
        print_json({"threads": threads} | {f"{name}_us": us for name, us in medians.items()})
        return
    rows = [(name, f"{us:,.1f}", f"{us / medians['tosajit']:.2f}") for name, us in medians.items()]
    print_table(["Runtime", ">Median µs", ">Relative time"], rows)
    if note:
        print(f"\n{printable(note)}")


def _xnnpack(content: bytes, inputs: Sequence[np.ndarray], threads: int) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    peer = Interpreter(model_content=content, num_threads=threads)
    pairs = list(zip(peer.get_input_details(), inputs, strict=True))
    for detail, value in pairs:
        if tuple(detail["shape"]) != value.shape:
            peer.resize_tensor_input(detail["index"], value.shape)
    peer.allocate_tensors()
    for detail, value in pairs:
        peer.set_tensor(detail["index"], value)
    peer.invoke()
    return lambda: peer.invoke()
