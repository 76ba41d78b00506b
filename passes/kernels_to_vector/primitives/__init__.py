"""The few operations that each instruction set does its own way, as one subclass of `Portable` for each."""

from tosajit.dialects.instruction_sets import AARCH64, ARMV7, X86_64
from tosajit.dialects.target import Target

from .cortex_m import Dsp, Helium, Thumb
from .neon import Neon32, Neon64
from .portable import Portable
from .x86 import X86

_PRIMITIVES = {X86_64: X86, AARCH64: Neon64, ARMV7: Neon32}


def primitives_for(target: Target) -> Portable:
    if target.instruction_set.is_microcontroller:
        return (Helium if target.has("mve") else Dsp if target.has("dsp") else Thumb)(target)
    return _PRIMITIVES.get(target.instruction_set, Portable)(target)
