"""Where a model's time goes, kernel by kernel."""

import ctypes
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.names import nodes_of

from ..native.code import NativeCode
from ..program import Step
from ..runtime import Frame, NativeModel
from .tables import Table, Tabular
from .timing import bound_frame

_MOST_RUNS = 2000

_READ_COUNTER = """
define i32 @read(ptr %place) nounwind {
  %ticks = call i64 @llvm.readcyclecounter()
  store i64 %ticks, ptr %place
  ret i32 0
}"""


@dataclass(frozen=True)
class KernelTime:
    """One call of a kernel."""

    layers: tuple[str, ...]
    nodes: tuple[int, ...]
    kernel: str
    us: float
    macs: int
    """The multiply-adds in the definition of its convolution or matrix product, or 0 if it is neither."""
    gops: float | None
    """Billions of operations a second, with a multiply-add as two."""
    share: float | None
    """`gops` as a share of the limit of the cores in use."""
    owner: str | None = None
    """The layer whose multiply-adds it computes."""


@dataclass(frozen=True, repr=False)
class Profile(Tabular):
    total_us: float
    kernels: tuple[KernelTime, ...]
    """In the order in which they run."""
    limits: dict[str, float]
    """The Gop/s that one core reaches in `float32` and in `int8`, where the model has such multiply-adds."""

    def to_dict(self) -> dict[str, Any]:
        """What `tosajit profile --json` prints."""
        return asdict(self)

    def chrome_trace(self) -> dict[str, Any]:
        """One typical call in the Trace Event Format, for Perfetto or chrome://tracing. Write it as JSON."""
        events = []
        start = 0.0
        for kernel in self.kernels:
            name = " ".join(kernel.layers) or kernel.kernel
            events.append(
                {"name": name, "ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": kernel.us, "args": asdict(kernel)}
            )
            start += kernel.us
        return {"traceEvents": events, "displayTimeUnit": "ns"}

    def _table(self, top: int | None = None) -> Table:
        """With `top`, only the slowest kernels, slowest first."""
        rows = [
            (
                " ".join(k.layers),
                k.kernel,
                f"{k.us:,.1f}",
                f"{k.us / (self.total_us or 1):.0%}",
                *((f"{k.macs:,}", f"{k.gops:.1f}", f"{k.share:.0%}") if k.gops else ("", "", "")),
            )
            for k in (sorted(self.kernels, key=lambda k: -k.us)[:top] if top else self.kernels)
        ]
        notes = [f"{self.total_us:,.1f} µs in {len(self.kernels)} kernels"]
        notes += [f"One core's measured limit in {dtype} is {gops:.0f} Gop/s" for dtype, gops in self.limits.items()]
        return Table(["Layers", "Kernel", ">µs", ">Time", ">Multiply-adds", ">Gop/s", ">Of limit"], rows, notes)


def measure(model: NativeModel, inputs: Sequence[ArrayLike] | None, seconds: float) -> Profile:
    """Time a model that was compiled with `Options.profiled`."""
    from .roofline import core_limit

    steps = model._program.steps
    limits = {dtype: core_limit(dtype) for dtype in sorted({_arithmetic(step) for step in steps if step.macs})}
    kernels = []
    for step, us in zip(steps, _step_times(model, inputs, seconds), strict=True):
        gops = 2 * step.macs / us / 1000 if step.macs and us else None
        share = gops and gops / (limits[_arithmetic(step)] * model._threads)
        nodes = tuple(nodes_of(step.layers))
        kernels.append(KernelTime(step.layers, nodes, step.kernel, us, step.macs, gops, share, step.owner or None))
    return Profile(sum(kernel.us for kernel in kernels), tuple(kernels), limits)


def _arithmetic(step: Step) -> str:
    return "float32" if "_fma_" in step.kernel else "int8"


def _step_times(model: NativeModel, inputs: Sequence[ArrayLike] | None, seconds: float) -> list[float]:
    """Microseconds for each step: the mean over the middle half of the runs, ranked by their total."""
    frame = cast(Frame, bound_frame(model, inputs))
    runs: list[np.ndarray] = []
    frame.run()
    first_tick, start = _tick(), time.perf_counter()
    while len(runs) < 4 or (time.perf_counter() < start + seconds and len(runs) < _MOST_RUNS):
        frame.ticks[:] = 0
        frame.run()
        runs.append(frame.ticks.copy())
    time.sleep(0.01)  # so that the time between reading the two clocks does not matter
    ticks = _tick() - first_tick
    elapsed = time.perf_counter() - start
    runs.sort(key=np.sum)
    typical = np.mean(runs[len(runs) // 4 : -(len(runs) // 4)], axis=0)
    return [float(step) * 1e6 * elapsed / ticks for step in typical]


def _tick() -> int:
    """The counter that profiled code reads. Its rate is constant, but is stated nowhere."""
    ticks = ctypes.c_int64()
    _counter().function("read")(ctypes.addressof(ticks))
    return ticks.value


@cache
def _counter() -> NativeCode:
    return NativeCode.of_text(_READ_COUNTER)
