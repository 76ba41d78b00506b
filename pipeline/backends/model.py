"""A model whose nodes run on more than our own code."""

import warnings
from collections import ChainMap
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects import tfl
from tosajit.dialects.errors import ExecutionError, InputError, NodeSupport, UnsupportedError
from tosajit.dialects.locations import layer_of
from tosajit.dialects.signature import Signature, TensorInfo
from tosajit.passes.tap_layers import entry_of, find_layers

from ..compiler.taps import named_module
from ..model import CompiledModel, Runner, Variables
from ..recipe import Recipe
from ..state import State
from ..tflite import reader
from ..tflite.records import Subgraph, Tensor
from . import HELD_BY_LITERT
from .assignment import Assignment
from .child import Child
from .first_release import FirstReleaseAssignment, named_state
from .partitions import Partition
from .parts import Shape, TosaReferencePart
from .planning import Plan, make_plan, require_arrays

_Boundary = tuple[Sequence[TensorInfo], Sequence[TensorInfo], Sequence[Signature]]


class PartitionedModel(CompiledModel):
    """It runs its partitions in turn."""

    _bytes = 8 << 20  # a guess, since other processes hold most of it

    def __init__(
        self,
        recipe: Recipe,
        threads: int,
        backends: Sequence[str],
        layers: Sequence[str | int] | None = None,
        assign: type[Assignment] = Assignment,
    ) -> None:
        self._recipe = recipe
        self._asked_threads = threads
        self._backends = backends
        self._layers = layers
        self._constants: dict[int, np.ndarray] = {}
        self.fallen_back: list[NodeSupport] = []
        """The nodes that the first backend does not run."""
        boundary = self._partitioned(assign) if recipe.source.kind == "tflite" else self._whole()
        first_values = dict(ChainMap(*(dict(part.first_values) for part in self._plan.parts)))
        variables = {name: first.copy() for name, first in first_values.items()}
        super().__init__(*boundary, variables, first_values, State((), ()))

    def _whole(self) -> _Boundary:
        """IR is not cut up, since LiteRT could run no piece of it."""
        if "tosa-ref" not in self._backends:
            raise InputError("the backend litert expected a TFLite model, found IR")
        part = TosaReferencePart(self._recipe.lowered("tosa"), Child())
        self._inputs = tuple(range(len(part.inputs)))
        self._outputs = tuple(len(part.inputs) + i for i in range(len(part.outputs)))
        self._plan = Plan([(Partition("tosa-ref", (), self._inputs, self._outputs), lambda _: part)], {}, [part])
        return part.inputs, part.outputs, part.signatures

    def _partitioned(self, assign: type[Assignment]) -> _Boundary:
        child = Child(reader.read(self._recipe.source).subgraphs)
        assignment = assign(self._recipe, self._backends, child)
        graph = assignment.graph
        outputs = (
            self._tapped(graph) if self._layers is not None else [(graph.tensors[i].name, i) for i in graph.outputs]
        )
        self._inputs = graph.inputs
        self._outputs = tuple(i for _, i in outputs)
        self._constants = {i: data for i in self._outputs if (data := graph.tensors[i].data) is not None}

        require_arrays(assignment, self._outputs)
        plan = make_plan(self._recipe, self._asked_threads, assignment, self._outputs, child)
        nodes = assignment.verdicts()
        if plan is None:
            refused = [node for node in nodes if not node.supported]
            lines = "".join(f"\n  node {node.index} {node.operator} ({node.name}): {node.reason}" for node in refused)
            raise UnsupportedError(f"{len(refused)} of {len(nodes)} nodes run on no backend:{lines}", refused)
        self.fallen_back = [n for n in nodes if n.subgraph == assignment.entry and n.backend != self._backends[0]]
        self._plan = plan
        return (
            [_info(graph.tensors[i].name, graph.tensors[i], plan.shapes[i]) for i in graph.inputs],
            [_info(name, graph.tensors[i], plan.shapes[i]) for name, i in outputs],
            graph.signatures,
        )

    def _tapped(self, graph: Subgraph) -> list[tuple[str, int]]:
        signature = self._recipe.options.signature
        module = named_module(self._recipe.source, None, signature)
        function, outputs = entry_of(module, signature)[1], []
        for op in find_layers(function, self._layers or ()):
            if op.name in tfl.SOURCES or find_layers(function, [tfl.index_of(op)]) != [op]:
                raise InputError(f"with other backends, expected a node's last layer, found {layer_of(op)}")
            outputs += [
                (str(layer_of(op)), tensor) for tensor in graph.nodes[graph.positions[tfl.index_of(op)]].outputs
            ]
        return outputs

    def __call__(self, /, *positional: ArrayLike, **named: ArrayLike) -> tuple[np.ndarray, ...]:
        values = self._constants | dict(zip(self._inputs, self._checked(positional, named), strict=True))
        with self._turn:
            for piece, make in self._plan.steps:
                inputs = [values[i] for i in piece.inputs]
                values |= zip(piece.outputs, make(tuple(x.shape for x in inputs))(inputs, self._variables), strict=True)
        return tuple(values[i].copy() for i in self._outputs)

    def _frame(self) -> Runner:
        return _PartitionedRunner(self)

    def tap(self, *layers: str | int) -> CompiledModel:
        if self._recipe.source.kind != "tflite":
            raise InputError("with other backends, expected a TFLite model, found IR")
        return PartitionedModel(self._recipe, self._asked_threads, self._backends, layers)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._saved()
        if any(name.startswith(HELD_BY_LITERT) and memory.any() for name, memory in state.items()):
            raise ExecutionError("the state that LiteRT holds cannot be pickled: call reset() first")
        return _restore, (self._recipe, self._asked_threads, self._backends, self._layers, state)


