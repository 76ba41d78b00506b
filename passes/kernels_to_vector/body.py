"""Evaluating a kernel's body on vectors."""

import operator
from collections.abc import Callable

from tosajit.dialects.elements import F64, I1, I8, I16, I32, Element
from tosajit.dialects.vector import Memory, Vec, select, splat

from . import functions
from .code import Code
from .forms import BodyOp

POLYNOMIALS = ("exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "elu")
_OPS: dict[str, Callable[..., Vec]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "abs": abs,
    **{
        f"{kind}_{name}": getattr(operator, f"__{name}__")
        for kind in ("bitwise", "logical")
        for name in ("and", "or", "xor")
    },
    "bitwise_not": operator.invert,
    "logical_not": operator.invert,
    # LLVM makes a shift by the width or more poison, which could get past an index check.
    "logical_left_shift": lambda x, n: x << (n & x.bits - 1),
    "logical_right_shift": lambda x, n: x.shift_in_zeros(n & x.bits - 1),
    "arithmetic_right_shift": lambda x, n: x >> (n & x.bits - 1),
    "equal": lambda a, b: a.compare("eq", b),
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "select": select,
    "fma": lambda a, b, c: a.apply("math.fma", b, c),
    "truncate": lambda x: x.to(I32),
    "clz": lambda x: x.apply("math.ctlz"),
    "ceil": lambda x: x.apply("math.ceil"),
    "floor": lambda x: x.apply("math.floor"),
    "sqrt": lambda x: x.apply("math.sqrt"),
    "reciprocal": lambda x: 1.0 / x,
    "round_away": functions.round_away,
    "pow": functions.pow_,
    **{name: getattr(functions, name) for name in POLYNOMIALS},
}


def natural_lanes(code: Code) -> int:
    """Enough lanes to fill a register with the narrowest type that the body computes with. A polynomial is one long
    chain of dependent ops, so it gets several registers to work on side by side. A microcontroller has few,
    and widens as it loads, so there the widest type decides."""
    body = code.form.body
    elements = [op.element for op in body if op.element is not I1] + [code.form.output.element]
    if code.target.small_memory:
        return max(min(map(code.target.lanes, elements)), code.target.lanes(I32))
    chained = any(op.name in POLYNOMIALS for op in body)
    return code.target.lanes(I8 if chained else min(elements, key=lambda element: element.bytes))


def apply(code: Code, name: str, *operands: Vec) -> Vec:
    """An op that needs nothing but its operands."""
    if not name.startswith(("maximum", "minimum")):
        return _OPS[name](*operands)
    a, b = operands
    lowest = name.startswith("minimum")
    if a.is_float:
        return code.primitives.extreme(a, b, lowest=lowest, ignore_nan=name.endswith("number"))
    return a.at_most(b) if lowest else a.at_least(b)


def evaluate(code: Code, lanes: int, load: Callable[[int], Vec], result: Vec | None = None) -> Vec:
    """The body's value. `load` gives the lanes of an operand as they are in memory."""
    values: list[Vec] = []
    for op in code.form.body:
        if op.name == "result":
            assert result is not None
            values.append(result.to(op.element))
        else:
            values.append(evaluate_op(code, op, [values[i] for i in op.arguments], lanes, load))
    return values[-1]


def evaluate_op(code: Code, op: BodyOp, operands: list[Vec], lanes: int, load: Callable[[int], Vec]) -> Vec:
    if op.name == "load":
        loaded = load(int(op.value))
        return loaded.compare("ne", 0) if op.element is I1 else loaded
    return splat(op.value or 0, op.element.in_registers, lanes) if op.name == "const" else _compute(code, op, operands)


def _compute(code: Code, op: BodyOp, operands: list[Vec]) -> Vec:
    x = operands[0]
    element = op.element.in_registers
    match op.name:
        case "cast":
            return _cast(x, element)
        case "bitcast":
            return x.bitcast(element)
        case "zext":
            return x.to(element, unsigned=True)
        case "saturate":
            return code.primitives.saturate(x, element)
        case "high_mul":
            return code.primitives.high_mul(x, operands[1], operands[2], int(op.value))
        case "table":
            return code.primitives.table(code.operands[int(op.value)], x)
        case "hinge":
            return _hinge(code.operands[int(op.value)], x, operands[1])
        case "lookup":
            found = code.primitives.lookup(code.operands[int(op.value)], x)
            return found.compare("ne", 0) if element is I1 else found
        case "check":
            return checked(code, x, int(op.value))
        case "rsqrt":
            return functions.rsqrt(x, code.primitives.rsqrt_estimate(x))
        case "intdiv":
            return _divide(code, *operands)
    return apply(code, op.name, *operands)


def checked(code: Code, index: Vec, size: int) -> Vec:
    inside = index.compare("ult", size)
    code.fail_if((~inside).any(), "an index is out of range")
    return select(inside, index, 0)


def _hinge(numbers: Memory, x: Vec, shift: Vec) -> Vec:
    """See `hinges.py`. The lanes go in the order in which x86 widens and narrows them: by halves of 16 bytes."""
    *lines, bend, offset = ((numbers + i).load().repeat(x.lanes) for i in range(6))
    order = sorted(range(x.lanes), key=lambda lane: lane & 8)
    scaled = offset.to(I8).shuffle([lane + side for lane in order for side in (0, x.lanes)], x).bitcast(I16)
    multiplier, addend = (select(scaled > bend, right, left) for left, right in zip(lines[:2], lines[2:], strict=True))
    total = (scaled.to(I32) * multiplier.to(I32) >> 16).to(I16) + addend
    y = (total >> (shift.to(I16) & 15)).at_least(-128).at_most(127).to(I8)
    return y.shuffle([order.index(lane) for lane in range(x.lanes)])


def _cast(x: Vec, element: Element) -> Vec:
    if element is I1:
        return x.compare("ne", 0)
    if not x.is_float or element.is_float:
        return x.to(element)
    half = 1 << element.bits - 1
    rounded = select(x.compare("eq", x), x.apply("math.roundeven"), 0.0).at_least(float(-half))
    if element in (I8, I16):
        return rounded.at_most(float(half - 1)).to(I32).to(element)
    return select(rounded >= float(half), half - 1, rounded.to(element))


def _divide(code: Code, a: Vec, b: Vec) -> Vec:
    if not b.uniform:
        zero = b.compare("eq", 0)
        code.fail_if(zero.any(), "an integer is divided by zero")
        b = select(zero, 1, b)
    flips = b.compare("eq", -1)  # the one quotient that overflows, and would trap
    b = select(flips, 1, b)
    in_floats = a.element is I32 and not code.target.instruction_set.is_microcontroller
    quotient = (a.to(F64) / b.to(F64)).to(I32) if in_floats else a.apply("arith.divsi", b)
    return select(flips, -a, quotient)
