"""A TFLite model as plain records, after the reader has checked it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tosajit.dialects.signature import Quantization, Signature


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...]
    dtype: str
    """The schema's name in lower case, or `type<number>` for a type that is newer than the schema."""
    quantization: Quantization | None
    data: np.ndarray | None
    """A constant's values: dense, and int4 one to a byte."""
    is_variable: bool
    is_sparse: bool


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
