"""The class `Graph`."""

import copy
from collections.abc import Iterable, Mapping, MutableSequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, Self

from numpy.typing import ArrayLike, DTypeLike

from tosajit.dialects.errors import InputError
from tosajit.dialects.signature import Quantization

from ..compiler.loading import as_tflite
from ..host import mlir_libraries
from ..sources import Model, Source, is_module, read_source
from . import structure
from .building import build
from .cutting import cut_between, cut_nodes
from .draft import Draft
from .handles import Node, Tensor, add_constant, listed, node_record, resize, tensor_index
from .listing import listing
from .live import LiveList
from .mirror import Mirror
from .operators import BUILT_IN, nearest_operators
from .values import checked_dtype, checked_quantization, checked_values, require_fitting_quantization

NodeLike = Node | int | str
TensorLike = Tensor | Node | str


class Graph:
    """A TFLite model to query and edit. It is accepted wherever a model is, and `tosajit.save` writes it.

    Each edit is checked at once. Shapes follow it, and nodes that it leaves unused go. One that cannot work raises
    `tosajit.Error` and changes nothing.

    Args:
        model: A TFLite model, or IR at stage `tfl` or `named`. An `mlir.ir.Module` gets each edit too, so a pass can
            be written over `Graph(module)`.
        signature: Whose subgraph to show. By default, the first.
    """

    __slots__ = ("_draft",)

    def __init__(self, model: Model, *, signature: str | None = None) -> None:
        with mlir_libraries.in_use():
            source = read_source(model)
            mirror = Mirror(model, source.digest) if is_module(model) else None
            self._draft = Draft(as_tflite(source), signature, mirror)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In the order in which they run."""
        return tuple(Node(self._draft, node.index) for node in self._draft.graph.nodes)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(Tensor(self._draft, index) for index in sorted(self._draft.graph.used))

    def node(self, key: NodeLike) -> Node:
        """By its index, or a layer's name such as `Convolution2d:3`."""
        return Node(self._draft, node_record(self._draft, key).index)

    def tensor(self, key: TensorLike) -> Tensor:
        """By its name, its name in the signature, or the name of the layer that writes it."""
        return Tensor(self._draft, tensor_index(self._draft, key))

    def find(self, *operators: str) -> tuple[Node, ...]:
        """The nodes with any of these operators, such as `HARD_SWISH` or a custom operator's code."""
        nodes = self._draft.graph.nodes
        for operator in set(map(str, operators)) - BUILT_IN - {node.code for node in nodes}:
            if nearest := nearest_operators(operator):
                raise InputError(f"expected an operator such as {' or '.join(nearest)}, found {operator!r}")
        return tuple(Node(self._draft, n.index) for n in nodes if n.code in operators or n.operator in operators)

    @property
    def inputs(self) -> MutableSequence[Any]:
        """A list of tensors to read or change. An inner tensor that is put here takes the place of its producer."""
        return LiveList(lambda: self._tensors(self._draft.graph.inputs), lambda new: setattr(self, "inputs", new))

    @inputs.setter
    def inputs(self, tensors: Iterable[TensorLike]) -> None:
        with self.transaction():
            self._draft.set_ports(self._indices(tensors), self._draft.graph.outputs)

    @property
    def outputs(self) -> MutableSequence[Any]:
        """A list of tensors to read or change."""
        return LiveList(lambda: self._tensors(self._draft.graph.outputs), lambda new: setattr(self, "outputs", new))

    @outputs.setter
    def outputs(self, tensors: Iterable[TensorLike]) -> None:
        with self.transaction():
            self._draft.set_ports(self._draft.graph.inputs, self._indices(tensors))

    @property
    def metadata(self) -> Mapping[str, bytes]:
        """The file's entries by name, to read."""
        return MappingProxyType(dict(self._draft.model.metadata))

    def constant(
        self,
        values: ArrayLike,
        dtype: DTypeLike | None = None,
        quantization: Quantization | tuple[Any, ...] | None = None,
        name: str | None = None,
    ) -> Tensor:
        """A tensor for nodes to read. Without a `dtype`, numbers of 64 bits, such as Python's, get 32."""
        stated = None if dtype is None else checked_dtype(dtype)
        array = checked_values(values, stated, "a constant")
        q = checked_quantization(quantization, "a constant")
        with self.transaction():
            name = "Constant" if name is None else structure.checked_name(self._draft.graph, name)
            index = add_constant(self._draft, array, stated or array.dtype.name, q, name)
            require_fitting_quantization(self._draft.graph.tensors[index], "a constant")
        return Tensor(self._draft, index)

    def add_input(
        self,
        shape: Iterable[int],
        dtype: DTypeLike = "float32",
        quantization: Quantization | tuple[Any, ...] | None = None,
        name: str | None = None,
    ) -> Tensor:
        """A new last input, which nothing reads yet."""
        with self.transaction():
            tensor = self.constant([], dtype, name=name or structure.fresh_name(self._draft.graph, "input"))
            self.inputs.append(tensor)
            tensor.shape = shape
            tensor.quantization = quantization
            return tensor

    def add(self, operator: str, /, *inputs: Any, **options: Any) -> Node:
        """A new node, which nothing reads yet. An input is a tensor, a node, an array, or None for an absent one.

        Its result is like its first input, unless the operator or `dtype`, `quantization`, `shape` and `name` say
        otherwise. All other keywords are the operator's options.
        """
        with self.transaction():
            return Node(self._draft, build(self._draft, operator, inputs, options, None))

    def insert(self, after: TensorLike, operator: str, /, *inputs: Any, **options: Any) -> Node:
        """A new node that reads `after` and then `inputs`. What read `after` now reads its result."""
        with self.transaction():
            tensor = self.tensor(after)
            node = self.add(operator, tensor, *inputs, **options)
            self.replace(tensor, node)
            return node

    def replace(self, old: Any, new: Any, /, *inputs: Any, **options: Any) -> Any:
        """`replace(node, "RELU6")` gives a node another operator, and returns it. It keeps its index and its results,
        and also its inputs and the options that both have, unless others are given as in `add`.

        `replace(old, new)` with two tensors or nodes makes what read `old` read `new`.
        """
        draft = self._draft
        with self.transaction():
            if not isinstance(new, Tensor | Node):
                return Node(draft, build(draft, new, inputs, options, node_record(draft, old)))
            if inputs or options:
                raise InputError(f"expected an operator's name before inputs and options, found {new!r}")
            old = self.node(old) if isinstance(old, int) else old
            before, after = (self._indices(x.outputs if isinstance(x, Node) else [x]) for x in (old, new))
            if len(before) != len(after):
                raise InputError(f"expected {len(before)} results in place of those of {old!r}, found {len(after)}")
            for pair in zip(before, after, strict=True):
                draft.graph = structure.redirected(draft.graph, *pair)
            return new

    def remove(self, *nodes: NodeLike) -> None:
        """What read a node's result now reads the node's input. A conversion of a model's input leaves its result as
        the input instead."""
        with self.transaction():
            for index in dict.fromkeys(self.node(node).index for node in nodes):
                self._draft.graph = structure.bypassed(self._draft.graph, index)

    def resize(self, shapes: Mapping[Any, Iterable[int]]) -> None:
        """New shapes for inputs, by tensor, name or position. A new batch size also reaches each RESHAPE."""
        if not isinstance(shapes, Mapping):
            raise InputError(f"expected shapes by input, as in {{0: (8, 96, 96, 3)}}, found {shapes!r}")
        resize(self._draft, shapes)

    def cut(
        self,
        *,
        nodes: Iterable[NodeLike] | None = None,
        inputs: Iterable[TensorLike] | None = None,
        outputs: Iterable[TensorLike] | None = None,
    ) -> Self:
        """Keep only some `nodes`, or what lies between `inputs` and `outputs`, and return this graph.

        The nodes that compute their weights and shapes stay too. Other signatures go.
        """
        if (nodes is None) == (inputs is None and outputs is None):
            raise InputError("cut: expected either nodes, or inputs and outputs")
        draft = self._draft
        with self.transaction():
            graph = draft.graph
            if nodes is not None:
                draft.graph = cut_nodes(graph, {graph.positions[self.node(node).index] for node in listed(nodes)})
            else:
                ends = graph.outputs if outputs is None else self._indices(outputs)
                draft.graph = cut_between(graph, () if inputs is None else self._indices(inputs), ends)
            draft.isolate()
        return self

    def transaction(self) -> AbstractContextManager[None]:
        """The edits in this `with` block are one: they are checked at its end, and all are undone on an error."""
        return self._draft.transaction()

    def copy(self) -> "Graph":
        """Edits to one do not reach the other, nor do the copy's reach a module."""
        return copy.copy(self)

    def _tensors(self, indices: Iterable[int]) -> list[Tensor]:
        return [Tensor(self._draft, index) for index in indices]

    def _indices(self, tensors: Any) -> list[int]:
        return [tensor_index(self._draft, tensor) for tensor in listed(tensors)]

    def _as_source(self) -> Source:
        return self._draft.source()

    def __getstate__(self) -> Draft:
        draft = copy.copy(self._draft)
        draft.mirror = None
        return draft

    def __setstate__(self, draft: Draft) -> None:
        self._draft = draft

    def __repr__(self) -> str:
        return listing(self._draft.graph)
