"""Evaluating a kernel's body on vectors."""

import operator
from collections.abc import Callable

from tosajit.dialects.kernel import Step
from tosajit.dialects.target import Target, width
from tosajit.dialects.vector import Vec, select, splat

from . import functions, instructions
from .code import Code

_POLYNOMIALS = ("exp", "log", "sin", "cos", "tanh", "erf", "sigmoid")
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
    "clz": lambda x: x.apply("math.ctlz"),
    "ceil": lambda x: x.apply("math.ceil"),
    "floor": lambda x: x.apply("math.floor"),
    "sqrt": lambda x: x.apply("math.sqrt"),
    "rsqrt": lambda x: 1.0 / x.apply("math.sqrt"),
    "reciprocal": lambda x: 1.0 / x,
    "pow": functions.pow_,
    **{name: getattr(functions, name) for name in _POLYNOMIALS},
}


def computed(element: str) -> str:
    """The element type in registers."""
    return {"i48": "i64", "i4": "i8"}.get(element, element)


def natural_lanes(code: Code) -> int:
    """Enough lanes to fill a register with the narrowest type that the body computes with. A polynomial is one long
    chain of dependent steps, so it gets several registers to work on side by side."""
    body = code.kernel.body
    elements = [step.element for step in body if step.element != "i1"] + [code.kernel.output.element]
    chained = any(step.op in _POLYNOMIALS for step in body)
    return code.target.vector_bits // 8 // min(*map(width, elements), 1 if chained else 8)


def apply(target: Target, op: str, *operands: Vec) -> Vec:
    """An op that needs nothing but its operands."""
    if op.startswith(("maximum", "minimum")):
        return instructions.maximum(target, *operands, lowest=op.startswith("min"), ignore_nan=op.endswith("number"))
    return _OPS[op](*operands)


def evaluate(code: Code, lanes: int, load: Callable[[int], Vec], result: Vec | None = None) -> Vec:
    """The body's value. `load` gives the lanes of an operand as they are in memory."""
    values: list[Vec] = []
    for step in code.kernel.body:
        if step.op == "result":
            assert result is not None
            values.append(result.to(step.element))
        elif step.op == "load":
            loaded = load(int(step.value or 0))
            values.append(loaded.compare("ne", 0) if step.element == "i1" else loaded)
        elif step.op == "const":
            values.append(splat(step.value or 0, computed(step.element), lanes))
        else:
            values.append(_step(code, step, [values[i] for i in step.arguments]))
    return values[-1]


def _step(code: Code, step: Step, operands: list[Vec]) -> Vec:
    x, element, value = operands[0], computed(step.element), int(step.value or 0)
    match step.op:
        case "cast":
            return _cast(x, element)
        case "zext":
            return x.to(element, unsigned=True)
        case "saturate":
            half = 1 << int(element[1:]) - 1
            return x.at_least(-half).at_most(half - 1).to(element)
        case "high_mul":
            return instructions.high_mul(code.target, x, operands[1], operands[2], value)
        case "table":
            return instructions.table(code.target, code.operands[value], x)
        case "lookup":
            found = instructions.lookup(code.operands[value], x)
            return found.compare("ne", 0) if element == "i1" else found
        case "check":
            return checked(code, x, value)
        case "intdiv":
            return _divide(code, *operands)
    return apply(code.target, step.op, *operands)


def checked(code: Code, index: Vec, size: int) -> Vec:
    inside = index.compare("ult", size)
    code.fail_if((~inside).any(), "an index is out of range")
    return select(inside, index, 0)


def _cast(x: Vec, element: str) -> Vec:
    if element == "i1":
        return x.compare("ne", 0)
    if not x.is_float or element[0] == "f":
        return x.to(element)
    half = 1 << int(element[1:]) - 1
    rounded = select(x.compare("eq", x), x.apply("math.roundeven"), 0.0).at_least(float(-half))
    if element in ("i8", "i16"):
        return rounded.at_most(float(half - 1)).to("i32").to(element)
    return select(rounded >= float(half), half - 1, rounded.to(element))


def _divide(code: Code, a: Vec, b: Vec) -> Vec:
    if not b.uniform:
        zero = b.compare("eq", 0)
        code.fail_if(zero.any(), "an integer is divided by zero")
        b = select(zero, 1, b)
    flips = b.compare("eq", -1)  # the one quotient that overflows, and would trap
    b = select(flips, 1, b)
    quotient = (a.to("f64") / b.to("f64")).to("i32") if a.element == "i32" else a.apply("arith.divsi", b)
    return select(flips, -a, quotient)
