"""The few operations that each architecture does its own way. Each has a portable expansion."""

import functools
import operator
from collections.abc import Sequence

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.target import Dot, Target
from tosajit.dialects.vector import Memory, Vec, concat, select, splat

_X86_FEATURES = {128: "sse4.1", 256: "avx2", 512: "avx512bw"}


def intrinsic(name: str, operands: Sequence[Vec], element: str, lanes: int) -> Vec:
    value = vector.pure(
        "llvm.call_intrinsic",
        [operand.value for operand in operands],
        vector.vector_type(element, lanes),
        intrin=f"llvm.{name}",
        op_bundle_sizes=ir.DenseI32ArrayAttr.get([]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(operands), 0]),
    )
    return Vec(value, element, lanes)


def _size(x: Vec) -> int:
    return x.lanes * x.bits


def _on_x86(target: Target, bits: int) -> bool:
    return target.architecture == "x86_64" and target.has(_X86_FEATURES.get(bits, "none"))


def _neon(target: Target, bits: int) -> bool:
    return target.architecture == "aarch64" and bits in (64, 128)


def dot(target: Target, kind: Dot, total: Vec, a: Vec, b: Vec) -> Vec:
    """`total` plus, in each lane, the sum of its group of products of the activations `a` and the weights `b`."""
    bits, shape = _size(total), (total.element, total.lanes)
    match kind.name:
        case "fma":
            return a.fma(b, total)
        case "pmaddwd" if _on_x86(target, bits):
            name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
            return total + intrinsic(f"x86.{name}", [a, b], *shape)
        case "vpdpbusd" if _on_x86(target, bits) and (
            target.has("avx512vnni") or (target.has("avxvnni") and bits < 512)
        ):
            return intrinsic(f"x86.avx512.vpdpbusd.{bits}", [total, a, b], *shape)
        case "sdot" if _neon(target, bits) and target.has("dotprod"):
            return intrinsic("aarch64.neon.sdot", [total, b, a], *shape)
        case "smmla" if _neon(target, bits) and target.has("i8mm"):
            return intrinsic("aarch64.neon.smmla", [total, a, b], *shape)
        case "smmla":  # lane 2i + j is row i of `a` times row j of `b`
            a = a.shuffle([lane // 16 * 8 + lane % 8 for lane in range(32)])
            b = b.repeat(32)
    products = a.to(total.element, unsigned=kind.unsigned) * b.to(total.element)
    return sum((products.shuffle(range(k, products.lanes, kind.group)) for k in range(kind.group)), total)


def high_mul(target: Target, a: Vec, b: Vec, addend: Vec, rounding: int) -> Vec:
    """(a * b + rounding) >> 31, plus the addend, in i32. `rounding` is 0 or 2^30."""
    lanes = target.lanes("i32")
    if a.lanes > lanes:
        pieces = zip(a.split(lanes), b.split(lanes), addend.split(lanes), strict=True)
        return concat([high_mul(target, *piece, rounding) for piece in pieces])
    if target.architecture != "x86_64" and _size(a) in (64, 128):
        family = "aarch64.neon.s" if target.architecture == "aarch64" else "arm.neon.v"
        return intrinsic(f"{family}q{'r' * bool(rounding)}dmulh", [a, b], "i32", a.lanes) + addend
    if a.lanes % 2:
        return ((a.to("i64") * b.to("i64") + rounding) >> 31).to("i32") + addend

    # x86 multiplies the even lanes into 64 bits. The odd ones are moved there, and end in the upper half again.
    def even(x: Vec) -> Vec:
        return x.bitcast("i64") << 32 >> 32

    def odd(x: Vec) -> Vec:
        return even(x.shuffle([lane | 1 for lane in range(x.lanes)]))

    def factors_and_addends() -> tuple[Vec, ...]:
        pairs = addend.bitcast("i64")
        return even(b), (pairs << 32).shift_in_zeros(1) | rounding, odd(b), pairs.shift_in_zeros(32) << 31 | rounding

    key = "high_mul", b.value, addend.value, rounding  # they are the same for each row of a tile
    even_factor, even_addend, odd_factor, odd_addend = vector.reused(key, factors_and_addends)
    low, high = even(a) * even_factor + even_addend, odd(a) * odd_factor + odd_addend
    mask = [lane + a.lanes * (lane & 1) for lane in range(a.lanes)]
    return low.shift_in_zeros(31).bitcast("i32").shuffle(mask, (high << 1).bitcast("i32"))


def maximum(target: Target, a: Vec, b: Vec, *, lowest: bool = False, ignore_nan: bool = False) -> Vec:
    """Or, with `lowest`, the minimum."""
    if not a.is_float:
        return a.at_most(b) if lowest else a.at_least(b)
    if target.architecture == "aarch64":
        return a.apply(f"arith.{'min' if lowest else 'max'}{'numf' if ignore_nan else 'imumf'}", b)
    # One x86 instruction gives its second operand if either is NaN.
    a, b = (b, a) if a.uniform is not None else (a, b)
    first, second = (a, b) if ignore_nan else (b, a)
    chosen = select(first < second if lowest else first > second, first, second)
    return chosen if b.uniform is not None else select(b.compare("ne", b), a if ignore_nan else b, chosen)


def lookup(entries: Memory, index: Vec) -> Vec:
    """`entries[index]` in each lane."""
    everywhere, nothing = splat(True, "i1", index.lanes), splat(0, entries.element, index.lanes)
    operands = [entries.value, entries.start.value, index.value, everywhere.value, nothing.value]
    segments = ir.DenseI32ArrayAttr.get([1] * 5)
    value = vector.pure("vector.gather", operands, nothing.value.type, operandSegmentSizes=segments)
    return Vec(value, entries.element, index.lanes)


def table(target: Target, entries: Memory, x: Vec) -> Vec:
    """`entries[x + 128]` for an i8, from registers."""
    lanes = target.lanes("i8")
    if x.lanes > lanes:
        return concat([table(target, entries, piece) for piece in x.split(lanes)])
    if lanes == 64 and target.has("avx512vbmi"):  # `vpermi2b` reads 128 entries, and ignores the index's sign
        quarters = [(entries + start).load(64) for start in range(0, 256, 64)]
        index, pairs = x.repeat(64), (quarters[:2], quarters[2:])
        halves = [intrinsic("x86.avx512.vpermi2var.qi.512", [low, index, high], "i8", 64) for low, high in pairs]
        return select(index < 0, *halves).slice(0, x.lanes)
    if x.lanes not in (16, 32, 64):
        wide = next(n for n in (16, 32, 64) if n > x.lanes)
        return table(target, entries, x.repeat(wide)).slice(0, x.lanes)
    rows = [(entries + start).load(16) for start in range(0, 256, 16)]
    if _neon(target, _size(x)):  # `tbx` reads 64 entries, and leaves alone a lane whose index is beyond them
        found = x
        for quarter in range(4):
            operands = [found, *rows[4 * quarter : 4 * quarter + 4], x - (64 * quarter - 128)]
            found = intrinsic("aarch64.neon.tbx4", operands, "i8", 16)
        return found
    if not _on_x86(target, _size(x)):
        return lookup(entries, x.to("i32") + 128)
    # `pshufb` reads 16 entries, or gives 0 for a negative index. With index - 16 * i, the rows up to the wanted one
    # answer, so if each holds its difference from the row before, their exclusive or is the wanted entry.
    name = {128: "ssse3.pshuf.b.128", 256: "avx2.pshuf.b", 512: "avx512.pshuf.b.512"}[_size(x)]
    halves = []
    for half in (rows[:8], rows[8:]):
        differences = [half[0], *(half[i] ^ half[i - 1] for i in range(1, 8))]
        answers = [
            intrinsic(f"x86.{name}", [row.repeat(x.lanes), (x & 127) - 16 * i], "i8", x.lanes)
            for i, row in enumerate(differences)
        ]
        halves.append(functools.reduce(operator.xor, answers))
    return select(x < 0, *halves)
