"""Target records for the host and for named CPUs."""

import os
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.target import Target


@cache
def host() -> Target:
    features = tuple(name for name, present in llvm.get_host_cpu_features().items() if present)
    return Target.of(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
