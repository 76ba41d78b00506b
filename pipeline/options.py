"""What a compilation depends on, beside the model."""

from dataclasses import dataclass, field

from tosajit.dialects.target import Target

from .cpus import host


@dataclass(frozen=True)
class Options:
    target: Target = field(default_factory=host)
    opt_level: int = 2
    signature: str | None = None
    threaded: bool = False
    profiled: bool = False
