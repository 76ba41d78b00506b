"""What code generation changes for the whole process, and puts back."""

import concurrent.futures.thread  # noqa: F401 (see `register_at_fork` below)
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.target import Target

# Loop strength reduction would take most of the time, and x86-64's addressing modes leave it 1% to gain. A core that
# reorders gains nothing from scheduling after register allocation.
_OFF_ON_X86 = ("lsr", "post-ra")

# llvmlite gives up the GIL in each call. Beside a busy thread it would then wait 5 ms to get it back.
_SWITCH_SECONDS = 1e-4

_settings = threading.RLock()

# A child must inherit neither lock held. Of these hooks the latest runs first, so `fork` waits for the settings before
# it takes llvmlite's lock or that of the executors, both of which the holder of the settings needs.
for _lock in (llvm.ffi.lib._lock._lock, _settings):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def generating(target: Target) -> Iterator[None]:
    """Inside, any threads may work on units for this target. Other compilations and `fork` wait."""
    switches = _OFF_ON_X86 if target.architecture == "x86_64" else ()
    with _settings:
        _initialize()
        interval = sys.getswitchinterval()
        try:
            sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
            for switch in switches:
                llvm.set_option("tosajit", f"-disable-{switch}=true")
            yield
        finally:
            for switch in switches:
                llvm.set_option("tosajit", f"-disable-{switch}=false")
            sys.setswitchinterval(interval + 1e-7)  # Python rounds it down to microseconds


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
