"""What each op's operands and attributes imply about its result.

Kernels take their loop bounds from one side of an op and their addresses from the other. MLIR's verifier compares only
some of these, and none for a `tosa.custom`, so an op that would leave its buffers is refused here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.kernel import Shape, View
from tosajit.dialects.limits import limits
from tosajit.dialects.tosa.arithmetic import ELEMENTWISE
from tosajit.dialects.tosa.layout import broadcast_shape

Attributes = dict[str, Any]
Rule = Callable[..., Sequence[int]]
"""From the attributes and the operands' shapes to the result's shape. A shape operand stands for itself."""

_RULES: dict[str, Rule] = {}
_REDUCTIONS = tuple(f"reduce_{kind}" for kind in ("sum", "product", "max", "min", "all", "any"))


def verify(name: str, attributes: Attributes, operands: Sequence[View | Shape], result: View) -> None:
    shapes = [operand.shape if isinstance(operand, View) else operand for operand in operands]
    require(all(view.size for view in (*operands, result) if isinstance(view, View)), "a tensor is empty")
    stated = attributes | {"result": result.shape, "element": result.element}
    _same("a result of shape", _RULES[name](stated, *shapes), result.shape)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _same(what: str, expected: Sequence[int], found: Sequence[int]) -> None:
    if tuple(expected) != tuple(found):
        raise UnsupportedError(f"expected {what} {list(expected)}, found {list(found)}")


def _axis(op: Attributes, x: Shape) -> int:
    require(0 <= op["axis"] < len(x), f"expected an axis of {list(x)}, found {op['axis']}")
    return int(op["axis"])


@_rule(*(ELEMENTWISE.keys() - {"mul", "negate"}), "divide")
def _broadcast(_: Attributes, *operands: Shape) -> Shape:
    return broadcast_shape(*operands)


@_rule("mul")
def _mul(_: Attributes, a: Shape, b: Shape, shift: Shape) -> Shape:
    return broadcast_shape(a, b)


@_rule("identity", "cast", "bitcast", "clamp", "negate", "elu", "round", "sqrt")
def _unchanged(_: Attributes, x: Shape, *parameters: Shape) -> Shape:
    return x


@_rule("table")
def _table(op: Attributes, x: Shape, entries: Shape) -> Shape:
    _same("a table of shape", (256 if op["element"] == "i8" else 513,), entries)
    return x


@_rule("rescale")
def _rescale(op: Attributes, x: Shape, multiplier: Shape, shift: Shape, *_: Shape) -> Shape:
    for found in (multiplier, shift):
        _same("multipliers and shifts of shape", x[-1:] if op["per_channel"] else (1,), found)
    return x


@_rule("const")
def _wide_constant(op: Attributes, words: Shape) -> Shape:
    _same("words of shape", (2 * math.prod(op["result"]),), words)
    return op["result"]


@_rule("reshape")
def _reshape(op: Attributes, x: Shape, _: Shape) -> Shape:
    require(math.prod(x) == math.prod(op["result"]), f"cannot reshape {list(x)} to {list(op['result'])}")
    return op["result"]


@_rule("transpose")
def _transpose(op: Attributes, x: Shape) -> list[int]:
    _same("a permutation of", range(len(x)), sorted(op["perms"]))
    return [x[axis] for axis in op["perms"]]


@_rule("slice")
def _slice(_: Attributes, x: Shape, start: Shape, size: Shape) -> Shape:
    inside = len(start) == len(size) == len(x) and all(0 <= start[i] <= x[i] - size[i] for i in range(len(x)))
    require(inside, f"a slice of size {list(size)} at {list(start)} does not fit in {list(x)}")
    return size


@_rule("reverse")
def _reverse(op: Attributes, x: Shape) -> Shape:
    _axis(op, x)
    return x


@_rule("tile")
def _tile(_: Attributes, x: Shape, multiples: Shape) -> list[int]:
    require(len(multiples) == len(x), f"cannot tile {list(x)} by {list(multiples)}")
    return [size * count for size, count in zip(x, multiples, strict=True)]


@_rule("concat")
def _concat(op: Attributes, first: Shape, *others: Shape) -> Shape:
    axis = _axis(op, first)
    for part in others:
        _same("a part of shape", (*first[:axis], *(part[axis : axis + 1] or (1,)), *first[axis + 1 :]), part)
    return (*first[:axis], sum(part[axis] for part in (first, *others)), *first[axis + 1 :])


@_rule("pad")
def _pad(_: Attributes, x: Shape, padding: Shape, fill: Shape) -> list[int]:
    require(len(padding) == 2 * len(x) and min(padding, default=-1) >= 0, f"cannot pad {list(x)} by {list(padding)}")
    _same("a value to pad with of shape", (1,), fill)
    return [size + sum(padding[2 * axis : 2 * axis + 2]) for axis, size in enumerate(x)]


@_rule("gather")
def _gather(_: Attributes, values: Shape, indices: Shape) -> Shape:
    fits = len(values) == 3 and len(indices) == 2 and values[0] == indices[0]
    require(fits, f"expected values [N, K, C] and indices [N, W], found {list(values)} and {list(indices)}")
    return (*indices, values[2])


@_rule("scatter", "scatter_add", "scatter_mul", "scatter_maximum", "scatter_minimum", "scatter_replace")
def _scatter(op: Attributes, values: Shape, indices: Shape, updates: Shape) -> Shape:
    _same("updates of shape", _gather(op, values, indices), updates)
    return values


@_rule("bilinear")
def _bilinear(op: Attributes, x: Shape, *tables: Shape) -> Shape:
    require(len(x) == len(op["result"]) == 4, f"expected pictures of rank 4, found {list(x)}")
    for position, table in enumerate(tables):
        _same("a table of shape", (1, op["result"][1 + position // 4]), table)
    return x[0], *op["result"][1:3], x[3]


@_rule("block_product")
def _block_product(_: Attributes, x: Shape, weights: Shape, scales: Shape) -> Shape:
    fits = len(x) == 2 and len(weights) == 3 and x[1] == weights[1] * weights[2]
    require(fits, f"expected rows and weights in blocks, found {list(x)} and {list(weights)}")
    _same("scales of shape", (*weights[:2], 1), scales)
    return x[0], weights[0]


@_rule("quantize")
def _quantize(_: Attributes, x: Shape, scale: Shape, zero_point: Shape) -> Shape:
    _same("a scale and a zero point of shape", (1, 1), scale + zero_point)
    return x


@_rule("word_table")
def _word_table(_: Attributes, index: Shape, *planes: Shape) -> Shape:
    for plane in planes:
        _same("a table of shape", (256,), plane)
    return index


@_rule("running_sum")
def _running_sum(_: Attributes, x: Shape) -> Shape:
    require(len(x) == 3, f"expected a tensor of rank 3, found {list(x)}")
    return x


@_rule("top_k")
def _top_k(op: Attributes, x: Shape) -> Shape:
    require(len(x) == len(op["result"]) == 2, f"expected a matrix and its rows' results, found {list(x)}")
    return x[0], min(x[1], op["result"][1])


@_rule(*_REDUCTIONS)
def _reduce(op: Attributes, x: Shape) -> Shape:
    return (*x[: _axis(op, x)], 1, *x[op["axis"] + 1 :])


@_rule("argmax")
def _argmax(op: Attributes, x: Shape) -> Shape:
    return x[: _axis(op, x)] + x[op["axis"] + 1 :]


@_rule("matmul")
def _matmul(_: Attributes, a: Shape, b: Shape, *zero_points: Shape) -> Shape:
    require(a[::2] == b[:2], f"cannot multiply {list(a)} by {list(b)}")
    return (*a[:2], b[2])


def _slide(op: Attributes, x: Shape, window: Shape) -> Shape:
    """The batch, and the number of places along each axis."""
    places = []
    for axis, size in enumerate(x[1:-1]):
        taps, stride, dilation = window[axis], op["stride"][axis], op.get("dilation", (1, 1))[axis]
        padding, span = op["pad"][2 * axis : 2 * axis + 2], (taps - 1) * dilation + 1
        _check_window((taps, stride, dilation, span), padding, least_padding=0)
        places.append((size + sum(padding) - span) // stride + 1)
    return (x[0], *places)


def _check_window(steps: Shape, padding: Shape, least_padding: int) -> None:
    require(min(steps) > 0, f"expected a positive kernel size, stride and dilation, found {min(steps)}")
    require(min(padding) >= least_padding, f"expected padding of {least_padding} or more, found {min(padding)}")
    limits.check("window", max(*steps, *padding), "a window's span, stride, dilation or padding")


def _channels(x: Shape, inputs: int, outputs: int, bias: Shape) -> int:
    require(x[-1] == inputs, f"expected {inputs} input channels, found {x[-1]}")
    require(bias in ((1,), (outputs,)), f"expected a bias of 1 or {outputs} values, found {list(bias)}")
    return outputs


@_rule("conv2d", "conv3d")
def _convolution(op: Attributes, x: Shape, weights: Shape, bias: Shape, *_: Shape) -> Shape:
    return (*_slide(op, x, weights[1:-1]), _channels(x, weights[-1], weights[0], bias))


@_rule("depthwise_conv2d")
def _depthwise(op: Attributes, x: Shape, weights: Shape, bias: Shape, *_: Shape) -> Shape:
    return (*_slide(op, x, weights[:2]), _channels(x, weights[2], weights[2] * weights[3], bias))


@_rule("transpose_conv2d")
def _transposed(op: Attributes, x: Shape, weights: Shape, bias: Shape, *_: Shape) -> Shape:
    sizes = []
    for axis, stride in enumerate(op["stride"]):
        taps, padding = weights[1 + axis], op["out_pad"][2 * axis : 2 * axis + 2]
        _check_window((taps, stride), padding, least_padding=1 - taps)
        sizes.append((x[1 + axis] - 1) * stride + taps + sum(padding))
    return (x[0], *sizes, _channels(x, weights[3], weights[0], bias))


@_rule("max_pool2d", "avg_pool2d")
def _pool(op: Attributes, x: Shape, *_: Shape) -> Shape:
    return (*_slide(op, x, op["kernel"]), x[3])


@_rule("rfft2d")
def _fourier(_: Attributes, x: Shape) -> Shape:
    fits = len(x) == 3 and x[1].bit_count() == x[2].bit_count() == 1
    require(fits, f"expected planes whose height and width are powers of two, found {list(x)}")
    return (*x[:2], x[2] // 2 + 1)


@_rule("resize")
def _resize(_: Attributes, x: Shape, scale: Shape, offset: Shape, border: Shape) -> Shape:
    require(min(scale) > 0, f"expected a positive scale, found {list(scale)}")
    require(max(map(abs, scale + offset + border)) < 1 << 31, "expected a scale, an offset and a border of 32 bits")
    sizes = [((x[1 + i] - 1) * scale[2 * i] - offset[i] + border[i]) // scale[2 * i + 1] + 1 for i in (0, 1)]
    return (x[0], *sizes, x[3])
