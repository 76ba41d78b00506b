"""Ops that combine many elements into one: reductions, matrix products, convolutions and pools."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..attributes import NUMPY_TYPES, element_type
from ..errors import require
from .layout import normalize_axis, reshape, slice_
from .tensor import Shape, Tensor, constant, emit, enumerator, i32

_REDUCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "sum": np.sum,
    "product": np.prod,
    "max": np.max,
    "min": np.min,
    "all": np.all,
    "any": np.any,
}
_IGNORING_NAN: dict[str, Callable[..., np.ndarray]] = {"max": np.fmax.reduce, "min": np.fmin.reduce}
_ACCUMULATORS = {"i8": "i32", "i16": "i48"}


def reduce(kind: str, x: Tensor, axes: Iterable[int], ignore_nan: bool = False) -> Tensor:
    """The `sum`, `product`, `max`, `min`, `all` or `any` over some axes, which stay with size 1.

    With `ignore_nan`, a `max` or `min` is NaN only if all its elements are.
    """
    chosen = {normalize_axis(axis, x.rank) for axis in axes}
    kept = [1 if axis in chosen else size for axis, size in enumerate(x.shape)]
    if not x.size:
        require(kind not in ("max", "min") or not math.prod(kept), f"an empty tensor has no {kind}")
        return constant(np.full(kept, kind in ("product", "all")), x.element)
    # Each op takes one axis, so neighbours are merged first.
    groups = [
        (key, math.prod(size for _, size in run))
        for key, run in itertools.groupby(enumerate(x.shape), lambda a: a[0] in chosen)
    ]
    if sum(reduced for reduced, _ in groups) < len(chosen):
        x = reshape(x, [size for _, size in groups])
        chosen = {axis for axis, (reduced, _) in enumerate(groups) if reduced}
    for axis in sorted(chosen):
        x = _reduce_axis(kind, x, axis, ignore_nan)
    return reshape(x, kept)


def _reduce_axis(kind: str, x: Tensor, axis: int, ignore_nan: bool) -> Tensor:
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    if shape == x.shape:
        return x
    fold = (_IGNORING_NAN if ignore_nan else _REDUCTIONS)[kind]
    mode = enumerator("nan_mode", "IGNORE") if ignore_nan else None
    return emit(f"reduce_{kind}", [x], shape, x.element, lambda a: fold(a, axis), axis=i32(axis), nan_mode=mode)


def argmax(x: Tensor, axis: int) -> Tensor:
    """The first index of the largest element, without that axis. NaN never wins."""
    axis = normalize_axis(axis, x.rank)
    require(x.shape[axis], "an empty axis has no largest element")
    return emit(
        "argmax",
        [x],
        x.shape[:axis] + x.shape[axis + 1 :],
        "i32",
        lambda a: np.argmax(np.where(a == a, a, -np.inf) if x.is_float else a, axis),
        axis=i32(axis),
        nan_mode=enumerator("nan_mode", "IGNORE"),
    )


def _zero_points(operands: Sequence[Tensor], values: Sequence[int]) -> list[Tensor]:
    return [constant([value], operand.element) for operand, value in zip(operands, values, strict=True)]


def matmul(a: Tensor, b: Tensor, zero_points: Sequence[int] = (0, 0)) -> Tensor:
    """[N, H, C] times [N, C, W]. An i8 gives an i32 and an i16 an i48."""
    require(a.shape[::2] == b.shape[:2], f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    shape = (*a.shape[:2], b.shape[2])
    element = _ACCUMULATORS.get(a.element, a.element)
    if not a.shape[2]:  # a sum of no products
        return constant(np.broadcast_to(NUMPY_TYPES[element].type(0), shape), element)
    return emit("matmul", [a, b, *_zero_points((a, b), zero_points)], shape, element)


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def __post_init__(self) -> None:
        sound = all(0 < n < 1 << 31 for n in (self.size, self.stride, self.dilation, self.span))
        found = f"{self.size}, {self.stride} and {self.dilation}"
        require(sound, f"expected a positive kernel size, stride and dilation, found {found}")

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def outputs(self, inputs: int) -> int:
        return max(0, (self.before + inputs + self.after - self.span) // self.stride + 1)


def _slide(x: Tensor, windows: Sequence[Window]) -> tuple[Tensor, Shape, Shape]:
    """The input, the output's sizes and the padding. TOSA wants the last window to end where the padded input ends,
    so what no window reads is cut: first from the padding, then from the input."""
    require(x.rank == len(windows) + 2, f"expected an input of rank {len(windows) + 2}, found {list(x.shape)}")
    outputs = []
    kept = []
    padding = []
    for size, window in zip(x.shape[1:-1], windows, strict=True):
        outputs.append(window.outputs(size))
        reach = (outputs[-1] - 1) * window.stride + window.span - window.before
        kept.append(max(0, min(size, reach)))
        padding += [window.before, max(0, reach - size)]
    return slice_(x, (0,) * x.rank, (x.shape[0], *kept, x.shape[-1])), (x.shape[0], *outputs), tuple(padding)


def convolve(
    name: str,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    windows: Sequence[Window],
    zero_points: Sequence[int] = (0, 0),
) -> Tensor:
    """`conv2d` and `conv3d` with weights [out, *kernel, in], or `depthwise_conv2d` with [*kernel, in, multiplier]."""
    x, outer, padding = _slide(x, windows)
    depthwise = name == "depthwise_conv2d"
    channels = math.prod(weights.shape[2:]) if depthwise else weights.shape[0]
    expected = weights.shape[2 if depthwise else -1]
    require(x.shape[-1] == expected, f"expected {expected} input channels, as in the filter, found {x.shape[-1]}")
    return _weighted(
        name,
        (x, weights, bias),
        zero_points,
        (*outer, channels),
        pad=padding,
        stride=tuple(window.stride for window in windows),
        dilation=tuple(window.dilation for window in windows),
    )


def transpose_conv2d(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    stride: Shape,
    out_pad: Shape,
    zero_points: Sequence[int] = (0, 0),
) -> Tensor:
    """Weights are [out, height, width, in]. `out_pad` is top, bottom, left and right; a negative amount crops."""
    sizes = [(x.shape[1 + i] - 1) * stride[i] + weights.shape[1 + i] + sum(out_pad[2 * i : 2 * i + 2]) for i in (0, 1)]
    shape = (x.shape[0], *sizes, weights.shape[0])
    return _weighted("transpose_conv2d", (x, weights, bias), zero_points, shape, stride=stride, out_pad=out_pad)


def _weighted(
    name: str,
    operands: tuple[Tensor, Tensor, Tensor | None],
    zero_points: Sequence[int],
    shape: Shape,
    **attributes: Shape,
) -> Tensor:
    x, weights, bias = operands
    element = _ACCUMULATORS.get(x.element, x.element)
    bias = constant([0], element) if bias is None else bias
    require(bias.size in (1, shape[-1]), f"expected a bias of {shape[-1]} values, found {list(bias.shape)}")
    inputs = [x, weights, reshape(bias, (-1,)), *_zero_points((x, weights), zero_points)]
    return emit(name, inputs, shape, element, acc_type=element_type(element), **attributes)


def _pool(name: str, x: Tensor, windows: Sequence[Window], *operands: Tensor, **attributes: object) -> Tensor:
    x, outer, padding = _slide(x, windows)
    kernel = tuple(window.size for window in windows)
    stride = tuple(window.stride for window in windows)
    shape = (*outer, x.shape[-1])
    return emit(name, [x, *operands], shape, x.element, kernel=kernel, stride=stride, pad=padding, **attributes)


def max_pool2d(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """NaN never wins, as in TFLite."""
    return _pool("max_pool2d", x, windows, nan_mode=enumerator("nan_mode", "IGNORE"))


def avg_pool2d(x: Tensor, windows: Sequence[Window], zero_point: int = 0) -> Tensor:
    """The mean of the cells that are not padding, each less the zero point, plus the zero point."""
    zero = constant([zero_point], x.element)
    return _pool("avg_pool2d", x, windows, zero, zero, acc_type=element_type("f32" if x.is_float else "i32"))


def resize(x: Tensor, mode: str, scale: Shape, offset: Shape, border: Shape) -> Tensor:
    """`BILINEAR` or `NEAREST_NEIGHBOR`. `scale` is the numerator and denominator for y, then for x.

    Bilinear integers come out multiplied by both numerators.
    """
    sizes = [((x.shape[1 + i] - 1) * scale[2 * i] - offset[i] + border[i]) // scale[2 * i + 1] + 1 for i in (0, 1)]
    element = _ACCUMULATORS.get(x.element, x.element) if mode == "BILINEAR" else x.element
    shape = (x.shape[0], *sizes, x.shape[3])
    return emit("resize", [x, scale, offset, border], shape, element, mode=enumerator("resize_mode", mode))
