"""A model whose nodes run on more than our own code."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects import tfl
from tosajit.dialects.errors import ExecutionError, InputError, NodeSupport, UnsupportedError
from tosajit.dialects.kernel import aligned
from tosajit.dialects.locations import layer_of
from tosajit.dialects.signature import Signature, TensorInfo
from tosajit.passes.tap_layers import entry_of, find_layers

from ..compiler.taps import named_module
from ..native.code import aligned_bytes
from ..program import Program, Variable
from ..recipe import Recipe
from ..runtime import CompiledModel, Frame
from ..tflite import reader
from ..tflite.records import Subgraph, Tensor
from .assignment import Assignment
from .child import Child
from .first_release import withhold_later_nodes
from .partitions import Partition
from .parts import HELD_BY_LITERT, Shape, State, TosaReferencePart
from .planning import Maker, make_plan


class PartitionedModel(CompiledModel):
    """It runs its partitions in turn. Its program has no code, only the inputs, outputs and state of the whole."""

    def __init__(
        self, recipe: Recipe, threads: int, backends: Sequence[str], layers: Sequence[str | int] | None = None
    ) -> None:
        self._recipe: Recipe = recipe
        self._asked_threads, self._backends, self._layers = threads, backends, layers
        self._steps: list[tuple[Partition, Maker]] = []
        self._constants: dict[int, np.ndarray] = {}
        self._first_values: dict[str, np.ndarray] = {}
        self.fallen_back: list[NodeSupport] = []
        """The nodes that the first backend does not run."""
        program = self._partitioned() if recipe.source.kind == "tflite" else self._whole()
        self._adopt(program)
        self._memory: State = {v.name: self._state[v.offset :][: v.size] for v in program.variables}

    def _whole(self) -> Program:
        """IR is not cut up, since LiteRT could run no piece of it."""
        if "tosa-ref" not in self._backends:
            raise InputError("the backend litert expected a TFLite model, found IR")
        part = TosaReferencePart(self._recipe.lowered("tosa"), Child())
        self._inputs = tuple(range(len(part.inputs)))
        self._outputs = tuple(len(part.inputs) + i for i in range(len(part.outputs)))
        self._steps.append((Partition("tosa-ref", (), self._inputs, self._outputs), lambda _: part))
        self._first_values |= part.first_values
        return self._program_of(part.inputs, part.outputs, part.signatures)

    def _partitioned(self) -> Program:
        child = Child(reader.read(self._recipe.source).subgraphs)
        assignment = self._assignment(child)
        graph = assignment.graph
        outputs = (
            self._tapped(graph) if self._layers is not None else [(graph.tensors[i].name, i) for i in graph.outputs]
        )
        self._inputs = graph.inputs
        self._outputs = tuple(i for _, i in outputs)
        self._constants = {i: data for i in self._outputs if (data := graph.tensors[i].data) is not None}

        plan = make_plan(self._recipe, self._asked_threads, assignment, self._outputs, child)
        nodes = assignment.verdicts()
        if plan is None:
            refused = [node for node in nodes if not node.supported]
            lines = "".join(f"\n  node {node.index} {node.operator} ({node.name}): {node.reason}" for node in refused)
            raise UnsupportedError(f"{len(refused)} of {len(nodes)} nodes run on no backend:{lines}", refused)
        self.fallen_back = [n for n in nodes if n.subgraph == assignment.entry and n.backend != self._backends[0]]
        self._steps = plan.steps
        self._first_values = plan.first_values
        return self._program_of(
            [_info(graph.tensors[i].name, graph.tensors[i], plan.shapes[i]) for i in graph.inputs],
            [_info(name, graph.tensors[i], plan.shapes[i]) for name, i in outputs],
            graph.signatures,
        )

    def _assignment(self, child: Child) -> Assignment:
        return Assignment(self._recipe, self._backends, child)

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

    def _program_of(
        self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], signatures: Sequence[Signature]
    ) -> Program:
        state, variables, offset = aligned_bytes(sum(aligned(v.size) for v in self._first_values.values())), [], 0
        for name, first in self._first_values.items():
            variables.append(Variable(name, offset, first.size))
            state[offset:][: first.size], offset = first, offset + aligned(first.size)
        return Program(
            target=self._recipe.options.target,
            objects=(),
            weights=(),
            state=state,
            variables=tuple(variables),
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            signatures=tuple(signatures),
            steps=(),
            arena_bytes=0,
            scratch_bytes=0,
            threaded=False,
            has_loops=False,
        )

    def __call__(self, /, *positional: ArrayLike, **named: ArrayLike) -> tuple[np.ndarray, ...]:
        values = self._constants | dict(zip(self._inputs, self._checked(positional, named), strict=True))
        with self._turn:
            for piece, make in self._steps:
                inputs = [values[i] for i in piece.inputs]
                values |= zip(piece.outputs, make(tuple(x.shape for x in inputs))(inputs, self._memory), strict=True)
        return tuple(values[i].copy() for i in self._outputs)

    def _frame(self) -> Frame:
        return _PartitionedFrame(self)

    def tap(self, *layers: str | int) -> CompiledModel:
        if self._recipe.source.kind != "tflite":
            raise InputError("with other backends, expected a TFLite model, found IR")
        return PartitionedModel(self._recipe, self._asked_threads, self._backends, layers)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._turn:
            if any(name.startswith(HELD_BY_LITERT) and memory.any() for name, memory in self._memory.items()):
                raise ExecutionError("the variables that LiteRT holds cannot be pickled: call reset() first")
            state = {name: memory.copy() for name, memory in self._memory.items()}
        return _restore, (self._recipe, self._asked_threads, self._backends, self._layers, state)


class _FirstReleaseModel(PartitionedModel):
    def _assignment(self, child: Child) -> Assignment:
        withhold_later_nodes(assignment := super()._assignment(child))
        return assignment


def _restore(
    recipe: Recipe, threads: int, backends: Sequence[str], layers: Sequence[str | int] | None, state: State | np.ndarray
) -> PartitionedModel:
    """A variable that was LiteRT's is not in the pickle, and had its first value."""
    if isinstance(state, np.ndarray):
        former = _FirstReleaseModel(recipe.for_host(), threads, backends, layers)
        former._state[:] = state
        state = former._memory
    model = PartitionedModel(recipe.for_host(), threads, backends, layers)
    for name in model._memory.keys() & state.keys():
        model._memory[name][:] = state[name]
    return model


