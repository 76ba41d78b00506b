"""Cortex-M: the DSP extension, which multiplies the halves of general registers, and Helium."""

from mlir import ir

from tosajit.dialects.elements import I8, I32, I64
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.modules import create, walk
from tosajit.dialects.vector import Memory, Vec, broadcast, splat

from .portable import Portable, bits_of, call_attributes, intrinsic, scalar_intrinsic

_REGISTER_BITS = 128


class Thumb(Portable):
    def opaque(self, place: Memory) -> Memory:
        """Where LLVM sees how outer loops make an address, it spends a register on each distance from it. Its loop
        analysis does not see through `expect`, which takes no instruction."""
        if not place.start.terms:
            return place
        moving = place.start - place.start.constant
        hidden = scalar_intrinsic("expect", [broadcast(moving, I32, 1), splat(0, I32, 1)])
        return place + (hidden.index() - moving)

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        return ((_wide_product(a, b) + rounding) >> 31).to(I32) + addend


def _wide_product(a: Vec, b: Vec) -> Vec:
    """LLVM finds `smull` only if both factors are widened beside the product, and not ahead of its loop."""
    return a.apply("arith.extsi", element=I64, lift=False) * b.apply("arith.extsi", element=I64, lift=False)


class Dsp(Thumb):
    def dot(self, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
        if kind not in (Dot.SMLAD, Dot.SMLAD_BYTES):
            return super().dot(kind, total, a, b)
        for x, weights in zip(_pairs(a), _pairs(b), strict=True):
            total = scalar_intrinsic("arm.smlad", [x, weights, total])
        return total

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        """`smmla` adds the top word of a product, so `b` is doubled. What that loses is a whole multiple of `a`."""
        lost = ((b >> 30) + 1) >> 1
        top = (a * lost + addend).to(I64) << 32
        return ((_wide_product(a, b << 1) + top + 2 * rounding) >> 32).to(I32)


def _pairs(x: Vec) -> list[Vec]:
    """Words of two halves. Four bytes give the even ones and the odd ones, and `sxtb16` rotates for free."""
    word = x.bitcast(I32)
    if x.element is not I8:
        return [word]
    return [scalar_intrinsic("arm.sxtb16", [bytes_]) for bytes_ in (word, word.shift_in_zeros(8) | word << 24)]


class Helium(Dsp):
    def mend(self, function: ir.Operation) -> None:
        """LLVM 22 joins a conversion and a product with a power of two into one `vcvt`, and aborts if other code uses
        the same number as its shift. So the floats of each conversion pass a fence, which takes no instruction."""
        for op in list(walk(function)):
            if op.name == "arith.fptosi":
                with ir.InsertionPoint(op):
                    op.operands[0] = _fence(op.operands[0]).result
            elif op.name in ("arith.sitofp", "arith.uitofp"):
                with ir.InsertionPoint.after(op):
                    fence = _fence(op.result)
                op.result.replace_all_uses_except(fence.result, fence.operation)

    def dot(self, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
        if kind not in (Dot.VMLADAVA, Dot.VMLADAVA_WORDS):
            return super().dot(kind, total, a, b)
        unsigned = subtracts = exchanges = splat(0, I32, 1)
        return scalar_intrinsic("arm.mve.vmldava", [unsigned, subtracts, exchanges, total, a, b])

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        if bits_of(a) != _REGISTER_BITS:
            return super().high_mul_register(a, b, addend, rounding)
        return intrinsic(f"arm.mve.v{'qrdmulh' if rounding else 'qdmulh'}", [a, b], I32, a.lanes) + addend


def _fence(value: ir.Value) -> ir.Operation:
    return create("llvm.call_intrinsic", [value], [value.type], **call_attributes("arithmetic.fence", 1))
