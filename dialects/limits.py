"""Bounds on what a model may ask for, so that a small file cannot take unbounded time or memory."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from .errors import LimitError


@dataclass(slots=True)
class Limits:
    """The bounds in force. Change one by assignment: `tosajit.limits.nodes = 500_000`. docs/reference.md has more."""

    nodes: int = 100_000
    """Nodes in a model, counting every copy that inlining and unrolling make."""
    rank: int = 8
    """Dimensions of a tensor."""
    nesting: int = 16
    """Depth of subgraphs that call subgraphs, and of regions in TOSA."""
    window: int = 1 << 16
    """Cells along one axis that a convolution's or a pool's window spans, strides over or pads."""
    unrolled_steps: int = 4096
    """Steps of a loop that must be unrolled, because the sizes in it change."""
    tensor_bytes: int = 1 << 34
    """Size of one tensor in memory."""
    arena_bytes: int = 1 << 36
    """Memory of one call on one thread: the arena, scratch, state, inputs and outputs."""
    generated_ops: int = 30_000
    """Ops that one compilation makes, beyond those that the file's size pays for."""
    generated_bytes: int = 1 << 26
    """Constants and tables that one compilation makes, beyond those that the file's size pays for."""

    def check(self, limit: str, found: int, what: str) -> None:
        if found > (most := getattr(self, limit)):
            raise LimitError(f"{what} is {found:,}, above the limit of {most:,} (tosajit.limits.{limit})")


limits = Limits()

PER_FILE_BYTE = {"generated_ops": 8, "generated_bytes": 64}
"""What each byte of a file pays for. Weights may be stored as int4, and then dequantized, transposed and packed."""

_BYTES_IN_AN_OP = 1 << 16


@dataclass
class _Budget:
    file_bytes: int
    spent: dict[str, int] = field(default_factory=lambda: dict.fromkeys(PER_FILE_BYTE, 0))
    paid: set[Hashable] = field(default_factory=set)


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def budget(file_bytes: int) -> Iterator[None]:
    """Inside, what is spent adds up. So the work is at most a constant plus a multiple of the file's size."""
    outer = _budget.get()
    token = _budget.set(outer or _Budget(file_bytes))
    try:
        yield
    finally:
        _budget.reset(token)


def spend(limit: str, amount: int, what: str, *, once: Hashable = None) -> None:
    """Call this before making `what`. What is stored only once, such as shared weights, has its identity in `once`."""
    if (current := _budget.get()) is None or once in current.paid:
        return
    if once is not None:
        current.paid.add(once)
    current.spent[limit] += amount
    if (unpaid := current.spent[limit] - PER_FILE_BYTE[limit] * current.file_bytes) > getattr(limits, limit):
        unit = limit.removeprefix("generated_")
        limits.check(limit, unpaid, f"with {what}, the number of {unit} that the file's size does not pay for")


def spend_briefly(size: int, what: str) -> None:
    """For bytes that are soon freed: they must fit, but only the time to compute them adds up."""
    spend("generated_bytes", size, what)
    spend("generated_bytes", -size, what)
    spend("generated_ops", size // _BYTES_IN_AN_OP, what)
