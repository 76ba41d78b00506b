"""Target records for the host and for named CPUs."""

from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.errors import InputError
from tosajit.dialects.instruction_sets import INSTRUCTION_SETS
from tosajit.dialects.target import Target, instruction_set_of

from .system import arm_features
from .triples import System, checked_triple, system_of

_HOMES = {cpu: each.triple for each in INSTRUCTION_SETS.values() for cpu in each.cpus}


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
    if cpu is None and (target in _HOMES or target == "native"):
        target, cpu = None, target
    if target is None and cpu in (None, "native"):
        return host()
    triple = checked_triple(_home_of(cpu) if target is None else target, cpu)
    instructions = instruction_set_of(triple)
    if cpu == "native" and instructions is host().instruction_set:
        return host() if system_of(triple) is system_of(host().triple) else replace(host(), triple=triple)
    cpu = cpu or _baseline(triple)
    if cpu not in instructions.cpus:
        raise InputError(f"expected a CPU for {triple}, one of {', '.join(instructions.cpus)}; found {cpu!r}")
    return Target.of(triple, cpu, instructions.cpus[cpu])


def _home_of(cpu: str | None) -> str:
    if cpu is None or cpu not in _HOMES:
        raise InputError(f"expected a CPU, one of {', '.join(_HOMES)}; found {cpu!r}")
    if cpu.startswith("apple-"):
        return "arm64-apple-macos" if cpu.startswith("apple-m") else "arm64-apple-ios"
    return _HOMES[cpu]


def _baseline(triple: str) -> str:
    if system_of(triple) is System.APPLE:
        is_on_a_mac = "-macos" in triple or triple.endswith(("-simulator", "-macabi"))
        return "apple-m1" if is_on_a_mac else "apple-a7"
    return next(iter(instruction_set_of(triple).cpus))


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
