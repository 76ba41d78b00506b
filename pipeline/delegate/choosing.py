"""Which nodes are ours. The fallback's assignment decides, with the interpreter that hosts us as its last backend."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from tosajit.dialects.errors import UnsupportedError

from ..backends.assignment import Assignment
from ..backends.child import Child
from ..backends.partitions import stateful_nodes
from ..backends.planning import make_plan
from ..recipe import Recipe
from ..tflite.records import Subgraph

_HELD_ALIKE = ("float32", "int8", "int16", "int32", "bool")
"""The types of variable tensors whose bytes are the same in a program and in LiteRT."""


class _Hosted(Assignment):
    """The host takes any node, since it may have operators of the user's that no other process knows."""

    def _take_shapes_from_litert(self) -> bool:
        return False

    def _litert_refusal(self, index: int) -> None:
        return None


def choose(recipes: Mapping[int, Recipe], graphs: Sequence[Subgraph]) -> list[list[str]]:
    """For each node of some subgraphs, why it is LiteRT's, or nothing. One side holds all resource variables."""
    left = {entry: _odd_variables(graphs[entry]) for entry in recipes}
    reasons = {entry: _reasons(recipe, graphs, entry, left[entry]) for entry, recipe in recipes.items()}
    if any(reasons[entry][i] for entry in recipes for i in stateful_nodes(graphs, entry)):
        for entry, recipe in recipes.items():
            starts = [i for i, node in enumerate(graphs[entry].nodes) if node.operator == "CALL_ONCE"]
            if ours := [i for i in (*starts, *stateful_nodes(graphs, entry)) if not reasons[entry][i]]:
                moved = dict.fromkeys(ours, "LiteRT holds the resource variables")
                reasons[entry] = _reasons(recipe, graphs, entry, left[entry] | moved)
    return list(reasons.values())


def _odd_variables(graph: Subgraph) -> dict[int, str]:
    """The nodes that variable tensors keep from us."""
    if any(graph.writers.get(i, -1) >= position for position, node in enumerate(graph.nodes) for i in node.inputs):
        reason = "a variable tensor is read before it is written, an order that LiteRT's partitions do not keep"
        return dict.fromkeys(range(len(graph.nodes)), reason)
    return {
        position: f"its variable tensor is of type {graph.tensors[i].dtype}"
        for position, node in enumerate(graph.nodes)
        for i in (*node.inputs, *node.outputs)
        if i >= 0 and graph.tensors[i].is_variable and graph.tensors[i].dtype not in _HELD_ALIKE
    }


def _reasons(recipe: Recipe, graphs: Sequence[Subgraph], entry: int, left: Mapping[int, str]) -> list[str]:
    if not left:
        with suppress(UnsupportedError):
            recipe.program()
            return [""] * len(graphs[entry].nodes)
    unstarted = Child(graphs)
    assignment = _Hosted(recipe, ("jit", "litert"), unstarted)
    for position, reason in left.items():
        assignment.leave_to_litert([position], reason)
    make_plan(recipe, 1, assignment, assignment.graph.outputs, unstarted)
    return [assignment.refusal("jit", position) or "" for position in range(len(graphs[entry].nodes))]
