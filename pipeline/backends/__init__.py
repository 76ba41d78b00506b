"""Backends: where nodes run. `jit` is our code, `tosa-ref` Arm's reference model, `litert` LiteRT's reference kernels.

assignment   each node to the first backend that supports it
open_sizes   the nodes whose results have sizes that depend on data
partitions   neighbours to one partition
parts        a partition as something to call
planning     the parts that an assignment leads to, and the refusals that show only then
model        the parts as one model
child        the other runtimes, in a process of their own, which runs `worker`
"""

from collections.abc import Iterable

from tosajit.dialects.errors import InputError, UnsupportedError

from ..host.extras import require_extra

HELD_BY_LITERT = "<litert>"
"""It starts the name of a variable that only stands for state in LiteRT."""

USE_DELEGATE = "use LiteRT's own Interpreter, with experimental_delegates=[tosajit.Delegate()]"

_EXTRAS = {"jit": None, "tosa-ref": "tosa", "litert": "litert"}


def checked_backends(backends: str | Iterable[str]) -> tuple[str, ...]:
    names = tuple(backends) if isinstance(backends, Iterable) and not isinstance(backends, str) else (backends,)
    if not names or not all(isinstance(name, str) and name in _EXTRAS for name in names):
        raise InputError(f"backends: expected some of {', '.join(_EXTRAS)}, in order, found {backends!r}")
    for name in names:
        if extra := _EXTRAS[name]:
            require_extra(extra, f"the backend {name}")
    return tuple(dict.fromkeys(names))


def with_advice(error: UnsupportedError) -> UnsupportedError:
    """The refusal of a TFLite model's nodes, with the ways to run them."""
    advice = (
        'What LiteRT runs can be left to it, with backends=("jit", "litert"), `--backends jit,litert` or '
        "tosajit.Delegate. An operator of your own needs custom_ops=."
    )
    return UnsupportedError(f"{error}\n{advice}", error.nodes, error.layer) if error.nodes else error
