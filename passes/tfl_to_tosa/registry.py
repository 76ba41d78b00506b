"""The operators that have a lowering."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import NoneType
from typing import TypeVar, get_args

from tosajit.dialects.tosa import Tensor

from .halves import HALVES, rounded
from .node import Node
from .operands import KindError, Operand, paired, part_of, require_kind

Function = Callable[..., Tensor | Sequence[Tensor]]
F = TypeVar("F", bound=Function)

FLOAT = ("float32",)
BYTES = ("int8", "uint8")
QUANTIZED = (*BYTES, "int16")
INTEGERS = ("int32", "int64")
NUMBERS = (*FLOAT, *QUANTIZED, *INTEGERS)
ANY = (*NUMBERS, "bool")
COMPLEX = ("complex64",)
UNSIGNED = ("uint16", "uint32")
MOVABLE = (*ANY, *COMPLEX, *UNSIGNED, *HALVES)
ARRAYS = (*ANY, *COMPLEX, *UNSIGNED, "float16")
"""What a NumPy array holds, and so an input or an output."""


@dataclass(frozen=True)
class Lowering:
    """A function from a node and its operands to its results. An optional operand is a parameter that allows None."""

    function: Function
    types: tuple[str, ...]
    """The types that operand `main` may have. Empty where the node has no such operand."""
    main: int
    takes_pairs: bool = False
    """Whether it sees complex numbers as they are held. If not, it is run on their real and imaginary parts in turn."""

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function, eval_str=True).parameters.values())[1:]

    def __call__(self, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
        named = [p for p in self._parameters if p.kind is not p.VAR_POSITIONAL]
        rest = [p for p in self._parameters if p.kind is p.VAR_POSITIONAL]
        least = max(sum(p.default is p.empty for p in named), self.main + 1 if self.types else 0)
        expected = f"at least {least}" if rest else f"{least} to {len(named)}" if least < len(named) else least
        fits = least <= len(operands) and (rest or len(operands) <= len(named))
        require_kind(fits, f"expected {expected} operands, found {len(operands)}")
        for i, (operand, parameter) in enumerate(zip(operands, named + rest * len(operands), strict=False)):
            if operand is None and NoneType not in get_args(parameter.annotation):
                raise KindError(f"expected operand {i} ({parameter.name}), found it absent")
        if self.types and (main := operands[self.main]) is not None:
            if main.dtype in HALVES and main.dtype not in self.types and "float32" in self.types:
                return self._in_float32(node, operands)
            allowed = ", ".join(self.types)
            require_kind(main.dtype in self.types, f"expected an input of type {allowed}, found {main.dtype}")
            if main.format.is_complex and not self.takes_pairs:
                return self._by_parts(node, operands)
        return self._run(node, operands)

    def _run(self, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
        results = self.function(node, *operands)
        return [results] if isinstance(results, Tensor) else list(results)

    def _in_float32(self, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
        """A node on 16-bit floats rounds once, at its end."""
        widened = [x and Operand.of(x, x.format.widened) for x in operands]
        results = self._run(replace(node, is_widened=True), widened)
        return [rounded(y, output.dtype) for y, output in zip(results, node.outputs, strict=False)]

    def _by_parts(self, node: Node, operands: Sequence[Operand | None]) -> list[Tensor]:
        """A result that is not complex, such as a shape or a cast, is that of the real part."""

        def run(index: int) -> list[Tensor]:
            return self._run(node, [part_of(x, index) if x and x.format.is_complex else x for x in operands])

        if not all(output.is_complex for output in node.outputs):
            return run(0)
        return list(map(paired, run(0), run(1)))


LOWERINGS: dict[str, Lowering] = {}


def lowers(*operators: str, types: Sequence[str] = (), main: int = 0, takes_pairs: bool = False) -> Callable[[F], F]:
    """Register a lowering for built-in operators, `CUSTOM:<code>` or `FUSED:<activation>`."""

    def register(function: F) -> F:
        for operator in operators:
            assert operator not in LOWERINGS, operator
            LOWERINGS[operator] = Lowering(function, tuple(types), main, takes_pairs)
        return function

    return register
