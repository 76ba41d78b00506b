"""A TFLite model as plain records, after the reader has checked it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tosajit.dialects.errors import InputError
from tosajit.dialects.names import newer_operator
from tosajit.dialects.signature import Quantization, Signature


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    """The shape with -1 for each size that may change. Empty if the file has none."""
    dtype: str
    """The schema's name in lower case, or `type<number>` for a type that is newer than the schema."""
    quantization: Quantization | None
    data: np.ndarray | None
    """A constant's values: dense, narrow ones one to a byte, bfloat16 as its bits, and what is no number as bytes."""
    is_variable: bool
    sparsity: dict[str, Any] = field(default_factory=dict)
    """How a sparse constant was stored."""
    extras: dict[str, Any] = field(default_factory=dict)
    """What the writer needs besides, here and in the other records. `unread` names what could not be kept."""

    @property
    def scale_tensors(self) -> tuple[int, ...]:
        """For one that is quantized in blocks, the indices of its scales and zero points, or -1."""
        return tuple(self.extras["blocks"]["tensors"]) if "blocks" in self.extras else ()

    def with_shape(self, shape: tuple[int, ...]) -> "Tensor":
        """Sizes that could change still can, unless the rank is another."""
        sizes = zip(self.shape_signature, shape, strict=True) if len(self.shape_signature) == len(shape) else ()
        return replace(self, shape=shape, shape_signature=tuple(-1 if old == -1 else new for old, new in sizes))

    @property
    def is_source(self) -> bool:
        """Whether it has a value though no node writes it."""
        return self.data is not None or self.is_variable or 0 in self.shape


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    """The schema's name. `CUSTOM` and `UNKNOWN` have their `code` among the options."""
    inputs: tuple[int, ...]
    """Tensor indices, with -1 for an optional input that is absent."""
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: dict[str, Any]
    index: int = 0
    """The number in its layers' names: its position in the file, which stays with it when a graph is edited."""
    version: int = 0
    """The operator's. With 0, the writer works it out."""
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """The operator as users know it."""
        if self.operator == "UNKNOWN":
            return newer_operator(self.options["code"])
        return str(self.options["code"]) if self.operator == "CUSTOM" else self.operator

    def __str__(self) -> str:
        return f"node {self.index} ({self.code})"


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: list[Tensor]
    nodes: list[Node]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    signatures: list[Signature]
    extras: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def positions(self) -> dict[int, int]:
        """Of each node, by its index."""
        return {node.index: position for position, node in enumerate(self.nodes)}

    @cached_property
    def writers(self) -> dict[int, int]:
        """The position of the node that writes each tensor."""
        return {i: position for position, node in enumerate(self.nodes) for i in node.outputs}

    @cached_property
    def used(self) -> set[int]:
        """The tensors that anything refers to."""
        direct = {i for node in self.nodes for i in (*node.inputs, *node.outputs, *node.intermediates)}
        direct = direct.union(self.inputs, self.outputs) - {-1}
        return direct.union(*(self.tensors[i].scale_tensors for i in direct)) - {-1}

    def position_of(self, key: str | int) -> int:
        """Find an input by its name, its name in a signature, or its position."""
        positions: dict[str | int, int] = {name: i for s in self.signatures for name, i in s.inputs}
        for i, tensor in enumerate(self.inputs):
            positions |= {self.tensors[tensor].name: i, i: i}
        if key not in positions:
            names = ", ".join(repr(self.tensors[tensor].name) for tensor in self.inputs)
            raise InputError(f"input_shapes: expected a position or one of the names {names}, found {key!r}")
        return positions[key]


@dataclass(frozen=True, eq=False)
class Model:
    subgraphs: list[Subgraph]
    metadata: tuple[tuple[str, bytes], ...] = ()
    archive: bytes = b""
    """The zip of the metadata's associated files."""
    extras: dict[str, Any] = field(default_factory=dict)

    def entry(self, signature: str | None) -> int:
        """The subgraph that a signature runs, or by default the first."""
        return entry_among({s.key: i for i, graph in enumerate(self.subgraphs) for s in graph.signatures}, signature)


def entry_among(entries: dict[str, int], signature: str | None) -> int:
    if signature is not None and signature not in entries:
        raise InputError(f"expected one of the signatures {sorted(entries)}, found {signature!r}")
    return 0 if signature is None else entries[signature]
