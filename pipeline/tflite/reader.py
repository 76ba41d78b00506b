"""A `.tflite` flatbuffer to checked records. Nothing here needs MLIR, and nothing unchecked gets past it."""

import itertools
import math
import struct
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import tflite as schema

from tosajit.dialects.errors import Error, ModelError
from tosajit.dialects.limits import budget, limits, spend
from tosajit.dialects.signature import Signature

from .. import fields
from ..sources import Source
from . import extras, newer
from .dataflow import check_dataflow
from .editing import reachable
from .numbers import NUMBERS, integers, quantization_of, values_of
from .options import enumerators, has_unread_options, read_options
from .records import Model, Node, Subgraph, Tensor, entry_among
from .sparsity import read_sparsity

T = TypeVar("T")

_SPARSE = (*NUMBERS, "int2", "int4", "bfloat16")
_TYPES = enumerators(schema.TensorType) | newer.TYPES
_BUILTIN_CODE = 3  # a slot of `OperatorCode`

# A flatbuffer may refer to one table or list any number of times, so all that is read counts against the budget.
_TABLE_BYTES = 1024


def read(source: Source, *, lossless: bool = True) -> Model:
    """Constants are views of the content where they can be. Unless `lossless`, there is only what compiling needs."""
    memo = {} if source.memo is None else source.memo
    if lossless not in memo:
        memo[lossless] = _read(source, lossless)
    return memo[lossless]


def read_reachable(source: Source, signature: str | None) -> list[Subgraph]:
    """What compiling one signature needs. Other subgraphs are left empty, and unread."""
    if source.memo is not None:
        model = read(source, lossless=False)
        return reachable(model.subgraphs, model.entry(signature))
    with _reading("the model"), budget(len(source.content)):
        reader = _Reader(source, lossless=False)
        return reachable(reader, entry_among(reader.entries(), signature))


def _read(source: Source, lossless: bool) -> Model:
    with _reading("the model"), budget(len(source.content)):
        reader = _Reader(source, lossless)
        graphs = list(reader)
        return reader.file(graphs) if lossless else Model(graphs)


@contextmanager
def _reading(place: str) -> Iterator[None]:
    """Say where an error is. The flatbuffers runtime reports a bad offset in several ways; they all mean one thing."""
    try:
        yield
    except Error as error:
        if place == "the model":
            raise
        raise type(error)(f"{place}: {error}") from None
    except (struct.error, IndexError, TypeError, ValueError, OverflowError):
        raise ModelError(f"the file is truncated or damaged: {place} points outside it") from None


def _text(stored: bytes | None) -> str:
    spend("generated_bytes", 8 * len(stored or b""), "another name from the file")
    return (stored or b"").decode(errors="replace")


