"""Triples as Clang, GCC and Rust spell them, and the one spelling of each that a `Target` holds."""

import re
from enum import Enum, auto

from tosajit.dialects.errors import InputError
from tosajit.dialects.instruction_sets import INSTRUCTION_SETS, InstructionSet


class System(Enum):
    """What the code runs on, which decides the object's format and the C library."""

    GLIBC = auto()
    MUSL = auto()
    ANDROID = auto()
    APPLE = auto()
    BARE_METAL = auto()


_ANDROID_ABIS = {"arm64-v8a": "aarch64-linux-android", "armeabi-v7a": "armv7-linux-androideabi"}

_ARCHITECTURES = {
    "x86_64": "x86_64|amd64",
    "aarch64": "aarch64|arm64",
    "armv7": "arm|armv7[al]?|thumbv7(a|neon)",
}

# What follows `linux` in a triple. The first is the default.
_LINUX_ABIS = {
    "x86_64": ("gnu", "musl", "android"),
    "aarch64": ("gnu", "musl", "android"),
    "armv7": ("gnueabihf", "musleabihf", "androideabi"),
}

# The version that a triple without one means. A linker takes an object that is older than its program.
_APPLE_VERSIONS = {"macos": "11.0", "ios": "14.0", "tvos": "14.0", "watchos": "7.0", "xros": "1.0"}
_APPLE_NAMES = {"darwin": "macos", "macosx": "macos", "visionos": "xros"}
_APPLE_VARIANTS = {None: "", "sim": "-simulator", "simulator": "-simulator", "macabi": "-macabi"}

_VENDOR = r"(?:-\w+)?"
_VERSION = r"\d{1,2}(?:\.\d{1,2}){0,2}"


def system_of(triple: str) -> System:
    marks = {"-apple-": System.APPLE, "-android": System.ANDROID, "-musl": System.MUSL, "-linux": System.GLIBC}
    return next((system for mark, system in marks.items() if mark in triple), System.BARE_METAL)


def checked_triple(given: str, cpu: str | None) -> str:
    """The CPU completes a triple that leaves the architecture open, as `arm-none-eabi` does."""
    spelled = _ANDROID_ABIS.get(given, given).replace("x86-64", "x86_64")
    if triple := _linux(spelled) or _apple(spelled) or _bare_metal(spelled, cpu):
        return triple
    linux = [f"{architecture}-linux-{abi}" for architecture, abis in _LINUX_ABIS.items() for abi in abis]
    known = [*linux, "arm64-apple-macos", "arm64-apple-ios", *(each.triple for each in _microcontrollers())]
    raise InputError(f"expected a target such as {', '.join(known)}; found {given!r}")


def apple_parts(triple: str) -> tuple[str, str, str]:
    """The system, its version, and `-simulator`, `-macabi` or nothing. The triple may be this Mac's own."""
    found = re.fullmatch(rf"aarch64-apple-([a-z]+)({_VERSION})(.*)", checked_triple(triple, None))
    assert found
    return found[1], found[2], found[3]


def _linux(spelled: str) -> str | None:
    """All but the architecture may be left off. Android's API level changes nothing in the code."""
    for architecture, spellings in _ARCHITECTURES.items():
        abis = _LINUX_ABIS[architecture]
        pattern = rf"(?:{spellings})(?:{_VENDOR}-linux(?:-(?P<abi>{'|'.join(abis)})\d*)?)?"
        if found := re.fullmatch(pattern, spelled, re.ASCII):
            return f"{architecture}-linux-{found['abi'] or abis[0]}"
    return None


def _apple(spelled: str) -> str | None:
    found = re.fullmatch(rf"(?:aarch64|arm64)-apple-([a-z]+)({_VERSION})?(?:-(\w+))?", spelled, re.ASCII)
    if not found:
        return None
    name, version, variant = found.groups()
    system = _APPLE_NAMES.get(name, name)
    if system not in _APPLE_VERSIONS or variant not in _APPLE_VARIANTS:
        return None
    if variant and (system == "macos" or (variant == "macabi" and system != "ios")):
        return None
    if name == "darwin" or not version:  # Darwin's number is the kernel's
        version = _APPLE_VERSIONS[system]
    return f"aarch64-apple-{system}{version}{_APPLE_VARIANTS[variant]}"


def _bare_metal(spelled: str, cpu: str | None) -> str | None:
    found = re.fullmatch(rf"(?:arm|thumb)(v[\w.]+)?(?:{_VENDOR}-(?:none|zephyr)-(eabi|eabihf))?", spelled, re.ASCII)
    if not found:
        return None
    version, abi = found.groups()
    if version:
        fitting = [each for each in _microcontrollers() if each.name == f"thumb{version}"]
    elif not (fitting := [each for each in _microcontrollers() if cpu in each.cpus]):
        cpus = ", ".join(name for each in _microcontrollers() for name in each.cpus)
        raise InputError(f"expected a CPU for {spelled}, one of {cpus}; found {repr(cpu) if cpu else 'none'}")
    if not fitting:
        return None
    name, usual = fitting[0].name, fitting[0].triple
    if abi == "eabihf" and not usual.endswith(abi):
        raise InputError(f"expected {usual}, since {cpu or name} has no FPU; found {spelled!r}")
    return f"{name}-none-{abi}" if abi else usual


def _microcontrollers() -> list[InstructionSet]:
    return [each for each in INSTRUCTION_SETS.values() if each.is_microcontroller]
