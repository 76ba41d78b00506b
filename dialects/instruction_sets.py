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
    MLA = "mla", 1, I8, I32
    SMLAD = "smlad", 2, I16, I32
    SMLAD_BYTES = "smlad_bytes", 4, I8, I32  # two of them, on the even and the odd bytes of a word
    VMLADAVA = "vmladava", 16, I8, I32
    VMLADAVA_WORDS = "vmladava_words", 8, I16, I32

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

    @property
    def is_scalar(self) -> bool:
        """Whether it takes a whole register of each operand, and gives one sum in a general register."""
        return self in (Dot.SMLAD, Dot.SMLAD_BYTES, Dot.VMLADAVA, Dot.VMLADAVA_WORDS)

    @property
    def for_channels(self) -> Dot:
        """The primitive to use where neighbours in memory belong to different sums, as in a depthwise convolution."""
        if self.is_scalar:
            return Dot.MLA if self.operand is I8 else Dot.SMLAL
        return self.for_one_row


@dataclass(frozen=True)
class VectorUnit:
    bits: int
    registers: int
    needs: Features = ()
    byte_dots: Mapping[str, Dot] = field(default_factory=dict)
    """Primitives for 8-bit operands by the feature that each needs, best first."""
    word_dot: Dot | None = None
    """In place of its instruction set's."""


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
    permutes_bytes: str | None = None
    """The feature that takes any bytes of two registers in one instruction."""
    converting_freely: tuple[str, ...] = ()
    """The CPUs that convert float16 on other pipes than those that multiply-add."""
    unused: Features = ()
    """What LLVM must not use, although a CPU's name may imply it."""
    skipped_in_llvm: tuple[str, ...] = ()
    """Passes of LLVM's code generator that cost more time than they gain."""
    relax: str = ""
    """The LLVM instruction that a spinning thread runs between looks."""
    is_microcontroller: bool = False
    """Whether it runs without an operating system, in little memory, with indices of 32 bits."""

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
    permutes_bytes="avx512vbmi",
    converting_freely=("znver2", "znver3", "znver4", "znver5", "znver6"),
    # Loop strength reduction would take most of the time, and the addressing modes leave it 1% to gain. A core that
    # reorders gains nothing from scheduling after register allocation.
    skipped_in_llvm=("lsr", "post-ra"),
    relax="call void @llvm.x86.sse2.pause()",
)

_DOTPROD = ("neon", "dotprod")
_I8MM = (*_DOTPROD, "i8mm")

AARCH64 = InstructionSet(
    name="aarch64",
    triple="aarch64-linux-gnu",
    cpus={
        **dict.fromkeys(("generic", "cortex-a53", "cortex-a57", "cortex-a72"), ("neon",)),
        **dict.fromkeys(("cortex-a35", "cortex-a73", "apple-a7", "apple-a12"), ("neon",)),
        **dict.fromkeys(("cortex-a55", "cortex-a75", "cortex-a76", "cortex-a77", "cortex-a78"), _DOTPROD),
        **dict.fromkeys(("cortex-x1", "neoverse-n1", "apple-a13", "apple-a14", "apple-m1"), _DOTPROD),
        **dict.fromkeys(("cortex-a510", "cortex-a520", "cortex-a710", "cortex-a720"), _I8MM),
        **dict.fromkeys(("neoverse-v1", "neoverse-n2", "neoverse-v2"), _I8MM),
        **dict.fromkeys(("apple-a15", "apple-a16", "apple-a17", "apple-m2", "apple-m3", "apple-m4"), _I8MM),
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

# Without Helium, a vector is one general register.
_HELIUM = VectorUnit(128, 8, ("mve",), {"mve": Dot.VMLADAVA}, Dot.VMLADAVA_WORDS)
_DSP = VectorUnit(32, 14, ("dsp",), {"dsp": Dot.SMLAD_BYTES}, Dot.SMLAD)
_THUMB2 = VectorUnit(32, 14, (), {"thumb2": Dot.MLA})
_THUMB1 = VectorUnit(32, 8, (), {"strict-align": Dot.MLA})


def _cortex_m(triple: str, cpus: tuple[str, ...], features: Features, *units: VectorUnit) -> InstructionSet:
    return InstructionSet(
        name=triple.partition("-")[0],
        triple=triple,
        cpus=dict.fromkeys(cpus, features),
        units=units,
        word_dot=Dot.SMLAL,
        by_lane=False,
        converts_half="fp16",
        unused=("fp64",),  # many chips lack the double precision that LLVM assumes for their core
        is_microcontroller=True,
    )


CORTEX_M = (
    _cortex_m("thumbv6m-none-eabi", ("cortex-m0plus", "cortex-m0"), ("strict-align",), _THUMB1),
    _cortex_m("thumbv7m-none-eabi", ("cortex-m3",), ("thumb2",), _THUMB2),
    _cortex_m("thumbv7em-none-eabihf", ("cortex-m4", "cortex-m7"), ("dsp", "fp16"), _DSP),
    _cortex_m("thumbv8m.base-none-eabi", ("cortex-m23",), ("strict-align",), _THUMB1),
    _cortex_m("thumbv8m.main-none-eabihf", ("cortex-m33",), ("dsp", "fp16"), _DSP),
    _cortex_m("thumbv8.1m.main-none-eabihf", ("cortex-m55", "cortex-m85"), ("dsp", "fp16", "mve"), _HELIUM, _DSP),
)

INSTRUCTION_SETS = {each.name: each for each in (X86_64, AARCH64, ARMV7, *CORTEX_M)}
