"""Target records for the host and for named CPUs."""

from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.errors import InputError
from tosajit.dialects.instruction_sets import INSTRUCTION_SETS
from tosajit.dialects.target import Target

from .system import arm_features

_CPUS = {each.triple: each.cpus for each in INSTRUCTION_SETS.values()}


@cache
def host() -> Target:
    """A virtual machine may hide features that its CPU's name implies, so what is absent is stated too."""
    triple = llvm.get_process_triple()
    features = dict(llvm.get_host_cpu_features()) if triple.startswith("x86_64") else arm_features()
    present, absent = (tuple(name for name in sorted(features) if features[name] == has) for has in (True, False))
    return Target.of(triple, llvm.get_host_cpu_name(), present, absent)


def resolve_target(target: str | Target | None, cpu: str | None = None) -> Target:
    """A triple alone means its baseline CPU, a CPU alone its own triple, and neither the host."""
    if isinstance(target, Target) and cpu is None:
        return target
    if not isinstance(target, str | None) or not isinstance(cpu, str | None):
        raise InputError(f"expected names for the target and the CPU, found {target!r} and {cpu!r}")
    homes = {name: triple for triple, cpus in _CPUS.items() for name in cpus}
    if cpu is None and (target in homes or target == "native"):
        target, cpu = None, target
    if target is None and cpu in (None, "native"):
        return host()
    triple = homes.get(cpu or "") if target is None else _known_triple(target)
    if cpu == "native" and triple == host().instruction_set.triple:
        return host()
    if triple is None or (cpu is not None and cpu not in _CPUS[triple]):
        valid = ", ".join(_CPUS[triple] if triple else homes)
        raise InputError(f"expected a CPU{f' for {triple}' if triple else ''}, one of {valid}; found {cpu!r}")
    cpu = cpu or next(iter(_CPUS[triple]))
    return Target.of(triple, cpu, _CPUS[triple][cpu])


def _known_triple(given: str) -> str:
    """The vendor may be spelled out, and all but the architecture left off."""
    short = given.replace("-unknown-", "-").replace("-pc-", "-").replace("arm64", "aarch64").replace("x86-64", "x86_64")
    for triple in _CPUS:
        if short in (triple, triple.split("-")[0]):
            return triple
    raise InputError(f"expected a target, one of {', '.join(_CPUS)}; found {given!r}")


def runnable(target: Target) -> Target:
    """The target as this process would load it. Code that could stop it with an illegal instruction is refused."""
    here = host()
    if target.instruction_set is not here.instruction_set:
        found = f"{target.triple}: `lower` and `build` take any target"
        raise InputError(f"target: expected {here.instruction_set.name} for code that runs here, found {found}")
    # No tile depends on VBMI, so a CPU's code can do without it.
    features = tuple(name for name in target.features if name != "avx512vbmi" or here.has(name))
    if missing := sorted(set(features) - set(here.features)):
        raise InputError(f"target: code for {target.cpu} cannot run on this CPU, which lacks {', '.join(missing)}")
    return replace(target, triple=here.triple, features=features, lacks=here.lacks)
