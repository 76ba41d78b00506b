"""The operators that have a lowering."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from tosajit.dialects.errors import UnsupportedError, require
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Operand

Function = Callable[..., Tensor | Sequence[Tensor]]
F = TypeVar("F", bound=Function)

FLOAT = ("float32",)
BYTES = ("int8", "uint8")
QUANTIZED = (*BYTES, "int16")
INTEGERS = ("int32", "int64")
NUMBERS = (*FLOAT, *QUANTIZED, *INTEGERS)
ANY = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Lowering:
    """A function from a node and its operands to its results. An optional operand is a parameter that allows None."""

    function: Function
    types: tuple[str, ...]
    """The types that operand `main` may have. Empty where the node has no such operand."""
    main: int

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    def __call__(self, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
        named = [p for p in self._parameters if p.kind is not p.VAR_POSITIONAL]
        rest = [p for p in self._parameters if p.kind is p.VAR_POSITIONAL]
        least = max(sum(p.default is p.empty for p in named), self.main + 1 if self.types else 0)
        expected = f"at least {least}" if rest else f"{least} to {len(named)}" if least < len(named) else least
        fits = least <= len(operands) and (rest or len(operands) <= len(named))
        require(fits, f"expected {expected} operands, found {len(operands)}")
        for i, (operand, parameter) in enumerate(zip(operands, named + rest * len(operands), strict=False)):
            if operand is None and "None" not in str(parameter.annotation):
                raise UnsupportedError(f"expected operand {i} ({parameter.name}), found it absent")
        if self.types and (main := operands[self.main]) is not None:
            require(main.dtype in self.types, f"expected an input of type {', '.join(self.types)}, found {main.dtype}")
        results = self.function(node, *operands)
        return [results] if isinstance(results, Tensor) else list(results)


LOWERINGS: dict[str, Lowering] = {}


def lowers(*operators: str, types: Sequence[str] = (), main: int = 0) -> Callable[[F], F]:
    """Register a lowering for built-in operators, `CUSTOM:<code>` or `FUSED:<activation>`."""

    def register(function: F) -> F:
        for operator in operators:
            assert operator not in LOWERINGS, operator
            LOWERINGS[operator] = Lowering(function, tuple(types), main)
        return function

    return register
