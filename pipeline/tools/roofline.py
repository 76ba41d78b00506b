"""This core's multiply-add limit, as far as our own best kernel reaches it."""

from functools import cache

import numpy as np

from tosajit.dialects.signature import Quantization

from ..request import Request
from ..tflite.importer import import_model
from ..tflite.records import Node, Subgraph, Tensor
from .timing import bound_frame, call_times

# Whole tiles on every target, operands that stay in a 512 KiB cache, and sums so long that storing them is cheap.
_ROWS, _DEPTH, _COLUMNS = 96, 512, 64


@cache
def core_limit(dtype: str) -> float:
    """Gop/s of the fastest call of a matrix product in `float32` or `int8`."""

    def tensor(shape: tuple[int, int], scale: float, data: np.ndarray | None = None) -> Tensor:
        return Tensor("", shape, shape, dtype, Quantization((scale,), (0,)), data, is_variable=False)

    weights = np.random.default_rng(0).integers(-127, 128, (_COLUMNS, _DEPTH)).astype(dtype)
    tensors = [tensor((_ROWS, _DEPTH), 1), tensor((_COLUMNS, _DEPTH), 1, weights), tensor((_ROWS, _COLUMNS), 3000)]
    product = Node("FULLY_CONNECTED", (0, 1, -1), (2,), (), {})
    model = Request.of(import_model([Subgraph(tensors, [product], (0,), (2,), [])]), {"cache": False}).compiled()
    return 2e-9 * _ROWS * _DEPTH * _COLUMNS / min(call_times(bound_frame(model).run, 0.05))
