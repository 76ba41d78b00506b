"""One record for each instruction set. Its primitives are in `passes/kernels_to_vector/primitives`.

This loads without MLIR.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from .elements import F32, I8, I16, I32, I64, Element

Features = tuple[str, ...]
"""By LLVM's names."""


class Dot(StrEnum):
    """A multiply-add primitive: each lane of the accumulator gains the sum of a `group` of products."""

    FMA = "fma", 1, F32, F32
    PMADDWD = "pmaddwd", 2, I16, I32, 2
    PMADDUBSW = "pmaddubsw", 4, I8, I32, 2, True  # only for 8 groups of 4-bit weights, as it sums in 16 bits
    VPDPBUSD = "vpdpbusd", 4, I8, I32, 1, True
    SMLAL = "smlal", 1, I16, I32
    SDOT = "sdot", 4, I8, I32
    SMMLA = "smmla", 8, I8, I32, 1, False, 2
    MUL64 = "mul64", 1, I32, I64, 2

    group: int
    operand: Element
    accumulator: Element
    instructions: int
    """With 2, the products pass through a register of their own before they are added."""
    unsigned: bool
    """Whether it reads activations as unsigned."""
    rows: int
    """With 2, a vector accumulates a 2 x 2 block instead of a piece of one row."""

    def __new__(
        cls,
        name: str,
        group: int = 1,
        operand: Element = F32,
        accumulator: Element = F32,
        instructions: int = 1,
        unsigned: bool = False,
        rows: int = 1,
    ) -> Dot:
        dot = str.__new__(cls, name)
        dot._value_ = name
        dot.group = group
        dot.operand = operand
        dot.accumulator = accumulator
        dot.instructions = instructions
        dot.unsigned = unsigned
        dot.rows = rows
        return dot

    @property
    def for_one_row(self) -> Dot:
        """The primitive to use where there is no second row to pair with."""
        return Dot.SDOT if self is Dot.SMMLA else self


@dataclass(frozen=True)
class VectorUnit:
    bits: int
    registers: int
    needs: Features = ()
    byte_dots: Mapping[str, Dot] = field(default_factory=dict)
    """Primitives for 8-bit operands by the feature that each needs, best first."""


@dataclass(frozen=True, eq=False)
class InstructionSet:
    name: str
    """The first part of its triples."""
    triple: str
    cpus: Mapping[str, Features]
    """LLVM's name for each CPU, and the features that kernels choose by. The first is the baseline."""
    units: tuple[VectorUnit, ...]
    """Widest first. A CPU gets the first whose needs it meets."""
    word_dot: Dot
    """The primitive for operands that need up to 16 bits."""
    by_lane: bool
    """Whether a multiply-add can take one lane of a register as its scalar operand."""
    converts_half: str | None = None
    """The feature that turns vectors of float16 into float32."""
    rescales_in_floats: str | None = None
    """The feature that fuses a float multiply-add, where there is no instruction for the high half of a product."""
    converting_freely: tuple[str, ...] = ()
    """The CPUs that convert float16 on other pipes than those that multiply-add."""
    unused: Features = ()
    """What LLVM must not use, although a CPU's name may imply it."""
    skipped_in_llvm: tuple[str, ...] = ()
    """Passes of LLVM's code generator that cost more time than they gain."""
    relax: str = ""
    """The LLVM instruction that a spinning thread runs between looks."""

    @property
    def features(self) -> set[str]:
        """All that kernels choose by."""
        return {feature for features in self.cpus.values() for feature in features}


_V2 = ("sse4.1", "sse4.2")
_V3 = (*_V2, "avx2", "fma", "f16c")
_V4 = (*_V3, "avx512bw", "avx512vl")

X86_64 = InstructionSet(
    name="x86_64",
    triple="x86_64-linux-gnu",
    cpus={
        "x86-64-v2": _V2,
        **dict.fromkeys(("x86-64-v3", "haswell", "skylake", "znver2", "znver3"), _V3),
        "alderlake": (*_V3, "avxvnni"),
        **dict.fromkeys(("x86-64-v4", "skylake-avx512"), _V4),
        "cascadelake": (*_V4, "avx512vnni"),
        **dict.fromkeys(("icelake-server", "sapphirerapids", "znver4", "znver5"), (*_V4, "avx512vnni", "avx512vbmi")),
    },
    units=(
        VectorUnit(512, 32, ("avx512bw", "avx512vl"), {"avx512vnni": Dot.VPDPBUSD}),
        VectorUnit(256, 16, ("avx2",), {"avxvnni": Dot.VPDPBUSD}),
        VectorUnit(128, 16),
    ),
    word_dot=Dot.PMADDWD,
    by_lane=False,
    converts_half="f16c",
    rescales_in_floats="fma",
    converting_freely=("znver2", "znver3", "znver4", "znver5", "znver6"),
    # Loop strength reduction would take most of the time, and the addressing modes leave it 1% to gain. A core that
    # reorders gains nothing from scheduling after register allocation.
    skipped_in_llvm=("lsr", "post-ra"),
    relax="call void @llvm.x86.sse2.pause()",
)

AARCH64 = InstructionSet(
    name="aarch64",
    triple="aarch64-linux-gnu",
    cpus={
        **dict.fromkeys(("generic", "cortex-a53", "cortex-a57", "cortex-a72"), ("neon",)),
        **dict.fromkeys(("cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1"), ("neon", "dotprod")),
        **dict.fromkeys(("neoverse-v1", "neoverse-n2", "neoverse-v2"), ("neon", "dotprod", "i8mm")),
    },
    units=(VectorUnit(128, 32, byte_dots={"i8mm": Dot.SMMLA, "dotprod": Dot.SDOT}),),
    word_dot=Dot.SMLAL,
    by_lane=True,
    converts_half="neon",
    unused=("sve", "sve2", "sme"),  # kernels are written for NEON's fixed width, and cloud machines often hide SVE
    relax="call void @llvm.aarch64.isb(i32 15)",
)

ARMV7 = InstructionSet(
    name="armv7",
    triple="armv7-linux-gnueabihf",
    cpus=dict.fromkeys(("cortex-a9", "cortex-a7", "cortex-a8", "cortex-a15"), ("neon",)),
    units=(VectorUnit(128, 16),),
    word_dot=Dot.SMLAL,
    by_lane=True,
)

INSTRUCTION_SETS = {each.name: each for each in (X86_64, AARCH64, ARMV7)}
