"""Reductions and scans over axes."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.limits import limits
from tosajit.dialects.tosa import Tensor, idioms

from .node import Node
from .operands import Format, Operand, hold, narrowed, store, stored
from .quantization import centre, fixed_point, multiply_long_sum, saturate
from .registry import ANY, FLOAT, INTEGERS, NUMBERS, QUANTIZED, lowers
from .scattering import neutral


def _axes(x: Tensor, axes: Operand) -> set[int]:
    return {tosa.normalize_axis(axis, x.rank) for axis in axes.integers("the list of axes")} if x.rank else set()


def _shaped(node: Node, reduced: Tensor, x: Tensor, axes: set[int]) -> Tensor:
    keep = node.option("keep_dims", False)
    return tosa.reshape(reduced, [1 if i in axes else size for i, size in enumerate(x.shape) if keep or i not in axes])


def _of_nothing(node: Node, x: Tensor, axes: set[int], value: Tensor) -> Tensor:
    """The result for an empty tensor."""
    return _shaped(node, tosa.broadcast_to(value, [1 if i in axes else n for i, n in enumerate(x.shape)]), x, axes)


def _centred_sum(x: Operand, axes: set[int]) -> Tensor:
    """In i32 if it always fits, else in i64."""
    low, high = (bound - x.zero_point for bound in x.format.bounds)
    count = math.prod(x.shape[axis] for axis in axes)
    if count * min(low, x.format.bounds[0]) < -(2**31) or count * max(high, x.format.bounds[1]) >= 2**31:
        return tosa.reduce("sum", tosa.cast(centre(x), "i64"), axes)
    return tosa.reduce("sum", tosa.cast(x, "i32"), axes) - count * x.zero_point


@lowers("SUM", types=NUMBERS)
def sum_(node: Node, x: Operand, axes: Operand) -> Tensor:
    node.require_one_type(x)
    chosen = _axes(x, axes)
    if x.dtype not in QUANTIZED:
        return _shaped(node, tosa.reduce("sum", x, chosen), x, chosen)
    y = multiply_long_sum(_centred_sum(x, chosen), *fixed_point(x.scale / node.output.scale), node.output)
    return _shaped(node, y, x, chosen)


@lowers("MEAN", types=NUMBERS)
def mean(node: Node, x: Operand, axes: Operand) -> Tensor:
    node.require_one_type(x)
    chosen = _axes(x, axes)
    count = math.prod(x.shape[axis] for axis in chosen)
    if not count:
        return _of_nothing(node, x, chosen, hold(np.array(math.nan if x.is_float else 0), node.output))
    if x.dtype not in QUANTIZED:
        total = tosa.reduce("sum", x if x.is_float else tosa.cast(x, "i64"), chosen)
        return _shaped(node, tosa.cast(total / count, x.element), x, chosen)
    # The division by the count goes into the multiplier, which is first shifted left to keep its precision.
    multiplier, shift = map(int, fixed_point(x.scale / node.output.scale))
    extra = min(count.bit_length() - 1, 32, 62 - shift)
    y = multiply_long_sum(_centred_sum(x, chosen), (multiplier << extra) // count, shift + extra, node.output)
    return _shaped(node, y, x, chosen)


@lowers("REDUCE_MAX", "REDUCE_MIN", types=ANY)
def extreme(node: Node, x: Operand, axes: Operand) -> Tensor:
    node.require_one_type(x)
    chosen, (values,) = _axes(x, axes), narrowed(x)
    greatest, least = ("any", "all") if x.dtype == "bool" else ("max", "min")
    if not x.size and x.dtype != "bool":
        first = neutral("maximum" if node.operator == "REDUCE_MAX" else "minimum", x.element)
        return _of_nothing(node, x, chosen, first)
    y = tosa.reduce(greatest if node.operator == "REDUCE_MAX" else least, values, chosen, ignore_nan=x.is_float)
    return _shaped(node, tosa.cast(y, x.element), x, chosen)


@lowers("REDUCE_ANY", "REDUCE_ALL", types=("bool",))
def quantifier(node: Node, x: Operand, axes: Operand) -> Tensor:
    chosen = _axes(x, axes)
    return _shaped(node, tosa.reduce("any" if node.operator == "REDUCE_ANY" else "all", x, chosen), x, chosen)


@lowers("REDUCE_PROD", types=(*FLOAT, "int8", "int16", *INTEGERS))
def product(node: Node, x: Operand, axes: Operand) -> Tensor:
    node.require_one_type(x)
    chosen = _axes(x, axes)
    if x.is_float or not x.size:
        return _shaped(node, tosa.reduce("product", x, chosen), x, chosen)
    order = sorted(range(x.rank), key=lambda axis: axis not in chosen)
    rows = tosa.reshape(tosa.transpose(x, order), (math.prod(x.shape[axis] for axis in chosen), -1))
    factors = Operand.of(rows, x.format)
    if x.dtype in QUANTIZED and x.format.is_quantized:
        return _shaped(node, _quantized_product(factors, node.output), x, chosen)
    return _shaped(node, store(_integer_product(stored(factors)), node.output), x, chosen)


def _integer_product(rows: Tensor) -> Tensor:
    """TOSA has no product of integers, so the two halves are multiplied until one row is left."""
    while rows.shape[0] > 1:
        half, odd = (rows.shape[0] + 1) // 2, rows.shape[0] % 2
        upper = tosa.pad(tosa.slice_axis(rows, 0, half, half - odd), [(0, odd), (0, 0)], 1)
        rows = tosa.slice_axis(rows, 0, 0, half) * upper
    return rows


def _quantized_product(rows: Operand, output: Format) -> Tensor:
    """Each of the n steps takes the nth root of the whole ratio, in 15 bits, and rounds. So the order is fixed."""
    count = rows.shape[0]
    limits.check("unrolled_steps", count, "the number of steps in a quantized product")
    multiplier, shift = map(int, fixed_point(rows.scale / output.scale ** (1 / count)))
    require(shift > 16, "the scales have a ratio too large for a product")
    multiplier, shift = min((multiplier + (1 << 15)) >> 16, 32767), shift - 16
    y, *others = (centre(Operand.of(tosa.slice_axis(rows, 0, i, 1), rows.format)) for i in range(count))
    for factor in others:
        y = tosa.mul(y, factor * multiplier, shift)
    return saturate(tosa.mul(y, multiplier, shift) + output.zero_point, output)


@lowers("ARG_MAX", "ARG_MIN", types=ANY)
def arg_extreme(node: Node, x: Operand, axis: Operand) -> Tensor:
    """The first among equals. TOSA's ARGMAX takes no wide integers, so those are first compared with their maximum."""
    require(node.output.dtype in INTEGERS, f"expected a result of type int32 or int64, found {node.output.dtype}")
    along, (values,) = axis.integer("the axis"), narrowed(x)
    if node.operator == "ARG_MIN":
        values = -values if x.is_float else ~values
    if x.dtype in INTEGERS:
        values = tosa.equal(values, tosa.reduce("max", values, [along]))
    if values.element == "i1":
        values = tosa.cast(values, "i8")
    index = tosa.argmax(values, along)
    if x.is_float and math.prod(x.shape[along:][1:]) == 1:  # in LiteRT's kernel for rows nothing beats a leading NaN
        first = tosa.reshape(tosa.slice_axis(x, along, 0, 1), index.shape)
        index = tosa.select(tosa.equal(first, first), index, 0)
    return tosa.cast(index, node.output.element)


@lowers("CUMSUM", types=(*FLOAT, *INTEGERS))
def cumsum(node: Node, x: Operand, axis: Operand) -> Tensor:
    along = tosa.normalize_axis(axis.integer("the axis"), x.rank)
    if not x.size:
        return x

    def in_order(y: Tensor) -> Tensor:
        return tosa.reverse(y, 1) if node.option("reverse", False) else y

    terms = in_order(tosa.reshape(x, tosa.around(x.shape, along)))
    if node.option("exclusive", False):
        terms = idioms.moved(terms, 1)
    return tosa.reshape(in_order(idioms.running_sum(terms)), x.shape)
