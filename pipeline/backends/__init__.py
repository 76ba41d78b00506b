"""Backends: where nodes run. `jit` is our code, `tosa-ref` Arm's reference model, `litert` LiteRT's reference kernels.

assignment   each node to the first backend that supports it
partitions   neighbours to one partition
parts        a partition as something to call
planning     the parts that an assignment leads to, and the refusals that show only then
model        the parts as one model
child        the other runtimes, in a process of their own, which runs `worker`
"""

from collections.abc import Iterable

from tosajit.dialects.errors import InputError

from ..host.extras import require_extra

_EXTRAS = {"jit": None, "tosa-ref": "tosa", "litert": "litert"}


def checked_backends(backends: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(backends) if isinstance(backends, Iterable) and not isinstance(backends, str) else (backends,)
    if not names or not all(isinstance(name, str) and name in _EXTRAS for name in names):
        raise InputError(f"backends: expected some of {', '.join(_EXTRAS)}, in order, found {backends!r}")
    for name in names:
        if extra := _EXTRAS[name]:
            require_extra(extra, f"the backend {name}")
    return tuple(dict.fromkeys(names))
