"""A shared library may be loaded on any CPU, so it uses only features that it can check for, and checks for them."""

from dataclasses import replace
from importlib import resources

from llvmlite import ir

from tosajit.dialects.instruction_sets import AARCH64, ARMV7, X86_64
from tosajit.dialects.target import Target

from ..host.system import ARM_FEATURES, AT_HWCAP
from ..host.triples import System, system_of
from .builders import BIT, BYTE, INT, LONG, NULL, POINTER, call, constant, function
from .codegen import Unit, machine_for

_EAX, _EBX, _ECX = range(3)
_SAVES_YMM = 0b110
_SAVES_ZMM = 0b1110_0110

# The leaf, subleaf, register and bit of CPUID, and the registers that the kernel must save. Older features come first:
# only a CPU with AVX is sure to have leaf 7.
_X86_FEATURES = {
    "sse4.1": (1, 0, _ECX, 19, 0),
    "sse4.2": (1, 0, _ECX, 20, 0),
    "popcnt": (1, 0, _ECX, 23, 0),
    "avx": (1, 0, _ECX, 28, _SAVES_YMM),
    "avx2": (7, 0, _EBX, 5, _SAVES_YMM),
    "fma": (1, 0, _ECX, 12, _SAVES_YMM),
    "f16c": (1, 0, _ECX, 29, _SAVES_YMM),
    "bmi": (7, 0, _EBX, 3, 0),
    "bmi2": (7, 0, _EBX, 8, 0),
    "avxvnni": (7, 1, _EAX, 4, _SAVES_YMM),
    "avx512f": (7, 0, _EBX, 16, _SAVES_ZMM),
    "avx512dq": (7, 0, _EBX, 17, _SAVES_ZMM),
    "avx512cd": (7, 0, _EBX, 28, _SAVES_ZMM),
    "avx512bw": (7, 0, _EBX, 30, _SAVES_ZMM),
    "avx512vl": (7, 0, _EBX, 31, _SAVES_ZMM),
    "avx512vnni": (7, 0, _ECX, 11, _SAVES_ZMM),
    "avx512vbmi": (7, 0, _ECX, 1, _SAVES_ZMM),
}
_ARMV7_FEATURES = {"neon": 12, "vfp4": 16, "hwdiv-arm": 17}  # bits of AT_HWCAP

# What is on every chip that has a feature or a name, and is worth leaving to LLVM.
_COMES_WITH = {
    "sse4.2": ("popcnt",),
    "avx2": ("avx", "bmi", "bmi2"),
    "avx512bw": ("avx512f", "avx512dq", "avx512cd"),
    "cortex-a7": ("vfp4", "hwdiv-arm"),
    "cortex-a15": ("vfp4", "hwdiv-arm"),
}

_PLAINEST_CPUS = {X86_64: "x86-64", AARCH64: "generic", ARMV7: "generic"}


def checkable(target: Target) -> Target:
    """For LLVM, to which a CPU's name implies dozens of features. On ARMv7 we check for those, and keep the name."""
    essentials = target.essentials
    companions = {name for key in (*essentials.features, target.cpu) for name in _COMES_WITH.get(key, ())}
    features = tuple(sorted({*essentials.features, *companions} - set(target.lacks)))
    cpu = target.cpu if target.instruction_set is ARMV7 else _PLAINEST_CPUS[target.instruction_set]
    return replace(essentials, cpu=cpu, features=features)


def unit_for_any_cpu(text: str, target: Target) -> Unit:
    """With the functions that the code from `define` calls."""
    instructions = target.instruction_set
    lacks = ("neon",) if instructions is ARMV7 else ()
    unit = Unit(text, target, machine_for(replace(target, cpu=_PLAINEST_CPUS[instructions], features=(), lacks=lacks)))
    if instructions is X86_64:
        unit.link(resources.files(__package__).joinpath("cpuid.ll").read_text())
    return unit


def define(module: ir.Module, name: str, target: Target) -> None:
    """A function that gives the name of a feature that this CPU lacks, or null. Asking is slow, so it remembers."""
    builder = function(module, name, POINTER)
    fits = ir.GlobalVariable(module, BYTE, "fits")
    fits.initializer = BYTE(0)
    fits.linkage = "internal"
    with builder.if_then(builder.trunc(builder.load_atomic(fits, "monotonic", 1, typ=BYTE), BIT)):
        builder.ret(NULL)
    for feature in _needed(target):
        with builder.if_then(builder.not_(_has(builder, target, feature))):
            builder.ret(_text(module, feature))
    builder.store_atomic(BYTE(1), fits, "monotonic", 1)
    builder.ret(NULL)


def _needed(target: Target) -> list[str]:
    features = checkable(target).features
    if target.instruction_set is X86_64:
        return sorted(features, key=list(_X86_FEATURES).index)
    return [name for name in features if name != "neon" or target.instruction_set is ARMV7]


def _has(builder: ir.IRBuilder, target: Target, feature: str) -> ir.Value:
    if target.instruction_set is X86_64:
        return call(builder, "tosajit_cpuid", BIT, *map(INT, _X86_FEATURES[feature]))
    if target.instruction_set is ARMV7:
        return _hwcap(builder, INT, AT_HWCAP, _ARMV7_FEATURES[feature])
    entry, bit, key = ARM_FEATURES[feature]
    return _sysctl(builder, key) if system_of(target.triple) is System.APPLE else _hwcap(builder, LONG, entry, bit)


def _hwcap(builder: ir.IRBuilder, word: ir.Type, entry: int, bit: int) -> ir.Value:
    return builder.trunc(builder.lshr(call(builder, "getauxval", word, word(entry)), word(bit)), BIT)


def _sysctl(builder: ir.IRBuilder, key: str) -> ir.Value:
    value, size = builder.alloca(INT), builder.alloca(LONG)
    builder.store(INT(0), value)
    builder.store(LONG(4), size)
    call(builder, "sysctlbyname", INT, _text(builder.module, key), value, size, NULL, LONG(0))
    return builder.icmp_unsigned("!=", builder.load(value, typ=INT), INT(0))


def _text(module: ir.Module, text: str) -> ir.GlobalVariable:
    return constant(module, module.get_unique_name("text"), f"{text}\0".encode())
