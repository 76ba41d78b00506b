"""Kernels, branches and loops, in program order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from ..boundary import State
from ..signature import Signature, TensorInfo, Tie
from ..target import Target
from .buffers import Buffer, Ref, Space
from .computations import Computation, Map, Sliding, Window
from .expressions import Expr, substitute, walk
from .schedules import Packing, Schedule


@dataclass(frozen=True, eq=False)
class Kernel:
    """One loop nest, which writes one tensor."""

    computation: Computation
    operands: dict[str, Ref]
    """By the computation's roles."""
    body: Expr | None
    """What a map or an anchor stores, and what a reduction combines."""
    output: Ref
    layers: tuple[str, ...] = ()
    """All that have a part in it."""
    owner: str = ""
    """The layer that asked for its computation."""
    blamed: str = ""
    """The layer to name if a check in it fails."""
    macs: int = 0
    """The multiply-adds in its layer's definition."""
    alone: bool = False
    """Whether it must not take in its producers, because it overwrites what they may read."""
    schedule: Schedule | None = None
    packing: Packing | None = None

    @cached_property
    def ops(self) -> list[Expr]:
        """The expressions of its body, each after its arguments."""
        return walk(self.body) if self.body else []

    @cached_property
    def loads(self) -> list[Ref]:
        """What the body reads element by element."""
        return [expr.ref for expr in self.ops if expr.ref and expr.op == "load"]

    @cached_property
    def reads(self) -> list[Ref]:
        """Its operands, then what its body reads."""
        return [*self.operands.values(), *(expr.ref for expr in self.ops if expr.ref)]

    @property
    def window(self) -> Window:
        """Of a computation that has one."""
        assert isinstance(self.computation, Sliding)
        return self.computation.window

    @property
    def channels(self) -> int:
        """Of an anchor's results."""
        return self.output.shape[-1]

    @property
    def copied(self) -> Ref | None:
        """Its source, if all that it does is copy."""
        is_copy = isinstance(self.computation, Map) and [expr.op for expr in self.ops] == ["load", "identity"]
        return self.loads[0] if is_copy else None

    def with_operands(self, **changed: Ref) -> Kernel:
        operands = self.operands | changed
        return replace(self, operands={role: operands[role] for role in self.computation.roles if role in operands})

    def with_buffers(self, stand_in: Callable[[Buffer], Buffer]) -> Kernel:
        """The same kernel, reading the stand-in of each buffer."""
        if all(stand_in(ref.buffer) is ref.buffer for ref in self.reads):
            return self

        def moved(ref: Ref) -> Ref:
            return Ref(stand_in(ref.buffer), ref.view, ref.layers)

        body = self.body and substitute(self.body, lambda expr: expr.reading(moved(expr.ref)) if expr.ref else expr)
        return replace(self, operands={role: moved(ref) for role, ref in self.operands.items()}, body=body)


@dataclass(eq=False)
class Control:
    region_count: ClassVar[int] = 2

    regions: list[list[Statement]]
    condition: Ref | None = None
    """One boolean."""
    layers: tuple[str, ...] = ()

    @property
    def reads(self) -> list[Ref]:
        return [self.condition] if self.condition else []


class If(Control):
    """Runs its first region if the condition holds, and its second otherwise."""


class While(Control):
    """Runs its first region, which writes the condition, and while that holds its second and the first again."""


class Commit(Control):
    """Runs its region only if nothing has failed. It has no condition."""

    region_count = 1


Statement = Kernel | Control


def nested(statements: list[Statement]) -> Iterator[Statement]:
    """In program order, each before those that it holds."""
    for statement in statements:
        yield statement
        if isinstance(statement, Control):
            for region in statement.regions:
                yield from nested(region)


@dataclass(eq=False)
class KernelGraph:
    target: Target
    inputs: dict[Buffer, TensorInfo] = field(default_factory=dict)
    outputs: dict[Buffer, TensorInfo] = field(default_factory=dict)
    states: dict[Buffer, State] = field(default_factory=dict)
    signatures: tuple[Signature, ...] = ()
    ties: tuple[Tie, ...] = ()
    """One for each of the last inputs, which kernels may write."""
    statements: list[Statement] = field(default_factory=list)

    def kernels(self) -> list[Kernel]:
        return [statement for statement in nested(self.statements) if isinstance(statement, Kernel)]

    def regions(self) -> list[list[Statement]]:
        """Its own statements and those of each branch and loop, as the lists to change."""
        controls = (statement for statement in nested(self.statements) if isinstance(statement, Control))
        return [self.statements, *(region for control in controls for region in control.regions)]

    def update(self, change: Callable[[Kernel], Kernel]) -> None:
        """Replace each kernel. `change` sees them in program order."""
        changed: dict[Statement, Kernel] = {kernel: change(kernel) for kernel in self.kernels()}
        for region in self.regions():
            region[:] = [changed.get(statement, statement) for statement in region]

    def writers(self) -> dict[Buffer, list[Kernel]]:
        found = defaultdict(list)
        for kernel in self.kernels():
            found[kernel.output.buffer].append(kernel)
        return found

    def readers(self) -> dict[Buffer, list[Statement]]:
        """A statement stands once for each time that it reads the buffer."""
        found = defaultdict(list)
        for statement in nested(self.statements):
            for ref in statement.reads:
                found[ref.buffer].append(statement)
        return found

    def buffers(self, space: Space | None = None) -> list[Buffer]:
        """The inputs, outputs and states, then the others in the order of their first use."""
        found = [*self.inputs, *self.outputs, *self.states]
        for statement in nested(self.statements):
            found += [ref.buffer for ref in touched(statement)]
        return [buffer for buffer in dict.fromkeys(found) if space in (None, buffer.space)]

    def bytes_in(self, space: Space) -> int:
        """Once memory is planned."""
        ends = ((buffer.offset or 0) + buffer.bytes for buffer in self.buffers(space))
        return self.target.aligned(max(ends, default=0))


def touched(statement: Statement) -> list[Ref]:
    return [*statement.reads, statement.output] if isinstance(statement, Kernel) else statement.reads
