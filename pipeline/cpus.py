"""Target records for the host and for named CPUs."""

from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.errors import InputError
from tosajit.dialects.target import Target

from .system import arm_features

_V2 = ("sse4.1", "sse4.2")
_V3 = (*_V2, "avx2", "fma", "f16c")
_V4 = (*_V3, "avx512bw", "avx512vl")
_DOT = ("neon", "dotprod")

CPUS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64-linux-gnu": {
        "x86-64-v2": _V2,
        **dict.fromkeys(("x86-64-v3", "haswell", "skylake", "znver2", "znver3"), _V3),
        "alderlake": (*_V3, "avxvnni"),
        **dict.fromkeys(("x86-64-v4", "skylake-avx512"), _V4),
        "cascadelake": (*_V4, "avx512vnni"),
        **dict.fromkeys(("icelake-server", "sapphirerapids", "znver4", "znver5"), (*_V4, "avx512vnni", "avx512vbmi")),
    },
    "aarch64-linux-gnu": {
        **dict.fromkeys(("generic", "cortex-a53", "cortex-a57", "cortex-a72"), ("neon",)),
        **dict.fromkeys(("cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1"), _DOT),
        **dict.fromkeys(("neoverse-v1", "neoverse-n2", "neoverse-v2"), (*_DOT, "i8mm")),
    },
    "armv7-linux-gnueabihf": dict.fromkeys(("cortex-a9", "cortex-a7", "cortex-a8", "cortex-a15"), ("neon",)),
}
"""By triple, LLVM's name for each CPU and the features that kernels choose by. The first of each is its baseline."""

# Kernels are written for NEON's fixed width, and cloud machines often hide SVE from their guests.
_UNUSED_ON_ARM = ("sve", "sve2", "sme")


@cache
def host() -> Target:
    """A virtual machine may hide features that its CPU's name implies, so what is absent is stated too."""
    triple = llvm.get_process_triple()
    if triple.startswith("x86_64"):
        features = dict(llvm.get_host_cpu_features())
    else:
        features = arm_features() | dict.fromkeys(_UNUSED_ON_ARM, False)
    present, absent = (tuple(name for name in sorted(features) if features[name] == has) for has in (True, False))
    return replace(Target.of(triple, llvm.get_host_cpu_name(), present), lacks=absent)


def resolve_target(target: str | Target | None, cpu: str | None = None) -> Target:
    """A triple alone means its baseline CPU, a CPU alone its own triple, and neither the host."""
    if isinstance(target, Target) and cpu is None:
        return target
    if not isinstance(target, str | None) or not isinstance(cpu, str | None):
        raise InputError(f"expected names for the target and the CPU, found {target!r} and {cpu!r}")
    homes = {name: triple for triple, cpus in CPUS.items() for name in cpus}
    if cpu is None and (target in homes or target == "native"):
        target, cpu = None, target
    if target is None and cpu in (None, "native"):
        return host()
    triple = homes.get(cpu or "") if target is None else _known_triple(target)
    if cpu == "native" and Target.of(triple or "", "", ()).architecture == host().architecture:
        return host()
    if triple is None or (cpu is not None and cpu not in CPUS[triple]):
        valid = ", ".join(CPUS[triple] if triple else homes)
        raise InputError(f"expected a CPU{f' for {triple}' if triple else ''}, one of {valid}; found {cpu!r}")
    cpu = cpu or next(iter(CPUS[triple]))
    lacks = _UNUSED_ON_ARM if triple.startswith("aarch64") else ()
    return replace(Target.of(triple, cpu, CPUS[triple][cpu]), lacks=lacks)


def _known_triple(given: str) -> str:
    """The vendor may be spelled out, and all but the architecture left off."""
    short = given.replace("-unknown-", "-").replace("-pc-", "-").replace("arm64", "aarch64").replace("x86-64", "x86_64")
    for triple in CPUS:
        if short in (triple, triple.split("-")[0]):
            return triple
    raise InputError(f"expected a target, one of {', '.join(CPUS)}; found {given!r}")


def runnable(target: Target) -> Target:
    """The target as this process would load it. Code that could stop it with an illegal instruction is refused."""
    here = host()
    if target.architecture != here.architecture:
        found = f"{target.triple}: `lower` and `build` take any target"
        raise InputError(f"target: expected {here.architecture} for code that runs here, found {found}")
    # No tile depends on VBMI, so a CPU's code can do without it.
    features = tuple(name for name in target.features if name != "avx512vbmi" or here.has(name))
    if missing := sorted(set(features) - set(here.features)):
        raise InputError(f"target: code for {target.cpu} cannot run on this CPU, which lacks {', '.join(missing)}")
    return replace(target, triple=here.triple, features=features, lacks=here.lacks)
