"""The TOSA builder, for rewrites and for lowerings in `custom_ops`. docs/reference.md describes it.

A function here checks its arguments, computes its result's shape, and folds constants.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects import tfl
from tosajit.dialects import tosa as builder
from tosajit.dialects.custom_ops import lowering
from tosajit.dialects.errors import Error, InputError, UnsupportedError, require
from tosajit.dialects.signature import TensorInfo
from tosajit.dialects.tosa import Tensor, Window
from tosajit.dialects.tosa.tensor import LOAN
from tosajit.passes.rewriting import Op, rewrite
from tosajit.passes.tfl_to_tosa import quantization
from tosajit.passes.tfl_to_tosa.operands import Format, Operand
from tosajit.passes.tfl_to_tosa.registry import QUANTIZED

__all__ = [
    "Op", "Tensor", "Window", "abs", "argmax", "avg_pool2d", "broadcast_to", "cast", "ceil", "clamp", "concat",
    "constant", "conv2d", "cos", "depthwise_conv2d", "dequantize", "equal", "erf", "exp", "floor", "gather", "log",
    "lowering", "matmul", "max_pool2d", "maximum", "minimum", "pad", "pow", "quantize", "reciprocal", "reduce",
    "rescale", "reshape", "reverse", "rewrite", "rsqrt", "scatter", "select", "sigmoid", "sin", "slice", "table",
    "tanh", "tile", "transpose",
]  # fmt: skip

P = ParamSpec("P")

_ELEMENTS = ("i1", "i8", "i16", "i32", "i48", "i64", "f32")


def _guarded(name: str, function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Our own lowerings know what to pass. Here, whatever does not fit is an error of ours."""

    @wraps(function)
    def guarded(*positional: P.args, **keywords: P.kwargs) -> Tensor:
        if LOAN.get() is None:
            raise InputError(f"tosa.{name}: expected a call from inside a rewrite or a lowering")
        try:
            return function(*positional, **keywords)
        except UnsupportedError as error:
            raise UnsupportedError(f"tosa.{name}: {error}") from None
        except Error:
            raise
        except Exception as error:
            raise UnsupportedError(f"tosa.{name} cannot take these arguments: {error}") from error

    return guarded


def _element(name: Any) -> str:
    require(isinstance(name, str) and name in _ELEMENTS, f"expected one of {', '.join(_ELEMENTS)}, found {name!r}")
    return str(name)


def _constant(values: ArrayLike, element: str | None = None) -> Tensor:
    """By default floats are `f32`, Python's integers `i32`, and other integers as wide as they are."""
    array = np.array(values)
    is_typed = isinstance(values, np.ndarray | np.generic)
    usual = {"b": "i1", "f": "f32", "i": f"i{8 * array.itemsize if is_typed else 32}"}
    return builder.exact_constant(array, _element(element or usual.get(array.dtype.kind)))


def _cast(x: Tensor, element: str) -> Tensor:
    """A float rounds to even and saturates, and an integer wraps."""
    return builder.cast(x, _element(element))


def _clamp(x: Tensor, low: float, high: float) -> Tensor:
    builder.exact_constant([low, high], x.element)  # MLIR aborts on a bound that the type cannot hold
    return builder.clamp(x, low, high)


def _rescale(
    x: Tensor,
    multiplier: ArrayLike,
    shift: ArrayLike,
    element: str,
    *,
    double_round: bool = False,
    input_zero_point: int = 0,
    output_zero_point: int = 0,
) -> Tensor:
    """(x - zero point) * multiplier / 2^shift + zero point, saturated. An array applies along the last axis."""
    builder.exact_constant(multiplier, "i16" if x.element == "i48" else "i32")
    builder.exact_constant(input_zero_point, x.element)
    builder.exact_constant(output_zero_point, _element(element))
    require(np.isin(shift, range(2, 63)).all(), f"expected shifts from 2 to 62, found {shift!r}")
    return builder.rescale(
        x,
        multiplier,
        shift,
        element,
        double_round=double_round,
        input_zero_point=input_zero_point,
        output_zero_point=output_zero_point,
    )


def _convolution(name: str) -> Callable[..., Tensor]:
    def convolve(
        x: Tensor, weights: Tensor, bias: Tensor | None, windows: Sequence[Window], zero_points: Sequence[int] = (0, 0)
    ) -> Tensor:
        return builder.convolve(name, x, weights, bias, windows, zero_points)

    return _guarded(name, convolve)


def _dequantize(x: Tensor) -> Tensor:
    """The real values of a lowering's input. One that is `f32` already stays as it is."""
    if x.is_float:
        return x
    if not isinstance(x, Operand):
        raise UnsupportedError("expected one of a lowering's inputs, since no other tensor has a scale")
    return quantization.dequantize(x)


def _quantize(x: Tensor, like: TensorInfo) -> Tensor:
    """Real values in the format of one of a node's outputs, rounded as by QUANTIZE. For a float output, themselves."""
    require(x.is_float, f"expected f32, found {x.element}")
    if like.dtype.kind == "f":
        return x
    require(like.dtype.name in QUANTIZED, f"cannot quantize to {like.dtype}")
    return quantization.quantize(x, Format.of(tfl.TensorType(like.shape, like.dtype.name, like.quantization)))


abs = _guarded("abs", builder.abs_)
argmax = _guarded("argmax", builder.argmax)
avg_pool2d = _guarded("avg_pool2d", builder.avg_pool2d)
broadcast_to = _guarded("broadcast_to", builder.broadcast_to)
cast = _guarded("cast", _cast)
ceil = _guarded("ceil", builder.ceil)
clamp = _guarded("clamp", _clamp)
concat = _guarded("concat", builder.concat)
constant = _guarded("constant", _constant)
conv2d = _convolution("conv2d")
cos = _guarded("cos", builder.cos)
depthwise_conv2d = _convolution("depthwise_conv2d")
dequantize = _guarded("dequantize", _dequantize)
equal = _guarded("equal", builder.equal)
erf = _guarded("erf", builder.erf)
exp = _guarded("exp", builder.exp)
floor = _guarded("floor", builder.floor)
gather = _guarded("gather", builder.gather)
log = _guarded("log", builder.log)
matmul = _guarded("matmul", builder.matmul)
max_pool2d = _guarded("max_pool2d", builder.max_pool2d)
maximum = _guarded("maximum", builder.maximum)
minimum = _guarded("minimum", builder.minimum)
pad = _guarded("pad", builder.pad)
pow = _guarded("pow", builder.pow_)
quantize = _guarded("quantize", _quantize)
reciprocal = _guarded("reciprocal", builder.reciprocal)
reduce = _guarded("reduce", builder.reduce)
rescale = _guarded("rescale", _rescale)
reshape = _guarded("reshape", builder.reshape)
reverse = _guarded("reverse", builder.reverse)
rsqrt = _guarded("rsqrt", builder.rsqrt)
scatter = _guarded("scatter", builder.scatter)
select = _guarded("select", builder.select)
sigmoid = _guarded("sigmoid", builder.sigmoid)
sin = _guarded("sin", builder.sin)
slice = _guarded("slice", builder.slice_)
table = _guarded("table", builder.table)
tanh = _guarded("tanh", builder.tanh)
tile = _guarded("tile", builder.tile)
transpose = _guarded("transpose", builder.transpose)
