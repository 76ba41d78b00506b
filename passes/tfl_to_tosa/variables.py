"""Resource variables."""

from functools import partial

from mlir import ir

from tosajit.dialects import tfl, tosa
from tosajit.dialects.attributes import attributes_of
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from .function import TosaFunction
from .node import Node
from .operands import Operand
from .registry import MOVABLE, lowers


@lowers("VAR_HANDLE")
def var_handle(node: Node) -> Tensor:
    return node.function.variables.handle(f"{node.option('container', '')}:{node.option('shared_name', '')}")


@lowers("READ_VARIABLE", types=("resource",))
def read_variable(node: Node, handle: Operand) -> Tensor:
    """A variable that nothing has assigned yet has its stated shape and holds zeros."""
    variables, format = node.function.variables, node.output
    if not variables.exists(name := variables.name_of(handle)):
        shape = node.stated[0].shape
        require(min(shape, default=0) >= 0, f"the variable '{name}' is read before anything gives its shape")
        variables.declare(name, format.held_shape(shape), format)
    return tosa.identity(variables.read(name))


@lowers("ASSIGN_VARIABLE", types=MOVABLE, main=1, takes_pairs=True)
def assign_variable(node: Node, handle: Operand, value: Operand) -> list[Tensor]:
    variables = node.function.variables
    require(handle.dtype == "resource", f"expected a resource, found {handle.dtype}")
    variables.declare(name := variables.name_of(handle), value.shape, value.format)
    variables.write(name, tosa.identity(value))
    return []


@lowers("CALL_ONCE")
def call_once(node: Node) -> list[Tensor]:
    """The subgraph takes no inputs, so it is folded into the variables' first values."""
    _initialize(node.function, node.option("init_subgraph_index", 0))
    return []


def _initialize(function: TosaFunction, subgraph: int) -> None:
    with function.variables.initializing():
        function.inline(subgraph, [])


def initializers(subgraphs: dict[int, ir.Operation]) -> dict[int, int]:
    """Each subgraph that a CALL_ONCE runs, and the first subgraph that has such a node."""
    callers: dict[int, int] = {}
    for caller, function in subgraphs.items():
        for op in tfl.nodes(function):
            if op.name == "tfl.call_once" and isinstance(index := attributes_of(op).get("init_subgraph_index"), int):
                callers.setdefault(index, caller)
    return callers


def initialize_from_others(function: TosaFunction, subgraph: int, callers: dict[int, int]) -> None:
    """Signatures share their variables, so a CALL_ONCE in any other subgraph gives first values to this one too."""
    for initializer, caller in callers.items():
        if caller != subgraph:
            function.rehearse(partial(_initialize, function, initializer))
