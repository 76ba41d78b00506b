"""Which nodes we compile, and which a TOSA target allows, such as an NPU's integer profile."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import InputError, NodeSupport, UnsupportedError
from tosajit.dialects.names import node_of
from tosajit.dialects.options import Options
from tosajit.dialects.tosa.validation import EXTENSIONS, PROFILES, violations
from tosajit.passes.base import Compilation
from tosajit.passes.manager import PassManager
from tosajit.passes.remove_dead_nodes import remove_dead_nodes
from tosajit.passes.tfl_to_tosa import try_lowering

from ..options import checked_options

_ALL_EXTENSIONS = (*EXTENSIONS, "bf16", "fp8e4m3", "fp8e5m2", "variable")
_LEVELS = ("8k", "none")

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class TosaTarget:
    profiles: tuple[str, ...] = PROFILES
    extensions: tuple[str, ...] = EXTENSIONS
    level: str = "none"

    @staticmethod
    def of(profiles: Names, extensions: Names, level: str | None) -> "TosaTarget | None":
        """None if nothing is stated. A stated profile comes with no extensions but the stated ones."""
        if profiles is None and extensions is None and level is None:
            return None
        default = EXTENSIONS if profiles is None else ()
        return TosaTarget(
            _chosen("profile", profiles or PROFILES, PROFILES),
            _chosen("extension", default if extensions is None else extensions, _ALL_EXTENSIONS),
            _chosen("level", [level or "none"], _LEVELS)[0],
        )


def _chosen(what: str, given: str | Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    """The specification's spellings, `PRO-INT` and `EXT-INT16`, mean the same as MLIR's."""
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    spelled = [str(name).lower().replace("-", "_").removeprefix("ext_") for name in names]
    for name, spelling in zip(names, spelled, strict=True):
        if spelling not in known:
            raise InputError(f"{what}: expected one of {', '.join(known)}, found {name!r}")
    return tuple(spelled)


def node_support(module: ir.Module, target: TosaTarget | None, options: Options) -> list[NodeSupport]:
    """The verdict on each node of a module at stage `named`. A target allows no `tosa.custom`.

    This removes the module's dead nodes, which stand in the way of nothing.
    """
    dead = remove_dead_nodes(module)
    nodes = _live_support(module, target, options)
    reached = {node.subgraph for node in nodes}
    reached |= {
        index for index, function in tfl.subgraphs(module).items() if "sym_visibility" not in function.attributes
    }
    verdicts = {(node.subgraph, node.index): node for node in (*dead, *nodes) if node.subgraph in reached}
    return [verdicts[key] for key in sorted(verdicts)]


def _live_support(module: ir.Module, target: TosaTarget | None, options: Options) -> list[NodeSupport]:
    lowered, nodes = try_lowering(module, options)
    if target is None:
        return _compiled(lowered, nodes) if all(node.supported for node in nodes) else nodes
    reasons = defaultdict(list)
    for layer, reason in violations(lowered, target.profiles, target.extensions, target.level):
        reasons[node_of(layer or "")].append(
            re.sub(r"^'([\w.]+)' op (illegal: |failed attribute check: )?", r"\1 ", reason)
        )
    return [_judged(node, reasons[node.subgraph, node.index]) for node in nodes]


def _compiled(lowered: ir.Module, nodes: list[NodeSupport]) -> list[NodeSupport]:
    """Go on as far as LLVM, to meet every refusal that a compilation would."""
    try:
        PassManager(Compilation(lowered, checked_options())).advance("vector")
    except UnsupportedError as error:
        if (key := node_of(error.layer or "")) not in [(node.subgraph, node.index) for node in nodes]:
            raise
        return [replace(n, supported=False, reason=str(error)) if (n.subgraph, n.index) == key else n for n in nodes]
    return nodes


def _judged(node: NodeSupport, reasons: list[str]) -> NodeSupport:
    if node.custom_ops:
        reasons = [f"tosa.custom not standard TOSA, and the node needs it for {', '.join(node.custom_ops)}"]
    if not (node.supported and reasons):
        return node
    computing = [reason for reason in reasons if not reason.startswith("tosa.const")]
    ops = defaultdict(list)
    for op, _, complaint in (reason.partition(" ") for reason in dict.fromkeys(computing or reasons)):
        ops[complaint].append(op)
    return replace(node, supported=False, reason="; ".join(f"{', '.join(ops[why])}: {why}" for why in ops))
