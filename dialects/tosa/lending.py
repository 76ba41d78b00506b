"""Lending the builder to a user's function. A tensor that outlives the loan is refused, and never reaches MLIR."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from ..custom_ops import as_results
from ..errors import require
from .tensor import LOAN, Tensor

T = TypeVar("T", bound=Tensor)


@contextmanager
def lending() -> Iterator[None]:
    """Inside, only the tensors that are made or `lent` inside can be used."""
    token = LOAN.set(object())
    try:
        yield
    finally:
        LOAN.reset(token)


def lent(x: T) -> T:
    """One of our tensors for the function. A constant may be a view of the IR, so it is read-only."""
    data = None if x.data is None else x.data.view()
    if data is not None:
        data.flags.writeable = False
    return replace(x, data=data, narrow=None if x.narrow is None else lent(x.narrow), loan=LOAN.get())


def taken_back(returned: Any, count: int) -> list[Tensor]:
    """What the function returned, as tensors that stay usable after the loan."""
    results = as_results(returned)
    require(len(results) == count, f"expected {count} result{'s' * (count != 1)}, found {len(results)}")
    for result in results:
        require(isinstance(result, Tensor), f"expected a tosa.Tensor as a result, found {type(result).__name__}")
        result.require_current()
    return list(map(_ours, results))


def _ours(x: Tensor) -> Tensor:
    return replace(x, narrow=None if x.narrow is None else _ours(x.narrow), loan=None)
