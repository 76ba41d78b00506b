"""The nodes and tensors that users hold. Each is only a place in a draft, and says so when that place is gone."""

import difflib
import numbers
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.names import layer_name, layer_type
from tosajit.dialects.signature import Quantization

from ..tflite import records
from ..tflite.options import checked_options, default_options
from .draft import Draft
from .live import LiveList, LiveOptions
from .operators import OF_ONE_TYPE
from .resizing import resized
from .structure import describe, fresh_name, renamed, with_node, with_tensor
from .values import QUANTIZED, checked_quantization, checked_shape, checked_values, numpy_type


class _Handle:
    __slots__ = ("_draft", "_index")

    def __init__(self, draft: Draft, index: int) -> None:
        self._draft = draft
        self._index = index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and (other._draft, other._index) == (self._draft, self._index)

    def __hash__(self) -> int:
        return hash((self._draft, self._index))

    def _within(self, draft: Draft) -> Self:
        if draft is not self._draft:
            raise InputError(f"expected a part of this graph, found one of another: {self!r}")
        return self


class Tensor(_Handle):
    """Setting its `name`, `shape`, `quantization` or `value` is an edit."""

    __slots__ = ()

    def _checked_index(self) -> int:
        if not self._exists:
            name = self._draft.graph.tensors[self._index].name
            raise InputError(f"the tensor {name!r} is no longer in the graph: an edit removed its node")
        return self._index

    @property
    def _exists(self) -> bool:
        """A constant can be used again."""
        graph = self._draft.graph
        return self._index in graph.used or graph.tensors[self._index].is_source

    @property
    def _record(self) -> records.Tensor:
        return self._draft.graph.tensors[self._checked_index()]

    @property
    def _what(self) -> str:
        return describe(self._draft.graph, self._index)

    def _change(self, **fields: Any) -> None:
        with self._draft.transaction():
            record = replace(self._record, **fields)
            self._draft.graph = with_tensor(self._draft.graph, self._index, record.with_shape(record.shape))

    @property
    def name(self) -> str:
        """A new name for an input or output is also its name in the signature."""
        return self._record.name

    @name.setter
    def name(self, name: str) -> None:
        if name != self.name:
            with self._draft.transaction():
                self._draft.graph = renamed(self._draft.graph, self._index, name)

    @property
    def shape(self) -> tuple[int, ...]:
        """Only an input's can be set. All others follow."""
        return self._record.shape

    @shape.setter
    def shape(self, shape: Iterable[int]) -> None:
        resize(self._draft, {self: shape})

    @property
    def dtype(self) -> np.dtype | str:
        """A name, such as `int4` or `string`, for a type that NumPy lacks."""
        held = numpy_type(self._record.dtype)
        return self._record.dtype if held is None else held

    @property
    def quantization(self) -> Quantization | None:
        """It can be set as `(scale, zero_point)` or `(scales, zero_points, axis)`. A constant keeps its integers."""
        return self._record.quantization if "int" in self._record.dtype else None

    @quantization.setter
    def quantization(self, given: Quantization | tuple[Any, ...] | None) -> None:
        record = self._record
        is_stored = "int" in record.dtype and (record.quantization or record.data is not None)
        if given is not None and not (record.dtype in QUANTIZED or is_stored):
            raise InputError(f"{self._what}: expected int8, uint8, int16 or an integer constant, found {self.dtype}")
        self._change(quantization=checked_quantization(given, self._what))

    @property
    def value(self) -> np.ndarray | None:
        """A constant's stored numbers, which are read-only: assign a new array. None for any other tensor."""
        if self._record.data is None:
            return None
        view = self._record.data.view()
        view.flags.writeable = False
        return view

    @value.setter
    def value(self, given: Any) -> None:
        if self._record.data is None:
            raise InputError(f"{self._what} is no constant: use graph.replace(tensor, graph.constant(values))")
        values = checked_values(given, self._record.dtype, self._what)
        stays_sparse = any(node.operator == "DENSIFY" for node in self.consumers)
        sparsity = self._record.sparsity if stays_sparse else {}
        self._change(data=values if values.size else None, shape=values.shape, sparsity=sparsity)

    @property
    def producer(self) -> "Node | None":
        graph, index = self._draft.graph, self._checked_index()
        return Node(self._draft, graph.nodes[graph.writers[index]].index) if index in graph.writers else None

    @property
    def consumers(self) -> "tuple[Node, ...]":
        index = self._checked_index()
        return tuple(Node(self._draft, node.index) for node in self._draft.graph.nodes if index in node.inputs)

    def __repr__(self) -> str:
        record = self._draft.graph.tensors[self._index]
        return f"<Tensor {record.name!r} {type_text(record) if self._exists else 'removed'}>"