def _restore(
    recipe: Recipe,
    threads: int,
    backends: Sequence[str],
    layers: Sequence[str | int] | None,
    state: Variables | np.ndarray,
) -> PartitionedModel:
    """What LiteRT held had its first value. If it would now hold one of ours, the model keeps its old partitions."""
    build = cache(partial(PartitionedModel, recipe.for_host(), threads, tuple(backends), layers))
    if isinstance(state, np.ndarray):
        state = named_state(state, build(FirstReleaseAssignment)._plan.parts)
    ours = {name for name in state if not name.startswith(HELD_BY_LITERT)}
    for model in map(build, (Assignment, FirstReleaseAssignment)):
        if ours <= model._variables.keys():
            for name in ours:
                model._variables[name][:] = state[name]
            return model
    raise ExecutionError(f"the pickle has the variables {sorted(ours)}, of which LiteRT would now hold some")


class _PartitionedRunner(Runner):
    def __init__(self, model: PartitionedModel) -> None:
        self._model = model
        self.call = self._call

    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self._inputs = inputs
        self._outputs = outputs

    def _call(self) -> int:
        self.resized = resized = {}
        for position, (memory, values) in enumerate(zip(self._outputs, self._model(*self._inputs), strict=True)):
            if values.shape == memory.shape:
                memory[...] = values
            else:
                resized[position] = values
        return 0


def _info(name: str, tensor: Tensor, shape: Shape) -> TensorInfo:
    dtype = np.dtype(object if tensor.dtype == "string" else tensor.dtype)
    return TensorInfo(name, shape, dtype, tensor.quantization if "int" in tensor.dtype else None)


def compile_on(backends: Sequence[str], recipe: Recipe, threads: int) -> PartitionedModel:
    """Build the model, and say once which nodes fell back."""
    model = PartitionedModel(recipe, threads, backends)
    if nodes := model.fallen_back:
        listed = ", ".join(f"{node.name} on {node.backend}" for node in nodes[:5]) + ", ..." * (len(nodes) > 5)
        count = "1 node does" if len(nodes) == 1 else f"{len(nodes)} nodes do"
        warnings.warn(f"{count} not run on {backends[0]}: {listed}. `tosajit check` says why", stacklevel=4)
    return model
