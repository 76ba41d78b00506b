"""The target record: all that kernel generation knows about a CPU. It loads without MLIR."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .elements import I8, I32, I64, Element
from .errors import InputError
from .instruction_sets import INSTRUCTION_SETS, Dot, Features, InstructionSet

_FPU = "fpregs"
_USING_FPU = ("fp16", "mve")


@dataclass(frozen=True)
class Target:
    """`features` decides which instructions are used, and the other fields how kernels are tiled and packed.

    A primitive that the features lack gets a portable expansion, so any target's tiling can run on any host.
    """

    triple: str
    cpu: str
    features: Features
    vector_bits: int
    registers: int
    byte_dot: Dot
    """The primitive for 8-bit operands."""
    word_dot: Dot
    """The primitive for operands that need up to 16 bits."""
    by_lane: bool
    """Whether a multiply-add can take one lane of a register as its scalar operand."""
    widens_freely: bool
    """Whether float16 becomes float32 on other pipes than those that multiply-add."""
    lacks: Features = ()
    """What LLVM must not use, although the CPU's name may imply it."""
    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    small_memory: bool = False
    """Whether memory comes before speed: weights keep their width, strips are low, and results overwrite inputs."""

    @staticmethod
    def of(triple: str, cpu: str, features: Features, lacks: Features = ()) -> Target:
        """The one place that chooses by CPU."""
        instructions = instruction_set_of(triple)
        if triple.endswith("-none-eabi"):  # the soft float ABI: the chip may have no FPU, or leave it off
            features = tuple(name for name in features if name not in _USING_FPU)
            lacks = (*lacks, _FPU)
        unit = next(unit for unit in instructions.units if set(unit.needs) <= set(features))
        byte_dots = [dot for feature, dot in unit.byte_dots.items() if feature in features]
        word_dot = unit.word_dot or instructions.word_dot
        return Target(
            triple=triple,
            cpu=cpu,
            features=features,
            vector_bits=unit.bits,
            registers=unit.registers,
            byte_dot=byte_dots[0] if byte_dots else word_dot,
            word_dot=word_dot,
            by_lane=instructions.by_lane,
            lacks=tuple(sorted({*lacks, *instructions.unused})),
            widens_freely=cpu in instructions.converting_freely,
            small_memory=instructions.is_microcontroller,
        )

    @property
    def instruction_set(self) -> InstructionSet:
        return instruction_set_of(self.triple)

    @property
    def alignment(self) -> int:
        """Of buffers, in bytes: a cache line, or where memory is small, the widest element."""
        return 8 if self.small_memory else 64

    @property
    def index(self) -> Element:
        """The type of loop counters and offsets."""
        return I32 if self.instruction_set.is_microcontroller else I64

    @property
    def converts_half(self) -> bool:
        return self.instruction_set.converts_half in self.features

    @property
    def rescales_in_floats(self) -> bool:
        return self.instruction_set.rescales_in_floats in self.features

    @property
    def permutes_bytes(self) -> bool:
        return self.instruction_set.permutes_bytes in self.features

    @property
    def essentials(self) -> Target:
        """What IR records of it. A host has dozens of features that no kernel chooses by."""
        known = self.instruction_set.features | {_FPU}
        features = tuple(sorted(known.intersection(self.features)))
        lacks = tuple(sorted({*known.intersection(self.lacks), *self.instruction_set.unused}))
        return replace(self, features=features, lacks=lacks)

    def aligned(self, size: int) -> int:
        return -(-size // self.alignment) * self.alignment

    def has(self, feature: str) -> bool:
        return feature in self.features

    def dot_for(self, bits: int) -> Dot:
        """The primitive for an 8-bit input and weights of this width."""
        if self.byte_dot is Dot.VMLADAVA:  # whose group is more than a word of packed weights holds
            return Dot.MLA
        return Dot.PMADDUBSW if self.byte_dot is Dot.PMADDWD and bits < 8 else self.byte_dot

    def permutes_for(self, dot: Dot) -> bool:
        """Whether one instruction gathers the dot's groups from rows that lie side by side."""
        return dot.operand is I8 and dot.group == 4 and self.permutes_bytes

    def lanes(self, element: Element) -> int:
        return max(self.vector_bits // (8 * element.bytes), 1)

    def sums(self, dot: Dot) -> int:
        """The lanes of one accumulator."""
        return 1 if dot.is_scalar else self.lanes(dot.accumulator)


def instruction_set_of(triple: str) -> InstructionSet:
    name = triple.split("-")[0].replace("arm64", "aarch64")
    if name not in INSTRUCTION_SETS:
        raise InputError(f"expected a target for one of {', '.join(INSTRUCTION_SETS)}, found {triple!r}")
    return INSTRUCTION_SETS[name]
