"""Ops that compute each element from the elements at the same place."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from ..attributes import NUMPY_TYPES, element_type
from ..errors import require
from . import arithmetic
from .arithmetic import ELEMENTWISE
from .layout import broadcast_shape, widen, with_rank
from .tensor import LOAN, OPERATORS, Tensor, Value, constant, custom, emit, enumerator, exact_constant


def _alike(*values: Value) -> list[Tensor]:
    """Tensors of one element type."""
    elements = list(dict.fromkeys(value.element for value in values if isinstance(value, Tensor)))
    require(len(elements) == 1, f"expected operands of one type, found {' and '.join(elements)}")
    make = constant if LOAN.get() is None else exact_constant
    return [value if isinstance(value, Tensor) else make(value, elements[0]) for value in values]


def _broadcasting(
    name: str,
    operands: Sequence[Tensor],
    element: str | None = None,
    fold: Callable[..., ArrayLike] | None = None,
    extra: Sequence[Tensor] = (),
    **attributes: Any,
) -> Tensor:
    shape = broadcast_shape(*(x.shape for x in operands))
    ranked = [with_rank(x, len(shape)) for x in operands]
    return emit(
        name, [*ranked, *extra], shape, element or operands[-1].element, fold or ELEMENTWISE[name], **attributes
    )


def _unary(name: str, x: Tensor) -> Tensor:
    return _broadcasting(name, [x])


def _binary(name: str, a: Value, b: Value) -> Tensor:
    return _broadcasting(name, _alike(a, b))


abs_, ceil, floor, clz = (partial(_unary, name) for name in ("abs", "ceil", "floor", "clz"))
exp, log, sin, cos, erf = (partial(_unary, name) for name in ("exp", "log", "sin", "cos", "erf"))
tanh, sigmoid, reciprocal, rsqrt = (partial(_unary, name) for name in ("tanh", "sigmoid", "reciprocal", "rsqrt"))
add, sub, maximum, minimum, pow_ = (partial(_binary, name) for name in ("add", "sub", "maximum", "minimum", "pow"))
shift_left = partial(_binary, "logical_left_shift")


def mul(a: Value, b: Value, shift: int = 0) -> Tensor:
    """Integers give an i32. With a shift, the 64-bit product is shifted right with ties up."""
    x, y = _alike(a, b)
    element = "i32" if x.element in ("i8", "i16") else x.element

    def fold(p: np.ndarray, q: np.ndarray, _: np.ndarray) -> ArrayLike:
        return p * q if x.is_float else arithmetic.apply_scale(p, q, shift, False)

    return _broadcasting("mul", [x, y], element, fold, [constant([shift], "i8")])


def divide(a: Value, b: Value) -> Tensor:
    """Integers truncate, and a zero divisor fails the run. TOSA has no float division, so the last bit may differ."""
    x, y = _alike(a, b)
    if x.is_float:
        return x * reciprocal(y)
    require(y.data is None or y.data.all(), "it divides by zero")
    return _binary("intdiv", x, y)


def negate(x: Tensor) -> Tensor:
    zero = constant([0], x.element)
    return _broadcasting("negate", [x], None, lambda a, *_: -a, [zero, zero])


def shift_right(a: Value, b: Value, rounding: bool = False) -> Tensor:
    """An arithmetic shift, which can round with ties up."""
    fold = arithmetic.rounding_shift_right if rounding else None
    return _broadcasting("arithmetic_right_shift", _alike(a, b), None, fold, round=rounding)


def bitwise(kind: str, a: Value, b: Value) -> Tensor:
    x, y = _alike(a, b)
    return _binary(f"{'logical' if x.element == 'i1' else 'bitwise'}_{kind}", x, y)


def invert(x: Tensor) -> Tensor:
    return _unary("logical_not" if x.element == "i1" else "bitwise_not", x)


def compare(name: str, a: Value, b: Value) -> Tensor:
    return _broadcasting(name, _alike(a, b), "i1")


equal = partial(compare, "equal")


def select(condition: Tensor, a: Value, b: Value) -> Tensor:
    """At least one of `a` and `b` is a tensor."""
    return _broadcasting("select", [condition, *_alike(a, b)])


def cast(x: Tensor, element: str) -> Tensor:
    """TOSA's cast: a float rounds to even and saturates, and an integer wraps."""
    if x.element == element:
        return x
    if x.narrow is not None:
        return cast(x.narrow, element)
    if x.data is None:
        if x.element == "i48":
            return cast(emit("cast", [x], x.shape, "i64"), element)
        if element == "i64" and x.element[0] == "i":
            return widen(cast(x, "i32"))
        if x.is_float and element == "i1":
            return ~equal(x, 0)
        if x.element == "i1" and element[0] == "f":
            return cast(cast(x, "i8"), element)
    return emit("cast", [x], x.shape, element, lambda a: arithmetic.cast(a, NUMPY_TYPES[element]))


