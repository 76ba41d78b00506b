"""The pass `remove-dead-nodes`."""

from dataclasses import dataclass
from functools import cache

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import NodeSupport
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, is_unused, operations

from .base import Compilation, Pass


@dataclass(frozen=True)
class RemoveDeadNodes(Pass):
    """Drop the nodes that no output and no variable depends on, whether or not they could be compiled."""

    takes = ("tfl", "named")

    def run(self, compilation: Compilation) -> None:
        remove_dead_nodes(compilation.module)


def remove_dead_nodes(module: ir.Module) -> list[NodeSupport]:
    """Returns the verdict on each layer that it removes, the last first."""
    graphs = tfl.subgraphs(module)
    has_state = cache(lambda: any(_touches_state(op) for function in graphs.values() for op in tfl.nodes(function)))
    removed = []
    for subgraph, function in graphs.items():
        for op in reversed(operations(body(function))[:-1]):
            if is_unused(op) and not _touches_state(op) and not (_calls(op) and has_state()):
                if op.name not in tfl.SOURCES:
                    operator = tfl.operator_of(op)
                    name = layer_of(op) or ""
                    removed.append(NodeSupport(tfl.index_of(op), operator, name, True, subgraph=subgraph))
                op.erase()
    return removed


def _calls(op: ir.Operation) -> bool:
    return any(name.endswith(("subgraph_index", "subgraph_indices")) for name, _ in op.attributes.items())


def _touches_state(op: ir.Operation) -> bool:
    sources = (value.owner for value in op.operands if not isinstance(value, ir.BlockArgument))
    if op.name == "tfl.variable" or any(source.name == "tfl.variable" for source in sources):
        return True
    tensors = (value.type for value in (*op.operands, *op.results) if isinstance(value.type, ir.RankedTensorType))
    return any(isinstance(tensor.element_type, ir.OpaqueType) and "resource" in str(tensor) for tensor in tensors)