class _PartitionedFrame(Frame):
    """For the `Interpreter`, whose tensors have their memory before the run."""

    def __init__(self, model: PartitionedModel) -> None:
        self._model, self.call = model, self._call

    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self._inputs, self._outputs = inputs, outputs

    def _call(self) -> int:
        for info, memory, values in zip(self._model.outputs, self._outputs, self._model(*self._inputs), strict=True):
            if values.shape != memory.shape:
                found = f"{list(values.shape)}: for sizes that depend on data, use `tosajit.compile`"
                raise ExecutionError(f"output '{info.name}': expected the shape {list(memory.shape)}, found {found}")
            memory[...] = values
        return 0


def _info(name: str, tensor: Tensor, shape: Shape) -> TensorInfo:
    return TensorInfo(name, shape, np.dtype(tensor.dtype), tensor.quantization if "int" in tensor.dtype else None)


def compile_on(backends: Sequence[str], recipe: Recipe, threads: int) -> PartitionedModel:
    """Build the model, and say once which nodes fell back."""
    model = PartitionedModel(recipe, threads, backends)
    if nodes := model.fallen_back:
        listed = ", ".join(f"{node.name} on {node.backend}" for node in nodes[:5]) + ", ..." * (len(nodes) > 5)
        count = "1 node does" if len(nodes) == 1 else f"{len(nodes)} nodes do"
        warnings.warn(f"{count} not run on {backends[0]}: {listed}. `tosajit check` says why", stacklevel=4)
    return model
