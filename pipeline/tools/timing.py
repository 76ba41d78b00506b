"""What the commands that measure time share."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.signature import TensorInfo

from ..model import CompiledModel, Runner


def sample_inputs(infos: Sequence[TensorInfo]) -> list[np.ndarray]:
    """Seeded values. Wide integers are usually indices or lengths, so they are 0 or 1."""
    rng = np.random.default_rng(0)
    arrays = []
    values: np.ndarray
    for info in infos:
        if info.dtype.kind == "f":
            values = rng.uniform(-1, 1, info.shape)
        elif info.dtype.kind == "c":
            values = rng.uniform(-1, 1, info.shape) + 1j * rng.uniform(-1, 1, info.shape)
        elif info.dtype.kind == "b" or info.dtype.itemsize > 2:
            values = rng.integers(0, 2, info.shape)
        else:
            values = rng.integers(np.iinfo(info.dtype).min, np.iinfo(info.dtype).max, info.shape, endpoint=True)
        arrays.append(np.asarray(values, info.dtype))
    return arrays


def bound_frame(model: CompiledModel, inputs: Sequence[ArrayLike] | None = None) -> Runner:
    """A frame that is ready to run, so that no checking or allocation is timed."""
    arrays = model._checked(sample_inputs(model.inputs) if inputs is None else inputs, {})
    frame = model._frame()
    frame.bind(arrays, [np.empty(info.shape, info.dtype) for info in model.outputs])
    return frame


def call_times(call: Callable[[], object], seconds: float) -> list[float]:
    """The times of as many calls as fit in `seconds`, and at least three, after one to warm up."""
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
