"""Comparisons, selection, and operators on booleans and bits."""

import operator
from collections.abc import Callable

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Format, Operand, narrowed, store, stored
from .quantization import Rounding, centre, rescale
from .registry import ANY, BYTES, MOVABLE, NUMBERS, QUANTIZED, UNSIGNED, lowers

_ORDERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
}


def _comparable(a: Operand, b: Operand, rescaled: tuple[str, ...]) -> list[Tensor]:
    """Quantized operands of the types in `rescaled` are compared as real values, rounded to steps of 1/256."""
    require(a.dtype == b.dtype, f"expected operands of one type, found {a.dtype} and {b.dtype}")
    if a.dtype in rescaled and a.format.is_quantized:
        scales = _small_enough(np.array([a.scale, b.scale]), a.format)
        return [rescale(centre(x) << 8, scale, Rounding.DOUBLE) for x, scale in zip((a, b), scales, strict=True)]
    return narrowed(stored(a), stored(b))


def _small_enough(scales: np.ndarray, format: Format) -> np.ndarray:
    """Two scales that give the same order, and with which no real value times 256 overflows."""
    codes = 2 * (format.bounds[1] + 1)
    most = 2**20 / codes
    if scales.max() <= most:
        return scales
    near = np.minimum(scales, scales.min() * codes)  # one step of the larger is still beyond all of the smaller
    return np.asarray(near * (most / near.max()))


@lowers(*_ORDERS, types=NUMBERS)
def order(node: Node, a: Operand, b: Operand) -> Tensor:
    return _ORDERS[node.operator](*_comparable(a, b, BYTES))


@lowers("EQUAL", "NOT_EQUAL", types=ANY)
def equal(node: Node, a: Operand, b: Operand) -> Tensor:
    same = ~(a ^ b) if a.dtype == "bool" else tosa.equal(*_comparable(a, b, QUANTIZED))
    return same if node.operator == "EQUAL" else ~same


@lowers("LOGICAL_AND", "LOGICAL_OR", types=("bool",))
def logical(node: Node, a: Operand, b: Operand) -> Tensor:
    return a & b if node.operator == "LOGICAL_AND" else a | b


@lowers("LOGICAL_NOT", types=("bool",))
def logical_not(node: Node, x: Operand) -> Tensor:
    return ~x


@lowers("SELECT", "SELECT_V2", types=MOVABLE, main=1)
def select(node: Node, condition: Operand, a: Operand, b: Operand) -> Tensor:
    """SELECT matches a vector of conditions with the first axis, and SELECT_V2 with the last."""
    node.require_one_type(a, b)
    require(condition.dtype == "bool", f"expected a condition of type bool, found {condition.dtype}")
    by_row = node.operator == "SELECT" and condition.rank == 1 and a.rank > 1
    chosen = tosa.reshape(condition, condition.shape + (1,) * (a.rank - 1)) if by_row else condition
    return tosa.cast(tosa.select(chosen, *narrowed(a, b)), a.element)


@lowers("BITWISE_XOR", types=(*QUANTIZED, "int32", *UNSIGNED))
def bitwise_xor(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    return a ^ b ^ -128 if a.dtype == "uint8" else a ^ b


@lowers("RIGHT_SHIFT", types=(*QUANTIZED, "int32", *UNSIGNED))
def right_shift(node: Node, x: Operand, places: Operand) -> Tensor:
    node.require_one_type(x, places)
    return store(stored(x) >> tosa.clamp(stored(places), 0, int(x.element[1:]) - 1), node.output)
