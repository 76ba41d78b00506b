"""A kernel apart from its buffers. Kernels of one form share one function."""

import hashlib
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tosajit.dialects.elements import Element
from tosajit.dialects.kernel import Computation, Expr, Kernel, Packing, Ref, Schedule, Sparse, View, Winograd


class BodyOp(NamedTuple):
    """`arguments` are the positions of earlier ops. The last op is the body's value."""

    name: str
    element: Element
    arguments: tuple[int, ...]
    value: float
    """A constant, or for an op that reads memory the position of its view."""
    bits: bytes
    """Of a float constant. They tell 0 from -0, which are equal, and one NaN from another, which print alike."""


@dataclass(frozen=True)
class Form:
    """With the target, all that a kernel's function is generated from."""

    computation: Computation
    schedule: Schedule | None
    packing: Packing | None
    views: tuple[View, ...]
    """Of its own operands, of what its body reads, and of its output. Where each starts is the caller's business."""
    body: tuple[BodyOp, ...]

    @property
    def output(self) -> View:
        return self.views[-1]

    @cached_property
    def digest(self) -> str:
        """It is the same in every process, so compiled kernels are kept by it."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @property
    def name(self) -> str:
        """Such as `matmul_i8_pmaddwd_6x16_3fa9c1`."""
        schedule = self.schedule
        kind = type(schedule).__name__.lower() if isinstance(schedule, Sparse | Winograd) else self.computation.name
        tile = f"_{schedule.dot}_{schedule.tile[0]}x{schedule.tile[1]}" if schedule else ""
        return f"{kind}_{self.views[0].element}{tile}_{self.digest[:6]}"


def form_of(kernel: Kernel) -> tuple[Form, list[Ref]]:
    """The form, and the tensor for each of its views."""
    tensors = list(kernel.operands.values())
    places: dict[Ref, int] = {}
    for ref in kernel.reads[len(tensors) :]:
        if (canonical := ref.seen(ref.view.reshape(ref.shape))) not in tensors:
            tensors.append(canonical)
        places[ref] = tensors.index(canonical)
    tensors.append(kernel.output)

    body: dict[BodyOp, int] = {}
    positions: dict[Expr, int] = {}
    for expr in kernel.ops:
        value = places[expr.ref] if expr.ref else expr.value if isinstance(expr.value, int | float) else 0
        bits = struct.pack("d", value) if isinstance(value, float) else b""
        op = BodyOp(expr.op, expr.element, tuple(positions[argument] for argument in expr.arguments), value, bits)
        positions[expr] = body.setdefault(op, len(body))

    views = tuple(ref.view.rebased for ref in tensors)
    return Form(kernel.computation, kernel.schedule, kernel.packing, views, tuple(body)), tensors