def bitcast(x: Tensor) -> Tensor:
    """The bits of an f32 as an i32, or the reverse. TOSA has no such op, so it is a `tosa.custom`."""
    require(x.element in ("f32", "i32"), f"expected f32 or i32 to take the bits of, found {x.element}")
    element = "i32" if x.is_float else "f32"
    if x.data is not None:
        return constant(x.data.view(NUMPY_TYPES[element]), element, x.layer)
    return custom("bitcast", [x], [(x.shape, element)])[0]


def clamp(x: Tensor, low: float, high: float, ignore_nan: bool = False) -> Tensor:
    """With `ignore_nan`, NaN gives `low`."""
    if x.element not in ("i8", "i16", "f32"):
        return minimum(maximum(x, low), high)
    kind, number = (ir.FloatAttr, float) if x.is_float else (ir.IntegerAttr, int)
    least, most = (kind.get(element_type(x.element), number(bound)) for bound in (low, high))
    mode = enumerator("nan_mode", "IGNORE") if ignore_nan else None

    def fold(a: np.ndarray) -> ArrayLike:
        return np.clip(np.fmax(a, low) if ignore_nan else a, low, high)

    return emit("clamp", [x], x.shape, x.element, fold, min_val=least, max_val=most, nan_mode=mode)


def table(x: Tensor, entries: Tensor | ArrayLike) -> Tensor:
    """256 entries for an i8, from -128 up. 513 for an i16, which gives an i32 with 7 fraction bits."""
    element = "i8" if x.element == "i8" else "i32"
    entries = entries if isinstance(entries, Tensor) else constant(entries, x.element)
    return emit("table", [x, entries], x.shape, element, arithmetic.table)


def rescale(
    x: Tensor,
    multiplier: ArrayLike,
    shift: ArrayLike,
    element: str,
    *,
    double_round: bool,
    input_zero_point: int = 0,
    output_zero_point: int = 0,
    input_unsigned: bool = False,
    output_unsigned: bool = False,
) -> Tensor:
    """(x - zero point) * multiplier / 2^shift + zero point, saturated. An array applies along the last axis.

    An i48 takes 15-bit multipliers, and anything else 31-bit ones. Only an i8 may have a zero point.
    """
    scale32 = x.element != "i48"
    multipliers = constant(np.ravel(multiplier), "i32" if scale32 else "i16")
    shifts = constant(np.ravel(shift), "i8")
    zero_points = constant([input_zero_point], x.element), constant([output_zero_point], element)

    def fold(a: np.ndarray, m: np.ndarray, s: np.ndarray, *_: np.ndarray) -> ArrayLike:
        centred = (a.astype(f"u{a.itemsize}") if input_unsigned else a).astype(np.int64) - input_zero_point
        bounds = np.iinfo(f"{'u' if output_unsigned else ''}int{element[1:]}")
        return np.clip(arithmetic.apply_scale(centred, m, s, double_round) + output_zero_point, bounds.min, bounds.max)

    return emit(
        "rescale",
        [x, multipliers, shifts, *zero_points],
        x.shape,
        element,
        fold,
        scale32=scale32,
        rounding_mode=enumerator("rounding_mode", "DOUBLE_ROUND" if double_round else "SINGLE_ROUND"),
        per_channel=multipliers.size > 1,
        input_unsigned=input_unsigned,
        output_unsigned=output_unsigned,
    )


OPERATORS.update(add=add, sub=sub, mul=mul, divide=divide, negate=negate, compare=compare)
OPERATORS.update(bitwise=bitwise, invert=invert, shift_left=shift_left, shift_right=shift_right)
