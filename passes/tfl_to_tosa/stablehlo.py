"""StableHLO's arithmetic and windows. They work on the stored values, and integers wrap around."""

import operator

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, Window
from tosajit.dialects.tosa.idioms import COMBINERS

from .node import Node
from .operands import Operand, require_kind, store, stored
from .padding import spaced
from .registry import ANY, INTEGERS, QUANTIZED, UNSIGNED, lowers
from .windows import sliding

_COMBINERS = {
    "ADD": "add", "MUL": "mul", "MULTIPLY": "mul", "MAXIMUM": "maximum", "MINIMUM": "minimum",
    "AND": "all", "LOGICAL_AND": "all", "OR": "any", "LOGICAL_OR": "any",
}  # fmt: skip
_REDUCE_FUNCTIONS = {1: "add", 2: "mul", 3: "minimum", 4: "maximum", 5: "all", 6: "any"}


def numbers(x: Operand) -> Tensor:
    """`stored`, with 0 and 1 for a bool."""
    return tosa.cast(x, "i32") if x.dtype == "bool" else stored(x)


def combiner_of(node: Node, option: str) -> str:
    """What the subgraph that an option names does to two values. Like LiteRT, this reads only its operator."""
    operators = node.function.operators(node.option(option, 0))
    if not operators:
        return "replace"
    name = operators[0].removeprefix("STABLEHLO_")
    is_known = len(operators) == 1 and name in _COMBINERS
    require_kind(is_known, f"expected one sum, product, extreme or logical operator in the body, found {operators[:8]}")
    return _COMBINERS[name]


@lowers("STABLEHLO_ADD", "STABLEHLO_MULTIPLY", types=(*ANY, *UNSIGNED))
def add_or_multiply(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    combine = operator.add if node.operator == "STABLEHLO_ADD" else operator.mul
    return store(combine(numbers(a), numbers(b)), node.output)


@lowers("STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM", types=(*ANY, *UNSIGNED))
def extreme(node: Node, a: Operand, b: Operand) -> Tensor:
    """If either float is NaN, the result is the first."""
    node.require_one_type(a, b)
    x, y = numbers(a), numbers(b)
    return store(tosa.select(y > x if node.operator == "STABLEHLO_MAXIMUM" else y < x, y, x), node.output)


@lowers("STABLEHLO_AND", types=("bool", *QUANTIZED, *INTEGERS, *UNSIGNED))
def and_(node: Node, a: Operand, b: Operand) -> Tensor:
    node.require_one_type(a, b)
    return store(stored(a) & stored(b), node.output)


@lowers("STABLEHLO_SHIFT_LEFT", types=("int8", "int16", "int32"))
def shift_left(node: Node, x: Operand, places: Operand) -> Tensor:
    """A shift by a negative amount, or by 32 bits or more, gives 0."""
    node.require_one_type(x, places)
    amount = stored(places)
    return store(tosa.select(tosa.equal(amount & 31, amount), stored(x) << (amount & 31), 0), node.output)


@lowers("STABLEHLO_REDUCE_WINDOW", types=ANY)
def stablehlo_reduce_window(node: Node, x: Operand, first: Operand) -> Tensor:
    """The first value also fills the padding, and the gaps of a dilated input."""
    node.require_one_type(x, first)
    sizes = node.integers("window_dimensions", x.rank)
    strides = node.integers("window_strides", x.rank, default=1)
    dilations = node.integers("window_dilations", x.rank, default=1)
    gaps = [factor - 1 for factor in node.integers("base_dilations", x.rank, default=1)]
    amounts = node.integers("padding", 2 * x.rank, default=0)
    whole = spaced(numbers(x), list(zip(amounts[::2], amounts[1::2], strict=True)), gaps, numbers(first))
    windows = list(map(Window, sizes, strides, dilations))
    return store(_reduce(combiner_of(node, "body_subgraph_index"), whole, numbers(first), windows), node.output)


@lowers("REDUCE_WINDOW", types=ANY)
def reduce_window(node: Node, x: Operand, first: Operand, size: Operand, stride: Operand, dilation: Operand) -> Tensor:
    node.require_one_type(x, first)
    function = node.option("reduce_function", 0)
    require_kind(function in _REDUCE_FUNCTIONS, f"expected a reduce_function from 1 to 6, found {function}")
    lists = [operand.integers("the window") for operand in (size, stride, dilation)]
    require({*map(len, lists)} == {x.rank}, f"expected {x.rank} sizes, strides and dilations, found {lists}")
    return store(_reduce(_REDUCE_FUNCTIONS[function], numbers(x), numbers(first), [*map(Window, *lists)]), node.output)


def _reduce(combiner: str, x: Tensor, first: Tensor, windows: list[Window]) -> Tensor:
    """Along one axis after another. `all` and `any` are the extremes of truth values."""
    require_kind(combiner != "replace", "expected an operator in the body, found none")
    require(first.size == 1, f"expected one first value, found {first.size}")
    if combiner in ("all", "any"):
        x, first = (tosa.cast(tosa.cast(each, "i1"), each.element) for each in (x, first))
    combine = COMBINERS[{"all": "minimum", "any": "maximum"}.get(combiner, combiner)]
    for axis, window in enumerate(windows):
        x = sliding(combine, x, axis, window)
    return combine(x, tosa.reshape(first, ()))
