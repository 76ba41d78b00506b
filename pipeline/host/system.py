"""All that the compiler and the runtime ask of Linux or macOS in particular."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

AT_HWCAP = 16
AT_HWCAP2 = 26

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")

# LLVM's name for a feature: where Linux reports it, and what macOS calls it.
ARM_FEATURES = {
    "lse": (AT_HWCAP, 8, "hw.optional.arm.FEAT_LSE"),
    "fullfp16": (AT_HWCAP, 10, "hw.optional.arm.FEAT_FP16"),
    "rdm": (AT_HWCAP, 12, "hw.optional.arm.FEAT_RDM"),
    "rcpc": (AT_HWCAP, 15, "hw.optional.arm.FEAT_LRCPC"),
    "sha3": (AT_HWCAP, 17, "hw.optional.arm.FEAT_SHA3"),
    "dotprod": (AT_HWCAP, 20, "hw.optional.arm.FEAT_DotProd"),
    "i8mm": (AT_HWCAP2, 13, "hw.optional.arm.FEAT_I8MM"),
}


def arm_features() -> dict[str, bool]:
    """From the kernel. LLVM would read /proc/cpuinfo, which under emulation describes the real machine."""
    libc = ctypes.CDLL(None)

    def has(word: int, bit: int, key: str) -> bool:
        if sys.platform == "darwin":
            value = ctypes.c_int32()
            size = ctypes.c_size_t(4)
            libc.sysctlbyname(key.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
            return bool(value.value)
        libc.getauxval.restype = ctypes.c_ulong
        return bool(libc.getauxval(ctypes.c_ulong(word)) >> bit & 1)

    return {"neon": True} | {feature: has(*where) for feature, where in ARM_FEATURES.items()}


def cores() -> int:
    """Those that this process may run on, and that its container's quota of CPU time can keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas()])


def _quotas() -> Iterator[int]:
    """In cores, of the process's control group and those above it. A container may see its own group as the root."""
    try:
        memberships = os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if not controllers:  # version 2
            root = _CGROUPS
            files = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root = _CGROUPS / "cpu"
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError):
                quota, period = (word for file in files for word in (root / folder / file).read_text().split())
                if quota not in ("max", "-1"):
                    yield math.ceil(int(quota) / int(period))
