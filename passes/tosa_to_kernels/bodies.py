"""A group's elementwise nodes as one expression."""

import math

from .expressions import Expr, Range, constant, load, type_range
from .fusion import ANCHORS, Group
from .graph import Buffer, Node, Ref
from .rescaling import rescale


def expression(group: Group, result: Range | None = None) -> Expr:
    """What the group stores or reduces. `result` is the range of its anchor's values."""
    values: dict[Buffer, Expr] = {}
    for node in group.nodes:
        if node.name in ANCHORS:
            element = node.output.element
            expr = Expr("result", "i64" if element == "i48" else element, known=result)
            expr = expr.to(element)
        else:
            operands = [values.get(ref.buffer) or load(ref) for ref in node.inputs]
            expr = _node(node, operands, _floor(node, group))
        values[node.output.buffer] = expr
    return expr


def _floor(node: Node, group: Group) -> int | None:
    """The least value that every reader of a node's result clamps it to."""
    readers = [other for other in group.nodes if any(ref.buffer is node.output.buffer for ref in other.inputs)]
    return (
        min((r.attributes["min_val"] for r in readers), default=None)
        if all(r.name == "clamp" for r in readers)
        else None
    )


def _node(node: Node, operands: list[Expr], floor: int | None) -> Expr:
    attributes, element, x, y = node.attributes, node.output.element, operands[0], operands[-1]
    ignores_nan = attributes.get("nan_mode") == "IGNORE" and x.is_float
    match node.name:
        case "identity" | "reduce":
            return x
        case "cast":
            return _cast(x, element)
        case "rescale":
            return rescale(x, attributes, element, node.output.shape, floor)
        case "add":
            return x + y
        case "sub":
            return x - y
        case "mul" if y.op == "reciprocal":  # how TOSA spells a division, and a square root
            return x.apply("divide", y.arguments[0])
        case "reciprocal" if x.op == "rsqrt":
            return x.arguments[0].apply("sqrt")
        case "mul":
            return _mul(x.to(element), y.to(element), attributes["shift"])
        case "negate" if element in ("i8", "i16"):
            return (constant(attributes["offset"], "i32") - x.to("i32")).saturate(element)
        case "maximum" | "minimum" if ignores_nan:
            return x.apply(f"{node.name}_number", y)
        case "maximum":
            return x.at_least(y)
        case "minimum":
            return x.at_most(y)
        case "clamp" if ignores_nan:
            return x.apply("maximum_number", attributes["min_val"]).at_most(attributes["max_val"])
        case "clamp":
            x = x if attributes["min_val"] == -math.inf else x.at_least(attributes["min_val"])
            return x if attributes["max_val"] == math.inf else x.at_most(attributes["max_val"])
        case "logical_left_shift":
            return x << y
        case "bitwise_and":
            return x & y
        case "arithmetic_right_shift":
            return (x >> y) + (x >> (y - 1).at_least(0) & y.at_most(1)) if attributes["round"] else x >> y
        case "table" if x.element == "i8":
            return Expr("table", element, (x,), attributes["table"])
        case "table":
            index, entries = (x.to("i32") >> 7) + 256, attributes["table"]
            below, above = (_lookup(entries, i).to("i32") for i in (index, index + 1))
            return (below << 7) + (above - below) * (x.to("i32") & 127)
        case "lookup":
            return _lookup(attributes["table"], x)
    return Expr(node.name, element, tuple(operands))


def _cast(x: Expr, element: str) -> Expr:
    """A float that was just clamped keeps those bounds, which spares a look-up its check. The cast itself saturates, so
    a clamp to its own range is idle."""
    if x.is_float and element[0] == "i" and element != "i1" and x.op == "minimum" and x.arguments[0].op == "maximum":
        low, high = x.arguments[0].arguments[1].value, x.arguments[1].value
        least, most = type_range(element)
        if (low, high) == (least, most):
            return x.arguments[0].arguments[0].to(element)
        if isinstance(low, float) and isinstance(high, float) and least <= low <= high < most:
            return Expr("cast", element, (x,), known=(min(math.floor(low), 0), max(math.ceil(high), 0)))  # NaN gives 0
    return x.to(element)


def _mul(x: Expr, y: Expr, shift: int) -> Expr:
    if not shift:
        return x * y
    if shift == 31 and x.element == "i32":
        return Expr("high_mul", "i32", (x, y, constant(0, "i32")), value=1 << 30)
    return ((x.to("i64") * y.to("i64") >> shift - 1) + 1 >> 1).to(x.element)


def _lookup(entries: Ref, index: Expr) -> Expr:
    size = entries.shape[0]
    if index.range[0] < 0 or index.range[1] >= size:
        index = Expr("check", index.element, (index,), size, (0, size - 1))
    return Expr("lookup", entries.element, (index,), entries, load(entries).known)
