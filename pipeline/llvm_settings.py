"""What code generation changes for the whole process, and puts back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.target import Target

# Loop strength reduction would take most of the time, and x86-64's addressing modes leave it 1% to gain. A core that
# reorders gains nothing from scheduling after register allocation.
_OFF_ON_X86 = ("lsr", "post-ra")

_settings = threading.RLock()


@contextmanager
def generating(target: Target) -> Iterator[None]:
    """Inside, any threads may work on units for this target. Other compilations wait."""
    switches = _OFF_ON_X86 if target.architecture == "x86_64" else ()
    with _settings:
        _initialize()
        try:
            for switch in switches:
                llvm.set_option("tosajit", f"-disable-{switch}=true")
            yield
        finally:
            for switch in switches:
                llvm.set_option("tosajit", f"-disable-{switch}=false")


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