class Node(_Handle):
    """Changing its `inputs` or its `options` is an edit."""

    __slots__ = ()

    @property
    def _record(self) -> records.Node:
        graph = self._draft.graph
        if self._index not in graph.positions:
            raise InputError(f"node {self._index} is no longer in the graph: an edit removed it, or left it unused")
        return graph.nodes[graph.positions[self._index]]

    @property
    def index(self) -> int:
        """Its position in the file that was read. It stays through edits, and a new node gets the next free one."""
        return self._record.index

    @property
    def name(self) -> str:
        """Its layer's name, such as `Convolution2d:3`."""
        return layer_name(layer_type(self.operator), self._index, self._draft.entry)

    @property
    def operator(self) -> str:
        """Such as `CONV_2D`, or a custom operator's code."""
        return self._record.code

    @property
    def options(self) -> MutableMapping[str, Any]:
        """As the TFLite schema spells them."""
        return LiveOptions(self._options, self._set_options)

    def _options(self) -> dict[str, Any]:
        stated = {**default_options(self._record.operator), **self._record.options}
        return {name: _plain(value) for name, value in stated.items() if name != "code"}

    def _set_options(self, options: Mapping[str, Any]) -> None:
        with self._draft.transaction():
            node = self._record
            changed = {**default_options(node.operator), **node.options, **checked_options(node, options)}
            self._draft.graph = with_node(self._draft.graph, replace(node, options=changed))

    @property
    def inputs(self) -> MutableSequence[Any]:
        """Tensors, with None for an optional one that is absent. An array that is put here becomes a constant."""

        def get() -> list[Tensor | None]:
            return [None if i == -1 else Tensor(self._draft, i) for i in self._record.inputs]

        return LiveList(get, lambda given: setattr(self, "inputs", given))

    @inputs.setter
    def inputs(self, given: Iterable[Any]) -> None:
        with self._draft.transaction():
            node = replace(self._record, inputs=operands(self._draft, self._record, listed(given)))
            self._draft.graph = with_node(self._draft.graph, node)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(Tensor(self._draft, i) for i in self._record.outputs)

    @property
    def output(self) -> Tensor:
        """Its only one."""
        if len(outputs := self.outputs) != 1:
            raise InputError(f"{self._record} has {len(outputs)} results: choose one of its `outputs`")
        return outputs[0]

    def __repr__(self) -> str:
        if self._index not in self._draft.graph.positions:
            return f"<Node {self._index} removed>"
        return f"<Node {self.name} {self.operator!r}>"


def _plain(option: Any) -> Any:
    if isinstance(option, np.ndarray):
        return option.tobytes() if option.dtype == np.uint8 else tuple(option.tolist())
    return option


