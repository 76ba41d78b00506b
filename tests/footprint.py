"""What this process holds, as Linux and glibc report it."""

import ctypes
import sys
from pathlib import Path

STATUS = Path("/proc/self/status")
AVAILABLE = STATUS.exists() and hasattr(ctypes.CDLL(None), "mallinfo2")


def _field(name):
    return next(int(line.split()[1]) for line in STATUS.read_text().splitlines() if line.startswith(f"{name}:"))


def resident_bytes():
    return _field("VmRSS") << 10


class _Mallinfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def allocated_bytes():
    """By `malloc`, in its heaps and in mappings of their own, and a guess for Python's small objects.

    Unlike the resident size, this shows a leak of a few kilobytes.
    """
    fields = ctypes.CFUNCTYPE(_Mallinfo)(("mallinfo2", ctypes.CDLL(None)))().fields
    return fields[7] + fields[4] + 64 * sys.getallocatedblocks()


def peak_bytes():
    return _field("VmHWM") << 10


def threads():
    return _field("Threads")
