"""Our compiled code inside LiteRT's own interpreter.

claims       the nodes that we take, of each subgraph that a user can call
choosing     the decision behind that, which is the fallback's
session      the delegate as one interpreter sees it
kernel       one of LiteRT's partitions, compiled for its present shapes
structures   LiteRT's C interface
"""

import sys
from types import FrameType
from typing import Any, Unpack
from weakref import WeakKeyDictionary

from tosajit.dialects.errors import InputError, NodeSupport, UnsupportedError

from ..host.locks import compiling
from ..request import DEFAULTS, Request, Settings, options_of, refuse_unknown
from ..sources import Model
from .structures import KNOWN_RELEASES

_SETTINGS = ("threads", "target", "cpu", "rounding", "opt_level", "cache")

_sessions: "WeakKeyDictionary[Any, object]" = WeakKeyDictionary()
"""By interpreter, which points into its session for as long as it lives."""


class Delegate:
    """For `experimental_delegates` of LiteRT's `Interpreter`. It takes the nodes that we compile, and leaves the rest.

    The settings are `threads`, `target`, `cpu`, `rounding`, `opt_level` and `cache`, as for `compile`. One delegate may
    serve several interpreters.
    """

    def __init__(self, **settings: Unpack[Settings]) -> None:
        refuse_unknown("Delegate", settings.keys() - _SETTINGS)
        options_of(DEFAULTS | settings)  # which checks them
        self._settings = settings
        self.nodes: list[NodeSupport] = []
        """For the latest interpreter, each node with its `backend`, and the `reason` if that is not `jit`."""

    def __str__(self) -> str:
        left = [node for node in self.nodes if node.backend != "jit"]
        lines = "".join(f"\n  node {node.index} {node.operator} ({node.name}): {node.reason}" for node in left)
        return f"tosajit took {len(self.nodes) - len(left)} of {len(self.nodes)} nodes{lines}"

    def _get_native_delegate_pointer(self) -> int:
        """LiteRT's constructor calls this."""
        interpreter, model = _being_constructed(sys._getframe(1))
        if interpreter in _sessions:
            raise InputError("experimental_delegates: expected one tosajit.Delegate, found several")
        with compiling():
            from .session import Session

            session = _sessions[interpreter] = Session(Request.to_run(model, self._settings))
        self.nodes = [node for claim in session.claims for node in claim.verdicts]
        return session.address


def _being_constructed(caller: FrameType) -> tuple[Any, Model]:
    """The interpreter and its model. The C interface has no way to ask for the file, so its arguments must say."""
    module = caller.f_globals["__name__"]
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    arguments = caller.f_locals
    is_known = module == "ai_edge_litert.interpreter" and ".".join(version.split(".")[:2]) in KNOWN_RELEASES
    if not (is_known and arguments.keys() >= {"self", "model_path", "model_content"}):
        raise UnsupportedError(
            f"the delegate knows the Interpreter of ai-edge-litert {', '.join(KNOWN_RELEASES)}, found {module} "
            f'{version}: install that, or use tosajit.Interpreter with backends=("jit", "litert")'
        )
    return arguments["self"], arguments["model_path"] or arguments["model_content"]
