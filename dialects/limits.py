"""Bounds on what a model may ask for, so that a small file cannot take unbounded time or memory."""

from dataclasses import dataclass

from .errors import LimitError


@dataclass(slots=True)
class Limits:
    """The bounds in force. Change one by assignment: `tosajit.limits.nodes = 500_000`."""

    nodes: int = 100_000
    """Nodes in a model, counting every copy that inlining and unrolling make."""
    rank: int = 8
    """Dimensions of a tensor."""
    nesting: int = 16
    """Depth of subgraphs that call subgraphs."""
    unrolled_steps: int = 4096
    """Steps of a loop that must be unrolled, because the sizes in it change."""
    tensor_bytes: int = 1 << 30
    """Size of one tensor."""
    arena_bytes: int = 1 << 31
    """Working memory of one call."""

    def check(self, limit: str, found: int, what: str) -> None:
        if found > (most := getattr(self, limit)):
            raise LimitError(f"{what} is {found:,}, above the limit of {most:,} (tosajit.limits.{limit})")


limits = Limits()
