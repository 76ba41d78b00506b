"""The pass `lower-bodies`. Each integer carries its range, which removes clamps and checks that cannot trigger."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tosajit.dialects.elements import I1, I32, I48, I64, Element
from tosajit.dialects.kernel import Expr, Kernel, KernelGraph, Pool, Ref, Rescale, Weighted
from tosajit.dialects.kernel.expressions import Range, constant, parameter
from tosajit.dialects.options import Options
from tosajit.dialects.target import Target
from tosajit.passes.base import KernelPass

from .arithmetic import sum_range
from .rescaling import floor_of, rescale

_LONGEST_SHIFT = 62


@dataclass(frozen=True)
class LowerBodies(KernelPass):
    """Spell rescales, clamps and look-ups in the cheapest ops that are exact for the values that can occur."""

    required = True

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        graph.update(lambda kernel: replace(kernel, body=_lower(kernel, graph.target)) if kernel.body else kernel)


def _lower(kernel: Kernel, target: Target) -> Expr:
    lowered: dict[Expr, Expr] = {}
    for expr in kernel.ops:
        operands = [lowered[argument] for argument in expr.arguments]
        if expr.op == "result":
            known = None if expr.is_float or _only_becomes_float(kernel, expr) else _result_range(kernel)
            value = Expr("result", expr.element.in_registers, known=known).to(expr.element)
        elif expr.ref and expr.op == "load":
            value = _load(expr.ref)
        elif isinstance(expr.value, Rescale):
            is_narrowed = target.instruction_set.is_microcontroller and not expr.value.double_round
            form, x = _in_32_bits(expr, operands[0]) if is_narrowed else (expr, operands[0])
            value = rescale(form, expr.value, x, floor_of(kernel, expr))
        else:
            value = _op(expr, operands) if operands else expr
        lowered[expr] = value
    return value


def _in_32_bits(expr: Expr, x: Expr) -> tuple[Expr, Expr]:
    """The rescale of an i48 that fits an i32, as one of that i32. Its multiplier of 16 bits moves to the top of 32."""
    multiplier, shift = (argument.ref for argument in expr.arguments[1:])
    assert multiplier and shift
    fits = x.element is I48 and x.magnitude < 1 << 31 and multiplier.distinct.max() < 1 << 15
    if not fits or shift.distinct.max() > _LONGEST_SHIFT - 16:
        return expr, x
    factors = multiplier.distinct.astype(np.int32) << 16, shift.distinct + 16
    return expr.of(x, *(parameter(each, I32, shift.shape) for each in factors)), x.to(I32)


def _only_becomes_float(kernel: Kernel, result: Expr) -> bool:
    """As a hybrid layer's sums do. Their range would take a sweep over all weights, and decide nothing."""
    return all(expr.op == "cast" and expr.is_float for expr in kernel.ops if result in expr.arguments)


def _result_range(kernel: Kernel) -> Range | None:
    computation = kernel.computation
    if isinstance(computation, Pool):
        cells = computation.window.cells if computation.combiner == "add" else 1
        low, high = kernel.operands["input"].element.bounds
        return low * cells, high * cells
    return sum_range(kernel) if isinstance(computation, Weighted) else None


def _entry_range(ref: Ref) -> Range | None:
    data = ref.buffer.data
    return (int(data.min()), int(data.max())) if data is not None and data.dtype.kind == "i" else None


def _load(ref: Ref) -> Expr:
    value = ref.uniform
    if value is not None and (value or not ref.element.is_float):  # records cannot tell 0.0 from -0.0
        return constant(value, ref.element)
    return Expr("load", ref.element, ref=ref, known=_entry_range(ref))


def _op(expr: Expr, operands: list[Expr]) -> Expr:
    element, x, y = expr.element, operands[0], operands[-1]
    match expr.op:
        case "identity":
            return x
        case "cast":
            return _cast(x, element)
        case "add":
            return x + y
        case "sub":
            return x - y
        case "mul" if y.op == "reciprocal":  # how TOSA spells a division, and a square root
            return x.apply("divide", y.arguments[0])
        case "reciprocal" if x.op == "rsqrt":
            return x.arguments[0].apply("sqrt")
        case "mul":
            return x.to(element) * y.to(element)
        case "shifted_mul" if isinstance(shift := expr.value, int):
            return _shifted_mul(x.to(element), y.to(element), shift)
        case "offset_negate" if isinstance(offset := expr.value, int):
            return (constant(offset, I32) - x.to(I32)).saturate(element)
        case "maximum":
            return x.at_least(y)
        case "minimum":
            return x.at_most(y)
        case "clamp_number":
            return x.apply("maximum_number", operands[1]).at_most(y)
        case "clamp":
            x = x if operands[1].value == -math.inf else x.at_least(operands[1])
            return x if y.value == math.inf else x.at_most(y)
        case "logical_left_shift":
            return x << y
        case "bitwise_and":
            return x & y
        case "arithmetic_right_shift":
            return x >> y
        case "rounding_shift_right":
            return (x >> y) + (x >> (y - 1).at_least(0) & y.at_most(1))
        case "interpolate" if entries := expr.ref:
            index = (x.to(I32) >> 7) + 256
            below, above = (_lookup(entries, i).to(I32) for i in (index, index + 1))
            return (below << 7) + (above - below) * (x.to(I32) & 127)
        case "checked_lookup" if entries := expr.ref:
            return _lookup(entries, x)
    return expr.of(*operands)


def _cast(x: Expr, element: Element) -> Expr:
    """A float that was just clamped keeps those bounds, which spares a look-up its check. The cast itself saturates, so
    a clamp to its own range is idle."""
    to_integer = x.is_float and not element.is_float and element is not I1
    if to_integer and x.op == "minimum" and x.arguments[0].op == "maximum":
        unclamped, lower_bound = x.arguments[0].arguments
        low, high = lower_bound.value, x.arguments[1].value
        least, most = element.bounds
        if (low, high) == (least, most):
            return unclamped.to(element)
        if isinstance(low, float) and isinstance(high, float) and least <= low <= high < most:
            return Expr("cast", element, (x,), known=(min(math.floor(low), 0), max(math.ceil(high), 0)))  # NaN gives 0
    return x.to(element)


def _shifted_mul(x: Expr, y: Expr, shift: int) -> Expr:
    if shift == 31 and x.element is I32:
        return Expr("high_mul", I32, (x, y, constant(0, I32)), value=1 << 30)
    return ((x.to(I64) * y.to(I64) >> shift - 1) + 1 >> 1).to(x.element)


def _lookup(entries: Ref, index: Expr) -> Expr:
    size = entries.shape[0]
    if index.range[0] < 0 or index.range[1] >= size:
        index = Expr("check", index.element, (index,), size, known=(0, size - 1))
    return Expr("lookup", entries.element, (index,), ref=entries, known=_load(entries).known)