def _check_index(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise ModelError(f"expected the index of one of the {count} {what}s, found {index}")
    return index


def _sizes(vector: np.ndarray | int) -> tuple[int, ...]:
    limits.check("rank", vector.size if isinstance(vector, np.ndarray) else 0, "its rank")
    return integers(vector)


def _positions(tensors: tuple[int, ...]) -> dict[int, int]:
    """The first position of each tensor."""
    return {tensor: i for i, tensor in reversed(list(enumerate(tensors)))}


class _Reader(Sequence[Subgraph]):
    """Each subgraph is read when it is first asked for."""

    def __init__(self, source: Source, lossless: bool) -> None:
        self.content = source.content
        self.node_indices = source.node_indices
        self.lossless = lossless
        self.model = model = schema.Model.GetRootAs(self.content, 0)
        self.nodes = 0
        if model.Version() != 3:
            raise ModelError(f"expected TFLite schema version 3, found {model.Version()}")
        self.stored = self.each("subgraph", model.SubgraphsLength(), model.Subgraphs, lambda stored: stored)
        if not self.stored:
            raise ModelError("expected a model with a subgraph, found none")
        self.graphs: dict[int, Subgraph] = {}
        self.opcodes: dict[int, tuple[schema.OperatorCode, int]] = {}
        self.signatures: dict[int, list[schema.SignatureDef]] = defaultdict(list)

        def add_signature(stored: schema.SignatureDef) -> None:
            self.signatures[_check_index(stored.SubgraphIndex(), len(self), "subgraph")].append(stored)

        self.each("signature", model.SignatureDefsLength(), model.SignatureDefs, add_signature)

    def __len__(self) -> int:
        return len(self.stored)

    def __iter__(self) -> Iterator[Subgraph]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if index not in self.graphs:
            with _reading(f"subgraph {index}"):
                self.graphs[index] = graph = self.subgraph(self.stored[index])
                ports = _positions(graph.inputs), _positions(graph.outputs)
                graph.signatures.extend(self.signature(stored, *ports) for stored in self.signatures[index])
            for indices in self.node_indices[index : index + 1]:
                graph.nodes[:] = [replace(node, index=i) for node, i in zip(graph.nodes, indices, strict=True)]
        return self.graphs[index]

    def entries(self) -> dict[str, int]:
        """The subgraph of each signature."""
        return {_text(each.SignatureKey()): index for index in range(len(self)) for each in self.signatures[index]}

    def each(self, what: str, count: int, get: Callable[[int], Any], read: Callable[[Any], T]) -> list[T]:
        if 4 * count > len(self.content):
            raise ModelError(f"the file is truncated or damaged: it claims {count:,} {what}s")
        spend("generated_bytes", _TABLE_BYTES * count, f"{count:,} more {what}s")
        items = []
        for i in range(count):
            with _reading(f"{what} {i}"):
                items.append(read(get(i)))
        return items

    def file(self, graphs: list[Subgraph]) -> Model:
        """Damage here keeps the model from being written, but not from being loaded."""
        model = self.model

        def stored(index: int) -> bytes:
            data = self.buffer(index)
            spend("generated_bytes", 0 if data is None else data.size, "more metadata")
            return b"" if data is None else data.tobytes()

        try:
            with _reading("its metadata"):
                count, get = model.MetadataLength(), model.Metadata
                metadata = self.each("metadata", count, get, lambda m: (_text(m.Name()), stored(m.Buffer())))
                count, get = model.SignatureDefsLength(), model.SignatureDefs
                found = {
                    "description": _text(model.Description()),
                    "metadata_buffers": [
                        np.frombuffer(stored(i), np.uint8) for i in integers(model.MetadataBufferAsNumpy())
                    ],
                    "signature_order": self.each("signature", count, get, lambda s: _text(s.SignatureKey())),
                }
                archive = extras.archive_of(bytes(self.content))
        except (ModelError, zipfile.BadZipFile, NotImplementedError):
            return Model(graphs, extras={"unread": "its metadata, which is damaged,"})
        return Model(graphs, tuple(metadata), archive, {name: value for name, value in found.items() if value})

    def signature(self, stored: schema.SignatureDef, inputs: dict[int, int], outputs: dict[int, int]) -> Signature:
        def named(what: str, count: int, get: Any, positions: dict[int, int]) -> tuple[tuple[str, int], ...]:
            pairs = self.each(what, count, get, lambda entry: (_text(entry.Name()), entry.TensorIndex()))
            return tuple((name, positions[tensor]) for name, tensor in pairs if tensor in positions)

        return Signature(
            _text(stored.SignatureKey()),
            named("input", stored.InputsLength(), stored.Inputs, inputs),
            named("output", stored.OutputsLength(), stored.Outputs, outputs),
        )

    def subgraph(self, stored: schema.SubGraph) -> Subgraph:
        count, indices = stored.TensorsLength(), itertools.count()
        tensors = self.each("tensor", count, stored.Tensors, lambda tensor: self.tensor(tensor, count))
        nodes = self.each(
            "node", stored.OperatorsLength(), stored.Operators, lambda n: self.node(n, next(indices), count)
        )
        inputs, outputs = integers(stored.InputsAsNumpy()), integers(stored.OutputsAsNumpy())
        for index in inputs + outputs:
            _check_index(index, len(tensors), "tensor")
        for node in nodes:
            _retype_results(node, tensors)
        graph = Subgraph(tensors, nodes, inputs, outputs, [], extras.of_subgraph(stored) if self.lossless else {})
        check_dataflow(graph)
        return graph

    def node(self, stored: schema.Operator, position: int, tensors: int) -> Node:
        self.nodes += 1
        limits.check("nodes", self.nodes, "the number of nodes")
        code, number = self.opcode(stored.OpcodeIndex())
        operator = enumerators(schema.BuiltinOperator).get(number, "UNKNOWN")
        options: dict[str, Any]
        if operator == "UNKNOWN":
            options = {"code": number} | read_options(stored, operator, number)
        elif operator == "CUSTOM":
            raw = self.span(
                stored.LargeCustomOptionsOffset(), stored.LargeCustomOptionsSize(), stored.CustomOptionsAsNumpy()
            )
            options = {"code": _text(code.CustomCode()), "custom_options": raw}
        else:
            options = read_options(stored, operator, number)
        lists = [value for value in options.values() if isinstance(value, np.ndarray | str)]
        spend("generated_bytes", 16 * sum(map(len, lists)), "another node's options")
        inputs, outputs = integers(stored.InputsAsNumpy()), integers(stored.OutputsAsNumpy())
        intermediates = integers(stored.IntermediatesAsNumpy())
        for index in (*(i for i in inputs if i != -1), *outputs, *intermediates):
            _check_index(index, tensors, "tensor")
        if not self.lossless:
            return Node(operator, inputs, outputs, intermediates, options, position)
        unread = (
            {"unread": "options that are newer than our schema"} if has_unread_options(stored, operator, number) else {}
        )
        kept = extras.of_node(stored) | unread
        return Node(operator, inputs, outputs, intermediates, options, position, code.Version(), kept)

    def opcode(self, index: int) -> tuple[schema.OperatorCode, int]:
        """With its operator's number."""
        if index not in self.opcodes:
            code = self.model.OperatorCodes(_check_index(index, self.model.OperatorCodesLength(), "opcode"))
            # The package's accessor for the new field falls back on the old one in its own way, so read it directly.
            self.opcodes[index] = code, max(fields.number(code._tab, _BUILTIN_CODE, "i"), code.DeprecatedBuiltinCode())
        return self.opcodes[index]

    def buffer(self, index: int) -> np.ndarray | None:
        buffer = self.model.Buffers(_check_index(index, self.model.BuffersLength(), "buffer"))
        return self.span(buffer.Offset(), buffer.Size(), buffer.DataAsNumpy())

    def span(self, offset: int, size: int, inline: np.ndarray | int) -> np.ndarray | None:
        """Bytes that are stored inline or, with an offset above 1, counted from the start of the file."""
        if offset > 1:
            inline = np.frombuffer(self.content, np.uint8, size, offset)
        return inline if isinstance(inline, np.ndarray) and inline.size else None

    def tensor(self, stored: schema.Tensor, tensors: int) -> Tensor:
        shape, shape_signature = _sizes(stored.ShapeAsNumpy()), _sizes(stored.ShapeSignatureAsNumpy())
        number, buffer, quantization = stored.Type(), stored.Buffer(), stored.Quantization()
        dtype = _TYPES.get(number, f"type{number & 255}").lower()
        if min(shape, default=0) < 0:
            raise ModelError(f"expected sizes of 0 or more, found {list(shape)}")
        width = np.dtype(dtype).itemsize if dtype in NUMBERS else 1
        limits.check("tensor_bytes", math.prod(max(size, 1) for size in shape) * width, "its size in bytes")
        data = self.buffer(buffer) if buffer else None  # buffer 0 is always empty
        sparsity = None if data is None else stored.Sparsity()
        layout = read_sparsity(sparsity, len(shape)) if sparsity and dtype in _SPARSE else {}
        kept = (extras.of_tensor(stored) if self.lossless else {}) | extras.of_details(quantization, tensors)
        if sparsity and not layout:
            kept["unread"] = "its sparse layout"
        return Tensor(
            name=_text(stored.Name()),
            shape=shape,
            shape_signature=shape_signature,
            dtype=dtype,
            quantization=quantization_of(quantization, shape, dtype),
            data=None if data is None else values_of(data, shape, dtype, layout),
            is_variable=bool(stored.IsVariable()),
            sparsity=layout,
            extras=kept,
        )


def _retype_results(node: Node, tensors: list[Tensor]) -> None:
    """Where an option names the type of a node's indices or sizes, it wins over the tensor's own."""
    named = node.options.get("output_type", node.options.get("out_type"))
    if named in ("INT32", "INT64"):
        for index in node.outputs:
            tensors[index] = replace(tensors[index], dtype=named.lower())
