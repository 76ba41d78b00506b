"""The error types. Each is also the built-in type that LiteRT raises in the same situation."""

from collections.abc import Sequence
from dataclasses import dataclass


class Error(Exception):
    """Anything that is wrong with a model, an input or an option."""


class ModelError(Error, ValueError):
    """The model cannot be read, or contradicts itself."""


class LimitError(ModelError):
    """The model exceeds one of `tosajit.limits`."""


class InputError(Error, ValueError):
    """An input or an option has the wrong count, shape, type or value."""


class ExecutionError(Error, RuntimeError):
    """A run failed, or was asked for at a time when it cannot happen."""


@dataclass(frozen=True)
class NodeSupport:
    """Whether one TFLite node compiles, and if not, why."""

    index: int
    operator: str
    name: str
    supported: bool
    reason: str | None = None
    subgraph: int = 0
    custom_ops: tuple[str, ...] = ()
    """The `tosa.custom` ops that the node needs because standard TOSA cannot say what it does."""
    backend: str | None = None
    """The first backend that supports it. `reason` then says why those before that one do not."""


class UnsupportedError(Error, RuntimeError):
    """The model is sound, but holds something that cannot be compiled. `nodes` lists every such node."""

    def __init__(self, message: str, nodes: Sequence[NodeSupport] = (), layer: str | None = None) -> None:
        super().__init__(message)
        self.nodes = tuple(nodes)
        self.layer = layer
        """Of the op that a stage after TOSA refused."""


def require(condition: object, reason: str) -> None:
    """Refuse the node or op at hand unless `condition` holds."""
    if not condition:
        raise UnsupportedError(reason)
