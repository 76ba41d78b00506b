"""What code generation changes for the whole process, and puts back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from tosajit.dialects.target import Target

_settings = threading.RLock()


@contextmanager
def generating(target: Target) -> Iterator[None]:
    """Inside, any threads may work on units for this target. Other compilations wait."""
    switches = target.instruction_set.skipped_in_llvm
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
