"""What a lowering knows of its node."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.attributes import attributes_of
from tosajit.dialects.custom_ops import CustomOp
from tosajit.dialects.errors import require
from tosajit.dialects.locations import layer_of, named
from tosajit.dialects.names import layer_name, node_of

from .function import TosaFunction
from .operands import Format, Operand, require_kind

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    _op: ir.Operation
    _function: TosaFunction
    value_of: Callable[[ir.Value], Operand | None]
    """What an earlier value of the node's subgraph has become."""
    is_widened: bool = False
    """Whether the lowering sees 16-bit floats as float32."""
    looks: set[str] = field(default_factory=set)
    """What the lowering has asked for beyond options, types and operands. If nothing, it holds for any like node."""

    @property
    def op(self) -> ir.Operation:
        """With its name and its neighbours."""
        self.looks.add("op")
        return self._op

    @property
    def function(self) -> TosaFunction:
        """The function being built: its state, and other subgraphs to inline."""
        self.looks.add("function")
        return self._function

    @cached_property
    def operator(self) -> str:
        return tfl.operator_of(self._op)

    @property
    def custom(self) -> CustomOp | None:
        """The user's definition of its operator. That of RELU is not one of a fused activation."""
        defined = () if self._op.name == "tfl.activation" else self._function.options.custom_ops
        return next((custom for custom in defined if custom.operator == self.operator), None)

    @property
    def is_micro(self) -> bool:
        """Whether its integers are to be tflite-micro's, where those differ from the reference's."""
        return self._function.options.rounding == "micro"

    @cached_property
    def options(self) -> dict[str, Any]:
        return attributes_of(self._op)

    def option(self, name: str, default: T) -> T:
        """An option by its name in the schema. A file may leave a node's options out altogether."""
        value: T = self.options.get(name, default)
        kind = type(default)
        require_kind(isinstance(value, kind), f"expected {kind.__name__} for {name}, found {value!r}")
        return value

    def integers(self, name: str, count: int | None = None, default: int | None = None) -> list[int]:
        """An option that is a list, of `count` values if that is given. An absent one repeats `default`."""
        values: list[int] = self.option(name, np.empty(0, np.int64)).ravel().tolist()
        if not values and count and default is not None:
            return [default] * count
        require(count in (None, len(values)), f"expected {count} values for {name}, found {values}")
        return values

    @cached_property
    def stated(self) -> list[tfl.TensorType]:
        """The results' types in the file. Their shapes may be stale: a lowering computes its own."""
        return [tfl.TensorType.from_mlir(result.type) for result in self._op.results]

    @cached_property
    def outputs(self) -> list[Format]:
        formats = [Format.of(stated) for stated in self.stated]
        return [format.widened for format in formats] if self.is_widened else formats

    @property
    def output(self) -> Format:
        require(len(self.outputs) == 1, f"expected 1 result, found {len(self.outputs)}")
        return self.outputs[0]

    def part(self, layer: str, repeat: int = 0) -> ir.Location:
        """The location of a further layer that the node becomes."""
        subgraph, index = node_of(layer_of(self.op) or "") or (0, tfl.index_of(self.op))
        return named(layer_name(layer, index, subgraph, repeat))

    def require_one_type(self, *operands: Operand) -> None:
        dtypes = list(dict.fromkeys([*(x.dtype for x in operands), self.output.dtype]))
        require_kind(len(dtypes) == 1, f"expected operands and a result of one type, found {' and '.join(dtypes)}")
