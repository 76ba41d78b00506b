"""NEON, on 32-bit and on 64-bit Arm. LLVM finds `smlal` in the portable form by itself."""

from tosajit.dialects.elements import I8, I32
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.vector import Memory, Vec

from .portable import Portable, bits_of, intrinsic, table_rows

_REGISTER_BITS = (64, 128)


class Neon32(Portable):
    signed_family = "arm.neon.v"

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        if bits_of(a) not in _REGISTER_BITS:
            return super().high_mul_register(a, b, addend, rounding)
        return intrinsic(f"{self.signed_family}{'qrdmulh' if rounding else 'qdmulh'}", [a, b], I32, a.lanes) + addend


class Neon64(Neon32):
    signed_family = "aarch64.neon.s"
    keeps_nan = True

    def dot(self, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
        if kind is Dot.SDOT and self.target.has("dotprod") and bits_of(total) in _REGISTER_BITS:
            return intrinsic("aarch64.neon.sdot", [total, b, a], I32, total.lanes)
        if kind is Dot.SMMLA and self.target.has("i8mm"):
            return intrinsic("aarch64.neon.smmla", [total, a, b], I32, total.lanes)
        return super().dot(kind, total, a, b)

    def extreme(self, a: Vec, b: Vec, *, lowest: bool, ignore_nan: bool) -> Vec:
        return a.apply(f"arith.{'min' if lowest else 'max'}{'numf' if ignore_nan else 'imumf'}", b)

    def rsqrt_estimate_register(self, x: Vec) -> Vec:
        if bits_of(x) not in _REGISTER_BITS:
            return super().rsqrt_estimate_register(x)
        return intrinsic("aarch64.neon.frsqrte", [x], x.element, x.lanes)

    def table_register(self, entries: Memory, x: Vec) -> Vec:
        """`tbx` reads 64 entries, and leaves alone a lane whose index is beyond them."""
        found = index = x.repeat(16)
        rows = table_rows(entries)
        for quarter in range(4):
            operands = [found, *rows[4 * quarter : 4 * quarter + 4], index - (64 * quarter - 128)]
            found = intrinsic("aarch64.neon.tbx4", operands, I8, 16)
        return found.slice(0, x.lanes)
