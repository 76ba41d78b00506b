"""A TFLite model as plain records, after the reader has checked it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tosajit.dialects.errors import InputError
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
    """A constant's values: dense, and int4 one to a byte."""
    is_variable: bool
    sparsity: dict[str, Any] = field(default_factory=dict)
    """How a sparse constant was stored."""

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


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: list[Tensor]
    nodes: list[Node]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    signatures: list[Signature]

    def position_of(self, key: str | int) -> int:
        """Find an input by its name, its name in a signature, or its position."""
        positions: dict[str | int, int] = {name: i for s in self.signatures for name, i in s.inputs}
        for i, tensor in enumerate(self.inputs):
            positions |= {self.tensors[tensor].name: i, i: i}
        if key not in positions:
            names = ", ".join(repr(self.tensors[tensor].name) for tensor in self.inputs)
            raise InputError(f"input_shapes: expected a position or one of the names {names}, found {key!r}")
        return positions[key]
