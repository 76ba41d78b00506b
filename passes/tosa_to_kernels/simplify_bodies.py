"""The pass `simplify-bodies`. Each short form is proved by trying every input.

A quantized ADD takes three rescales, but most equal one weighted sum and a shift. Any function of one byte is a table.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tosajit.dialects.elements import I8, I32
from tosajit.dialects.kernel import Expr, Kernel, KernelGraph, Ref, Shape
from tosajit.dialects.kernel.expressions import parameter, substitute
from tosajit.dialects.options import Options
from tosajit.dialects.tosa import arithmetic
from tosajit.passes.base import KernelPass

from .hinges import as_hinge

# Costs, in 32-bit ops.
_TABLE_COST = 10  # of a look-up in registers
_LINEAR_COST = 4
_BYTE_OP_COST = 0.25
_COSTS = {"high_mul": 8, "table": _TABLE_COST, "lookup": 16}

_INEXACT = ("exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "pow", "rsqrt")
_EXACT: dict[str, Callable[..., np.ndarray]] = {
    **{name: function for name, function in arithmetic.ELEMENTWISE.items() if name not in (*_INEXACT, "intdiv")},
    "divide": np.divide,
    "sqrt": np.sqrt,
}
_SPECIAL = ("cast", "zext", "saturate", "high_mul", "table", "lookup")


@dataclass(frozen=True)
class SimplifyBodies(KernelPass):
    """Replace what depends on only one or two bytes by a weighted sum or a table, where that is exact."""

    sums: bool = True
    tables: bool = True
    hinges: bool = True
    """Whether a table that is two straight lines is computed, on a CPU whose shuffles read only 16 entries."""

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        hinges = self.hinges and graph.target.has("sse4.1") and not graph.target.permutes_bytes

        def simplify(kernel: Kernel) -> Kernel:
            if not kernel.body or not any(expr.element is I8 for expr in kernel.ops):
                return kernel
            body = _shorten(kernel.body, kernel.output.shape, self.sums, self.tables)
            return replace(kernel, body=substitute(body, _straightened) if hinges else body)

        graph.update(simplify)


def _straightened(expr: Expr) -> Expr:
    if expr.op == "table" and expr.element is I8 and expr.ref and expr.ref.is_constant:
        return as_hinge(expr.ref.values, expr.arguments[0]) or expr
    return expr


def _shorten(root: Expr, shape: Shape, sums: bool, tables: bool) -> Expr:
    @cache
    def inputs(expr: Expr) -> tuple[Expr, ...] | None:
        """The one or two bytes that decide an expression, as far back as they go. None if there are no such."""
        if _constant(expr) is not None:
            return ()
        known = expr.op in _EXACT or expr.op in _SPECIAL
        if not known or (expr.ref and not expr.ref.is_constant):
            return None
        found: dict[Expr, None] = {}
        for argument in expr.arguments:
            deciding = inputs(argument)
            if argument.element is I8 and (deciding is None or len(deciding) > 1):
                deciding = (argument,)
            if deciding is None:
                return None
            found |= dict.fromkeys(deciding)
        return tuple(found) if len(found) <= 2 else None

    @cache
    def visit(expr: Expr) -> Expr:
        if expr.element is I8 and (deciding := inputs(expr)) and (cost := _cost(expr, deciding)) > _LINEAR_COST:
            grid = np.ix_(*[np.arange(-128, 128, dtype=np.int8)] * len(deciding))
            with np.errstate(all="ignore"):
                wanted = np.broadcast_to(_evaluate(expr, dict(zip(deciding, grid, strict=True))), (256,) * len(grid))
            slopes = [_slope(expr, byte) for byte in deciding]
            if sums and (linear := _linear(wanted, grid, slopes, [visit(byte) for byte in deciding], shape)):
                return linear
            if tables and len(deciding) == 1 and cost > _TABLE_COST:
                return Expr("table", I8, (visit(deciding[0]),), ref=Ref.constant(np.array(wanted)))
        return expr.of(*map(visit, expr.arguments))

    return visit(root)


def _constant(expr: Expr) -> float | None:
    if expr.op == "load" and expr.ref:
        return expr.ref.uniform
    return expr.value if expr.op == "const" and isinstance(expr.value, int | float) else None


def _cost(root: Expr, deciding: tuple[Expr, ...]) -> float:
    seen = set()
    pending = [root]
    while pending:
        if (expr := pending.pop()) not in seen and expr not in deciding and expr.arguments:
            seen.add(expr)
            pending += expr.arguments
    return sum(_COSTS.get(expr.op, _BYTE_OP_COST if expr.element is I8 else 1) for expr in seen)


def _evaluate(expr: Expr, values: dict[Expr, np.ndarray]) -> np.ndarray:
    if expr not in values:
        dtype = expr.element.dtype
        operands = [_evaluate(argument, values) for argument in expr.arguments]
        if not operands:
            y = np.asarray(_constant(expr))
        elif expr.ref:
            y = expr.ref.values[operands[0].astype(np.int64) + 128 * (expr.op == "table")]
        elif expr.op == "high_mul" and isinstance(expr.value, int):
            y = ((operands[0].astype(np.int64) * operands[1] + expr.value) >> 31) + operands[2]
        elif expr.op == "cast":
            y = arithmetic.cast(operands[0], dtype)
        elif expr.op == "zext":
            y = operands[0].astype(f"u{operands[0].itemsize}")
        elif expr.op == "saturate":
            y = np.clip(operands[0], *expr.element.bounds)
        else:
            y = _EXACT[expr.op](*operands)
        values[expr] = np.asarray(y).astype(dtype, copy=False)
    return values[expr]


def _slope(root: Expr, byte: Expr) -> float:
    """The derivative, were there no rounding and no clamping. It is only a guess to try."""

    @cache
    def slope(expr: Expr) -> float:
        if expr is byte or not expr.arguments:
            return float(expr is byte)
        first, *others = expr.arguments
        factor = (_constant(others[0]) if others else None) or 0
        match expr.op:
            case "add" | "sub":
                return slope(first) + slope(others[0]) * (1 if expr.op == "add" else -1)
            case "mul" | "high_mul":
                return slope(first) * factor / (2**31 if expr.op == "high_mul" else 1)
            case "logical_left_shift" | "arithmetic_right_shift":
                return slope(first) * 2.0 ** (min(abs(factor), 64) * (1 if "left" in expr.op else -1))
        return slope(first)

    return slope(root)


def _linear(
    wanted: np.ndarray, grid: tuple[np.ndarray, ...], slopes: list[float], bytes_: list[Expr], shape: Shape
) -> Expr | None:
    """clamp((m1 * a + m2 * b + c) >> n), with the multipliers near the slopes. Each input bounds c from both sides."""
    low, high = int(wanted.min()), int(wanted.max())
    reach = 256 * sum(map(abs, slopes)) + 130
    if low == high or not reach < 2**20:
        return None
    shift = int(np.log2(2**31 / reach))
    floors = wanted.astype(np.int32) << shift
    above, below = wanted > low, wanted < high
    changes = sorted(itertools.product((0, -1, 1), repeat=len(slopes)), key=lambda change: sum(map(abs, change)))
    for change in changes:
        multipliers = [round(slope * 2**shift) + by for slope, by in zip(slopes, change, strict=True)]
        needed = floors - sum(axis.astype(np.int32) * m for axis, m in zip(grid, multipliers, strict=True))
        addend = int(needed[above].max())
        if addend < int(needed[below].min()) + (1 << shift):
            total = parameter(addend, I32, shape)
            for byte, multiplier in zip(bytes_, multipliers, strict=True):
                total = _in_32_bits(byte) * parameter(multiplier, I32, shape) + total
            return (total >> parameter(shift, I32, shape)).saturate(I8).at_least(low).at_most(high)
    return None


def _in_32_bits(byte: Expr) -> Expr:
    """Two comparisons cost less than narrowing and widening again."""
    if byte.op == "saturate" and (wide := byte.arguments[0]).element is I32:
        return wide.at_least(I8.bounds[0]).at_most(I8.bounds[1])
    return byte.to(I32)
