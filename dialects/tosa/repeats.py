"""In abridged TOSA, what has been built once is built again by copying its ops, which takes a fraction of the time."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from mlir import ir

from ..limits import spend
from ..locations import layer_of, named
from .abridging import Made, made_here
from .tensor import Tensor

Input: TypeAlias = ir.Value | str | None
"""A computed value, the name of a constant, or what is absent."""


def repeated(
    key: Hashable,
    inputs: Sequence[Input],
    build: Callable[[], list[Tensor]],
    is_repeatable: Callable[[], bool] = lambda: True,
) -> list[Tensor]:
    """`key` has all that decides what `build` makes, beside the types of the inputs and which of them are the same.

    `is_repeatable` is asked afterwards whether that held.
    """
    if not any(isinstance(x, ir.Value) for x in inputs) or (made := made_here()) is None:
        return build()
    firsts: dict[Input, int] = {}
    key = key, *((firsts.setdefault(x, len(firsts)), isinstance(x, ir.Value) and x.type) for x in inputs)
    if isinstance(first := made.repeats.get(key), _Original) and first.is_flat:
        return first.copied(inputs)
    results = build()
    if is_repeatable() and all(y.value is not None and y.narrow is None for y in results):
        made.repeats.setdefault(key, _Original(made, inputs, results))
    return results


@dataclass(frozen=True)
class _Op:
    op: ir.Operation
    layer: str | None
    operands: list[ir.Value]

    def __lt__(self, other: "_Op") -> bool:
        return bool(self.op.is_before_in_block(other.op))


@dataclass
class _Original:
    made: Made
    inputs: Sequence[Input]
    results: list[Tensor]

    @cached_property
    def _ops(self) -> list[_Op]:
        """Those between the inputs and the results, in their order."""
        found = {}
        inputs, pending = set(self.inputs), [y.value for y in self.results if y.value is not None]
        while pending:
            value = pending.pop()
            if value not in inputs and value not in self.made.shared and (op := value.owner.operation) not in found:
                found[op] = _Op(op, layer_of(op), list(op.operands))
                pending += op.operands
        return sorted(found.values())

    @cached_property
    def is_flat(self) -> bool:
        """The ops in a region would keep their old names."""
        return not any(len(each.op.regions) for each in self._ops)

    def copied(self, inputs: Sequence[Input]) -> list[Tensor]:
        spend("generated_ops", len(self._ops), "another copy of some ops")
        new = dict(zip(self.inputs, inputs, strict=True))
        here = ir.Location.current
        for each in self._ops:
            copy = each.op.clone()
            copy.location = named(name) if isinstance(name := new.get(each.layer), str) else here
            for position, operand in enumerate(each.operands):
                if operand in new:
                    copy.operands[position] = new[operand]
            new.update(zip(each.op.results, copy.results, strict=True))
        return [Tensor(y.shape, y.element, new.get(y.value, y.value)) for y in self.results]