def type_text(tensor: records.Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def listed(given: Any) -> list[Any]:
    """One item stands for a list of it."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def node_record(draft: Draft, key: object) -> records.Node:
    """By a handle, an index, or the name of one of its layers or results."""
    if isinstance(key, Node):
        return key._within(draft)._record
    graph = draft.graph
    if isinstance(key, numbers.Integral) and int(key) in graph.positions:
        return graph.nodes[graph.positions[int(key)]]
    for node in graph.nodes if isinstance(key, str) else ():
        if key in (*_layers(draft, node), *(graph.tensors[i].name for i in node.outputs)):
            return node
    if isinstance(key, Tensor):
        raise InputError(f"expected a node, found {key!r}: use its `producer`")
    advice = ": for nodes by operator, use `find`" if any(node.code == key for node in graph.nodes) else ""
    indices = f"from {min(graph.positions, default=0)} to {max(graph.positions, default=0)}"
    raise InputError(f"expected the index of a node of the graph, {indices}, or a layer's name, found {key!r}{advice}")


def _layers(draft: Draft, node: records.Node) -> list[str]:
    operators = node.code, node.options.get("fused_activation_function", "NONE")
    return [layer_name(layer_type(each), node.index, draft.entry) for each in operators if each != "NONE"]


def tensor_index(draft: Draft, key: object) -> int:
    """By a handle, a name, a name in the signature, or the node whose only result it is."""
    if isinstance(key, Node):
        key = key._within(draft).output
    if isinstance(key, Tensor):
        return key._within(draft)._checked_index()
    if not isinstance(key, str):
        raise InputError(f"expected a tensor, its name or the node that writes it, found {key!r:.100}")
    graph = draft.graph
    found = {i for i in graph.used if graph.tensors[i].name == key}
    for signature in graph.signatures if not found else ():
        found |= {graph.inputs[position] for name, position in signature.inputs if name == key}
        found |= {graph.outputs[position] for name, position in signature.outputs if name == key}
    found = found or {i for node in graph.nodes if key in _layers(draft, node) for i in node.outputs}
    if len(found) > 1:
        raise InputError(f"{key!r} names {len(found)} tensors: take one from a node's `inputs` or `outputs`")
    if not found:
        nearest = difflib.get_close_matches(key, [graph.tensors[i].name for i in sorted(graph.used)], cutoff=0)
        raise InputError(f"expected the name of a tensor, such as {', '.join(map(repr, nearest))}, found {key!r}")
    return found.pop()


def add_constant(draft: Draft, values: np.ndarray, dtype: str, q: Quantization | None, name: str) -> int:
    graph = draft.graph
    data = values if values.size else None
    tensor = records.Tensor(fresh_name(graph, name), values.shape, (), dtype, q, data, is_variable=False)
    draft.graph = with_tensor(graph, len(graph.tensors), tensor)
    return len(graph.tensors)


def operands(draft: Draft, node: records.Node, given: Iterable[Any]) -> tuple[int, ...]:
    """The tensors for a node's inputs. Numbers beside a tensor, as in `x * 2`, take its type."""
    items = list(given)
    found = {at: tensor_index(draft, x) for at, x in enumerate(items) if isinstance(x, Tensor | Node | str)}
    peer = draft.graph.tensors[min(found.items())[1]] if found and node.operator in OF_ONE_TYPE else None
    for position, item in enumerate(items):
        if position not in found and item is not None:
            what = f"input {position} of {node}"
            if peer and peer.dtype in QUANTIZED and peer.quantization:
                raise InputError(f"{what}: expected graph.constant(integers, '{peer.dtype}', (scale, zero_point))")
            values = checked_values(item, peer.dtype if peer else None, what)
            found[position] = add_constant(draft, values, values.dtype.name, None, layer_name("Constant", node.index))
    return tuple(found.get(position, -1) for position in range(len(items)))


def resize(draft: Draft, shapes: Mapping[Any, Iterable[int]]) -> None:
    with draft.transaction():
        graph, checked = draft.graph, {}
        for key, shape in shapes.items():
            index = graph.inputs[graph.position_of(key)] if isinstance(key, int) else tensor_index(draft, key)
            if index not in graph.inputs:
                advice = "set its `value`" if graph.tensors[index].is_source else "its shape follows from the inputs'"
                raise InputError(f"{describe(graph, index)} is no input: {advice}")
            checked[index] = checked_shape(shape, describe(graph, index))
        draft.graph = resized(graph, checked)
