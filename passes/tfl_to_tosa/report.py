"""The verdict on each node."""

from dataclasses import dataclass, field, replace

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import NodeSupport
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.locations import layer_of
from tosajit.dialects.names import layer_name, layer_type


@dataclass
class Report:
    """The verdict on each node that was reached, by subgraph and index."""

    nodes: dict[tuple[int, int], NodeSupport] = field(default_factory=dict)
    lowered: int = 0
    """Lowerings run so far. A node counts each time it is inlined."""
    refusals: int = 0
    """Lowerings that failed so far."""

    def add(self, subgraph: int, op: ir.Operation) -> tuple[int, int]:
        self.lowered += 1
        limits.check("nodes", self.lowered, "the number of nodes after inlining and unrolling")
        spend("generated_ops", 1 + len(op.operands) + len(op.results), "another node")
        index, operator = tfl.index_of(op), tfl.operator_of(op)
        name = layer_of(op) or layer_name(layer_type(operator), index, subgraph)
        self.nodes.setdefault((subgraph, index), NodeSupport(index, operator, name, True, subgraph=subgraph))
        return subgraph, index

    def refuse(self, key: tuple[int, int], reason: str) -> None:
        self.refusals += 1
        if self.nodes[key].supported:
            self.nodes[key] = replace(self.nodes[key], supported=False, reason=reason)

    def excuse(self, key: tuple[int, int], culprit: str) -> None:
        """The node failed on a guess at what a refused layer would give, which says nothing against it."""
        self.refusals += 1
        if self.nodes[key].supported:
            self.nodes[key] = replace(self.nodes[key], reason=f"its sizes are not checked: they follow from {culprit}")
