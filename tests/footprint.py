"""What this process holds, as Linux reports it."""

from pathlib import Path

STATUS = Path("/proc/self/status")


def _field(name):
    return next(int(line.split()[1]) for line in STATUS.read_text().splitlines() if line.startswith(f"{name}:"))


def resident_bytes():
    return _field("VmRSS") << 10


def peak_bytes():
    return _field("VmHWM") << 10


def threads():
    return _field("Threads")
