"""Loops of a known length inside one operator."""

from collections.abc import Callable, Sequence

import numpy as np

from .control import while_loop
from .layout import broadcast_to, gather, reshape, scatter, slice_axis
from .tensor import Tensor, constant

Step = Callable[[Tensor, list[Tensor]], Sequence[Tensor]]
"""From the step's number, an i32 of shape [1, 1], and the values before it, to the values after it."""


def repeat(count: int, step: Step, values: Sequence[Tensor]) -> list[Tensor]:
    zero = constant([[0]], "i32")
    if count <= 1:
        return list(step(zero, list(values)) if count else values)
    return while_loop(
        lambda carried: [reshape(carried[0] < count, ())],
        lambda carried: [carried[0] + 1, *step(carried[0], carried[1:])],
        [zero, *values],
    )[1:]


def blank(count: int, shape: Sequence[int], element: str) -> Tensor:
    """Room for one tensor from each step."""
    return broadcast_to(constant(np.zeros(()), element), (count, *shape))


def take(x: Tensor, index: Tensor) -> Tensor:
    """x[index], for one index that is known to be in range."""
    if index.data is not None:
        return reshape(slice_axis(x, 0, index.data.item(), 1), x.shape[1:])
    row = gather(reshape(x, (1, x.shape[0], -1)), reshape(index, (1, 1)))
    return reshape(row, x.shape[1:])


def put(x: Tensor, index: Tensor, value: Tensor) -> Tensor:
    """x with `value` at one index that is known to be in range."""
    if x.shape[0] == 1:
        return reshape(value, x.shape)
    rows = reshape(x, (1, x.shape[0], -1))
    return reshape(scatter(rows, reshape(index, (1, 1)), reshape(value, (1, 1, -1))), x.shape)
