"""The target record: all that kernel generation knows about a CPU. It loads without MLIR."""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Dot:
    """A multiply-add primitive: each accumulator lane gains the sum of `group` products."""

    name: str
    group: int
    operand: str
    accumulator: str
    instructions: int = 1
    """With 2, the products pass through a register of their own before they are added."""
    unsigned: bool = False
    """Whether it reads activations as unsigned."""
    rows: int = 1
    """With 2, a vector accumulates a 2 x 2 block instead of a piece of one row."""


DOTS = {
    dot.name: dot
    for dot in (
        Dot("fma", 1, "f32", "f32"),
        Dot("pmaddwd", 2, "i16", "i32", instructions=2),
        Dot("vpdpbusd", 4, "i8", "i32", unsigned=True),
        Dot("smlal", 1, "i16", "i32"),
        Dot("sdot", 4, "i8", "i32"),
        Dot("smmla", 8, "i8", "i32", rows=2),
        Dot("mul64", 1, "i32", "i64", instructions=2),
    )
}


@dataclass(frozen=True)
class Target:
    """`features` decides which instructions are used, and the other fields how kernels are tiled and packed.

    A primitive that the features lack gets a portable expansion, so any target's tiling can run on any host.
    """

    triple: str
    cpu: str
    features: tuple[str, ...]
    """LLVM's names for what the CPU has."""
    vector_bits: int
    registers: int
    byte_dot: str
    """The primitive for 8-bit operands."""
    word_dot: str
    """The primitive for operands that need up to 16 bits."""
    by_lane: bool
    """Whether a multiply-add can take one lane of a register as its scalar operand."""
    lacks: tuple[str, ...] = ()
    """Features that LLVM must not use, although the CPU's name may imply them."""
    threaded: bool = False
    """Whether threads share each step, which then needs tasks that divide evenly. It changes no result."""
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    widens_freely: bool = False
    """Whether float16 becomes float32 on other pipes than those that multiply-add."""

    @staticmethod
    def of(triple: str, cpu: str, features: tuple[str, ...]) -> "Target":
        """The one place that chooses by CPU."""
        has = set(features).__contains__
        if triple.startswith("x86_64"):
            bits = 512 if has("avx512bw") and has("avx512vl") else 256 if has("avx2") else 128
            vnni = has("avx512vnni") if bits == 512 else has("avxvnni")
            byte_dot, registers = "vpdpbusd" if vnni else "pmaddwd", 32 if bits == 512 else 16
            freely = cpu.startswith("znver") and cpu != "znver1"
            return Target(triple, cpu, features, bits, registers, byte_dot, "pmaddwd", False, widens_freely=freely)
        byte_dot = "smmla" if has("i8mm") else "sdot" if has("dotprod") else "smlal"
        return Target(triple, cpu, features, 128, 16 if triple.startswith("armv7") else 32, byte_dot, "smlal", True)

    @property
    def architecture(self) -> str:
        """`x86_64`, `aarch64` or `armv7`."""
        return self.triple.split("-")[0].replace("arm64", "aarch64")

    def has(self, feature: str) -> bool:
        return feature in self.features

    def lanes(self, element: str) -> int:
        return self.vector_bits // (8 * width(element))


@cache
def width(element: str) -> int:
    """The bytes that an element takes in memory."""
    return {"i1": 1, "i4": 1, "i48": 8}.get(element) or int(element[1:]) // 8
