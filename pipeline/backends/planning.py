"""From an assignment to parts that are ready to run. `check` and `compile` both come here, so they cannot disagree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from tosajit.dialects.errors import InputError, NodeSupport, UnsupportedError, require
from tosajit.dialects.names import node_of

from ..compiler.support import TosaTarget
from ..model import REMEMBERED_SHAPES
from ..recipe import Recipe
from ..runtime import NativeModel
from ..tflite import reader
from ..tflite.records import Tensor
from .assignment import Assignment
from .child import Child
from .partitions import Partition, partition, recipe_of, stateful_nodes
from .parts import JitPart, LitertPart, Part, Shape, TosaReferencePart

Maker = Callable[[tuple[Shape, ...]], Part]
"""Gives a partition's part for inputs of these shapes. After a node such as UNIQUE, they depend on data."""


@dataclass(frozen=True)
class Plan:
    steps: list[tuple[Partition, Maker]]
    shapes: dict[int, Shape]
    """By tensor index."""
    parts: list[Part]
    """For those shapes."""


def check_on(backends: Sequence[str], recipe: Recipe, target: TosaTarget | None) -> list[NodeSupport]:
    if recipe.source.kind != "tflite":
        raise InputError("backends: expected a TFLite model, found IR, which is not cut into partitions")
    with Child(reader.read(recipe.source).subgraphs) as child:
        assignment = Assignment(recipe, backends, child, target)
        require_arrays(assignment, assignment.graph.outputs)
        make_plan(recipe, 1, assignment, assignment.graph.outputs, child)
        return assignment.verdicts()


def make_plan(
    recipe: Recipe, threads: int, assignment: Assignment, outputs: Sequence[int], child: Child
) -> Plan | None:
    """None if some node is left with no backend.

    Some refusals show only once the graph is cut. Each moves nodes on to their next backend, and it is cut again.
    """

    @cache
    def maker(piece: Partition) -> Maker:
        return lru_cache(REMEMBERED_SHAPES)(partial(_part, recipe, threads, assignment, piece, child))

    while True:
        if "litert" in assignment.backends:
            assignment.favour_litert()
        if (backends := assignment.choices()) is None:
            return None
        pieces = partition(assignment.graphs, assignment.entry, backends, outputs)
        if _gathered_variables(assignment, pieces) and (plan := _built(assignment, pieces, maker)):
            return plan


def require_arrays(assignment: Assignment, outputs: Sequence[int]) -> None:
    """The model's inputs and outputs are arrays of numbers or strings, whichever backend reads or writes them."""
    graph = assignment.graph
    for port in (*graph.inputs, *outputs):
        tensor = graph.tensors[port]
        if not (tensor.dtype == "string" or _is_numeric(tensor)):
            reason = f"'{tensor.name}': an input or output of type {tensor.dtype} is not supported"
            users = [i for i, node in enumerate(graph.nodes) if port in (*node.inputs, *node.outputs)]
            require(users, reason)
            for backend in assignment.backends:
                assignment.refuse(backend, users, reason)


def _is_numeric(tensor: Tensor) -> bool:
    return tensor.dtype in np.sctypeDict and np.dtype(tensor.dtype).kind in "biufc"


def _gathered_variables(assignment: Assignment, pieces: Sequence[Partition]) -> bool:
    """Whether no resource variable is shared between LiteRT and another partition. If one is, nodes move to LiteRT:
    first those that use variables, and if that is not enough, all up to the last of them."""
    stateful = stateful_nodes(assignment.graphs, assignment.entry)
    holders = [piece.backend for piece in pieces if not set(piece.nodes).isdisjoint(stateful)]
    if "litert" not in holders or len(holders) == 1:
        return True
    moved = range(stateful[-1] + 1) if set(holders) == {"litert"} else stateful
    reason = f"the nodes {', '.join(map(str, stateful))} use resource variables, which LiteRT keeps in one partition"
    assignment.leave_to_litert(moved, reason)
    return False


def _built(assignment: Assignment, pieces: Sequence[Partition], maker: Callable[[Partition], Maker]) -> Plan | None:
    """None if a backend refuses its partition, which the assignment is then told."""
    shapes = {i: tensor.shape for i, tensor in enumerate(assignment.graph.tensors)}
    parts = []
    for piece in pieces:
        try:
            part = maker(piece)(tuple(shapes[i] for i in piece.inputs))
        except UnsupportedError as error:
            _blame(assignment, piece, error)
            return None
        shapes |= zip(piece.outputs, part.shapes, strict=True)
        parts.append(part)
    return Plan([(piece, maker(piece)) for piece in pieces], shapes, parts)


def _blame(assignment: Assignment, piece: Partition, error: UnsupportedError) -> None:
    """The nodes that the error names, or else all. Copies of nodes on other backends do not count."""
    reasons = {(node.subgraph, node.index): str(node.reason) for node in error.nodes}
    if key := node_of(error.layer or ""):
        reasons[key] = str(error)
    own = [i for i in piece.nodes if assignment.choice(i) == piece.backend]
    keys = {i: (0, assignment.graph.nodes[i].index) for i in own}
    for i in [i for i in own if keys[i] in reasons] or own:
        assignment.refuse(piece.backend, [i], reasons.get(keys[i], " ".join(str(error).split())))


def _part(
    recipe: Recipe, threads: int, assignment: Assignment, piece: Partition, child: Child, shapes: tuple[Shape, ...]
) -> Part:
    if piece.backend == "litert":
        return LitertPart(assignment.graphs, assignment.entry, piece, child)
    own = recipe_of(recipe, assignment.graphs, assignment.entry, piece, shapes)
    if piece.backend == "tosa-ref":
        return TosaReferencePart(own.lowered("tosa"), child)
    return JitPart(NativeModel(own.program(), threads, own))
