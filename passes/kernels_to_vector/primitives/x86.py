"""SSE, AVX2 and AVX-512."""

import functools
import operator

from tosajit.dialects import vector
from tosajit.dialects.elements import I8, I16, I32, I64, Element
from tosajit.dialects.instruction_sets import Dot
from tosajit.dialects.vector import Memory, Vec, concat, select

from .portable import Portable, bits_of, intrinsic, table_rows

# By the bits of a register.
_FEATURES = {128: "sse4.1", 256: "avx2", 512: "avx512bw"}
_PMADDWD = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}
_PMADDUBSW = {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"}
_RSQRTPS = {128: "sse.rsqrt.ps", 256: "avx.rsqrt.ps.256"}
_PACK = {256: "x86.avx2.packss{}", 512: "x86.avx512.packss{}.512"}
_PSHUFB = {128: "ssse3.pshuf.b.128", 256: "avx2.pshuf.b", 512: "avx512.pshuf.b.512"}


class X86(Portable):
    def _has_registers(self, bits: int) -> bool:
        return bits in _FEATURES and self.target.has(_FEATURES[bits])

    def dot(self, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
        bits = bits_of(total)
        has_vnni = self.target.has("avx512vnni") or (self.target.has("avxvnni") and bits < 512)
        if kind is Dot.PMADDWD and self._has_registers(bits):
            return total + intrinsic(f"x86.{_PMADDWD[bits]}", [a, b], I32, total.lanes)
        if kind is Dot.VPDPBUSD and self._has_registers(bits) and has_vnni:
            return intrinsic(f"x86.avx512.vpdpbusd.{bits}", [total, a, b], I32, total.lanes)
        if kind is Dot.PMADDUBSW and self._has_registers(bits):  # each lane is two sums of 16 bits
            return (total.bitcast(I16) + intrinsic(f"x86.{_PMADDUBSW[bits]}", [a, b], I16, bits // 16)).bitcast(I32)
        return super().dot(kind, total, a, b)

    def settle(self, kind: Dot, total: Vec) -> Vec:
        if kind is not Dot.PMADDUBSW or not self._has_registers(bits_of(total)):
            return total
        halves = total.bitcast(I16)
        return intrinsic(f"x86.{_PMADDWD[bits_of(total)]}", [halves, halves.like(1)], I32, total.lanes)

    def high_mul_register(self, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
        """`pmuldq` multiplies the even lanes into 64 bits. The odd ones are moved there, and end in the upper half."""
        if a.lanes % 2:
            return super().high_mul_register(a, b, addend, rounding)

        def even(x: Vec) -> Vec:
            return x.bitcast(I64) << 32 >> 32

        def odd(x: Vec) -> Vec:
            return even(x.shuffle([lane | 1 for lane in range(x.lanes)]))

        def factors_and_addends() -> tuple[Vec, ...]:
            pairs = addend.bitcast(I64)
            for_even = even(b), (pairs << 32).shift_in_zeros(1) | rounding
            for_odd = odd(b), pairs.shift_in_zeros(32) << 31 | rounding
            return *for_even, *for_odd

        key = "high_mul", b.value, addend.value, rounding  # they are the same for each row of a tile
        even_factor, even_addend, odd_factor, odd_addend = vector.reused(key, factors_and_addends)
        low = even(a) * even_factor + even_addend
        high = odd(a) * odd_factor + odd_addend
        mask = [lane + a.lanes * (lane & 1) for lane in range(a.lanes)]
        return low.shift_in_zeros(31).bitcast(I32).shuffle(mask, (high << 1).bitcast(I32))

    def rsqrt_estimate_register(self, x: Vec) -> Vec:
        bits = 256 if x.lanes >= 8 and self.target.has("avx2") else 128
        return concat([intrinsic(f"x86.{_RSQRTPS[bits]}", [y], y.element, y.lanes) for y in x.split(bits // 32)])

    def saturate(self, x: Vec, element: Element) -> Vec:
        """Packing works within each 128 bits. LLVM would put the lanes in order after each pack, and not just once."""
        lanes = self.target.lanes(I32)
        bits = self.target.vector_bits
        if (x.element, element, x.lanes) != (I32, I8, 4 * lanes) or bits == 128 or not self._has_registers(bits):
            return super().saturate(x, element)
        parts = x.split(lanes)
        halves = [intrinsic(_PACK[bits].format("dw"), pair, I16, 2 * lanes) for pair in (parts[:2], parts[2:])]
        packed = intrinsic(_PACK[bits].format("wb"), halves, I8, 4 * lanes).bitcast(I32)
        return packed.shuffle([4 * block + part for part in range(4) for block in range(lanes // 4)]).bitcast(I8)

    def table_register(self, entries: Memory, x: Vec) -> Vec:
        if self.target.lanes(I8) == 64 and self.target.permutes_bytes:
            return _by_permutes(entries, x.repeat(64)).slice(0, x.lanes)
        lanes = next(lanes for lanes in (16, 32, 64) if lanes >= x.lanes)
        if not self._has_registers(8 * lanes):
            return super().table_register(entries, x)
        return _by_shuffles(entries, x.repeat(lanes)).slice(0, x.lanes)


def _by_permutes(entries: Memory, x: Vec) -> Vec:
    """`vpermi2b` reads 128 entries, and ignores the index's sign."""
    quarters = [(entries + start).load(64) for start in range(0, 256, 64)]
    pairs = quarters[:2], quarters[2:]
    halves = [intrinsic("x86.avx512.vpermi2var.qi.512", [low, x, high], I8, 64) for low, high in pairs]
    return select(x < 0, *halves)


def _by_shuffles(entries: Memory, x: Vec) -> Vec:
    """`pshufb` reads 16 entries, or gives 0 for a negative index. With index - 16 * i, the rows up to the wanted one
    answer, so if each holds its difference from the row before, their exclusive or is the wanted entry."""
    rows = table_rows(entries)
    halves = []
    for half in (rows[:8], rows[8:]):
        differences = [half[0], *(half[i] ^ half[i - 1] for i in range(1, 8))]
        answers = [
            intrinsic(f"x86.{_PSHUFB[bits_of(x)]}", [row.repeat(x.lanes), (x & 127) - 16 * i], I8, x.lanes)
            for i, row in enumerate(differences)
        ]
        halves.append(functools.reduce(operator.xor, answers))
    return select(x < 0, *halves)
