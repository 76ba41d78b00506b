"""What each primitive means, in ops that any target has."""

from collections.abc import Sequence
from typing import Any

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type
from tosajit.dialects.elements import F32, I1, I8, I32, I64, Element
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.target import Target
from tosajit.dialects.vector import Memory, Vec, concat, select, splat


def intrinsic(name: str, operands: Sequence[Vec], element: Element, lanes: int) -> Vec:
    value = _call(name, [operand.value for operand in operands], vector.vector_type(element, lanes))
    return Vec(value, element, lanes)


def scalar_intrinsic(name: str, operands: Sequence[Vec]) -> Vec:
    """One that gives an i32. An operand of one lane is passed as a scalar too."""
    value = _call(name, [x.lane() if x.lanes == 1 else x.value for x in operands], element_type(I32))
    return Vec(vector.pure("vector.broadcast", [value], vector.vector_type(I32, 1)), I32, 1)


def _call(name: str, operands: Sequence[ir.Value], result: ir.Type) -> ir.Value:
    return vector.pure("llvm.call_intrinsic", operands, result, **call_attributes(name, len(operands)))


def call_attributes(name: str, operands: int) -> dict[str, Any]:
    return {
        "intrin": f"llvm.{name}",
        "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([operands, 0]),
    }


def bits_of(x: Vec) -> int:
    return x.lanes * x.bits


def table_rows(entries: Memory) -> list[Vec]:
    return [(entries + start).load(16) for start in range(0, 256, 16)]


class Portable:
    """A subclass overrides what it has an instruction for. A method that ends in `_register` gets one register."""

    keeps_nan = False
    """Whether one instruction gives a float maximum that keeps a NaN."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def mend(self, function: ir.Operation) -> None:
        """Change a finished function where LLVM would go wrong on it."""

    def opaque(self, place: Memory) -> Memory:
        """The same place, for an inner loop that reads at many fixed distances from it."""
        return place

    def dot(self, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
        """`total` plus, in each lane, the sum of its group of products of the activations `a` and the weights `b`."""
        if kind is Dot.FMA:
            return a.fma(b, total)
        if kind.rows == 2:  # lane 2i + j is row i of `a` times row j of `b`
            a = a.shuffle([lane // 16 * 8 + lane % 8 for lane in range(32)])
            b = b.repeat(32)
        products = a.to(total.element, unsigned=kind.unsigned) * b.to(total.element)
        return sum((products.shuffle(range(k, products.lanes, kind.group)) for k in range(kind.group)), total)

    def settle(self, kind: Dot, total: Vec) -> Vec:
        """The sums that `dot` has gathered from zero, which it may keep in a form of its own."""
        return total

    def high_mul(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        """(a * b + rounding) >> 31, plus the addend, in i32. `rounding` is 0 or 2^30."""
        lanes = self.target.lanes(I32)
        pieces = zip(a.split(lanes), b.split(lanes), addend.split(lanes), strict=True)
        return concat([self.high_mul_register(*piece, rounding) for piece in pieces])

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        return ((a.to(I64) * b.to(I64) + rounding) >> 31).to(I32) + addend

    def saturate(self, x: Vec, element: Element) -> Vec:
        low, high = element.bounds
        return x.at_least(low).at_most(high).to(element)

    def extreme(self, a: Vec, b: Vec, *, lowest: bool, ignore_nan: bool) -> Vec:
        """The maximum of floats, or with `lowest` the minimum. A comparison and a choice, which many CPUs do in one
        instruction, give the second operand if either is NaN."""
        if a.uniform is not None:
            a, b = b, a
        first, second = (a, b) if ignore_nan else (b, a)
        chosen = select(first < second if lowest else first > second, first, second)
        return chosen if b.uniform is not None else select(b.compare("ne", b), a if ignore_nan else b, chosen)

    def rsqrt_estimate(self, x: Vec) -> Vec:
        """1 / sqrt(x) to 8 bits or more, in f32. A subnormal may count as 0."""
        lanes = self.target.lanes(F32)
        return concat([self.rsqrt_estimate_register(y.repeat(lanes)).slice(0, y.lanes) for y in x.split(lanes)])

    def rsqrt_estimate_register(self, x: Vec) -> Vec:
        return 1.0 / x.apply("math.sqrt")

    def lookup(self, entries: Memory, index: Vec) -> Vec:
        """`entries[index]` in each lane."""
        everywhere = splat(True, I1, index.lanes)
        nothing = splat(0, entries.element, index.lanes)
        operands = [entries.value, entries.start.value, index.value, everywhere.value, nothing.value]
        segments = ir.DenseI32ArrayAttr.get([1] * 5)
        value = vector.pure("vector.gather", operands, nothing.value.type, operandSegmentSizes=segments)
        return Vec(value, entries.element, index.lanes)

    def table(self, entries: Memory, x: Vec) -> Vec:
        """`entries[x + 128]` for an i8."""
        return concat([self.table_register(entries, piece) for piece in x.split(self.target.lanes(I8))])

    def table_register(self, entries: Memory, x: Vec) -> Vec:
        return self.lookup(entries, x.to(I32) + 128)
