"""The `kernel` dialect: fused kernels on flat buffers. MLIR sees these ops as unregistered, so `verify` checks them.

    kernel.input, kernel.output  {index}           a caller's buffer
    kernel.state                 {index, offset}   a variable
    kernel.weights               {value, offset}   a constant, packed for the kernel that reads it
    kernel.alloc                 {offset}          a place in the arena
    kernel.if (condition) {then} {else}
    kernel.while (condition) {before} {after}      `before` writes the condition
    kernel.commit {body}                           runs only if nothing has failed
    kernel.<schedule> (buffers) {views} {body}     see `schedules`

A body computes one output element from scalars. Its ops are TOSA's elementwise ones under their own names, and:

    kernel.result                the schedule's value, such as a convolution's sum
    kernel.load {value}          the element of that operand
    kernel.const {value}
    kernel.table {value}         the entry of that operand at an i8 plus 128
    kernel.lookup {value}        the entry of that operand at an i32 that is in range
    kernel.check {value}         an index below that bound; any other fails the run and gives 0
    kernel.zext, kernel.saturate an unsigned widening and a saturating narrowing
    kernel.high_mul {value}      (a * b + value) / 2^31 rounded down, plus c
    kernel.maximum_number, kernel.minimum_number   ignore NaN
    kernel.divide, kernel.sqrt   correctly rounded
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields

from mlir import ir

from .attributes import attributes_of, element_type, from_attribute
from .errors import ModelError
from .modules import body, create, functions, operations, walk
from .schedules import Schedule
from .views import View

BUFFERS = ("kernel.input", "kernel.output", "kernel.state", "kernel.weights", "kernel.alloc")
CONTROL = ("kernel.if", "kernel.while", "kernel.commit")
ALIGNMENT = 64


@dataclass(frozen=True)
class Step:
    """One op of a body. `arguments` are positions of earlier steps, and the last step is the body's value."""

    op: str
    element: str
    arguments: tuple[int, ...] = ()
    value: int | float | None = None


@dataclass(frozen=True)
class Kernel:
    """All that decides a kernel's code, so equal records share one function."""

    schedule: Schedule
    views: tuple[View, ...]
    body: tuple[Step, ...] = ()

    @property
    def output(self) -> View:
        return self.views[-1]

    @property
    def kind(self) -> str:
        return type(self.schedule).__name__.lower()

    def create(self, buffers: Sequence[ir.Value], **attributes: object) -> ir.Operation:
        views = [{field.name: getattr(view, field.name) for field in fields(view)} for view in self.views]
        op = create(f"kernel.{self.kind}", buffers, (), 1, views=views, **asdict(self.schedule), **attributes)
        with ir.InsertionPoint(op.regions[0].blocks.append()), ir.Location.unknown():
            values: list[ir.Value] = []
            for step in self.body:
                operands, result = [values[i] for i in step.arguments], element_type(step.element)
                values.append(create(f"kernel.{step.op}", operands, [result], value=step.value).result)
            create("kernel.yield", values[-1:])
        return op

    @staticmethod
    def of(op: ir.Operation) -> Kernel:
        """The record of an op, checked: above all, that every view lies inside its buffer."""
        try:
            kernel = Kernel._read(op)
            pairs = list(zip(kernel.views, op.operands, strict=True))
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{op.location}: {op.name} is malformed: {error}") from None
        for view, buffer in pairs:
            low, high = view.extent
            if low < 0 or high > buffer.type.shape[0] or stored(view.element) != str(buffer.type.element_type):
                raise ModelError(f"{op.location}: {view} does not fit in {buffer.type}")
        return kernel

    @staticmethod
    def _read(op: ir.Operation) -> Kernel:
        attributes, kind = attributes_of(op), _schedules()[op.name]
        positions: dict[ir.Value, int] = {}
        steps = []
        for step in operations(body(op))[:-1]:
            value = from_attribute(step.attributes["value"]) if "value" in step.attributes else None
            arguments = tuple(positions[operand] for operand in step.operands)
            steps.append(Step(step.name.removeprefix("kernel."), str(step.result.type), arguments, value))
            positions[step.result] = len(positions)
        schedule = kind(**{field.name: attributes[field.name] for field in fields(kind)})
        return Kernel(schedule, tuple(View(**view) for view in attributes["views"]), tuple(steps))


def _schedules(kind: type[Schedule] = Schedule) -> dict[str, type[Schedule]]:
    found = {f"kernel.{kind.__name__.lower()}": kind}
    for subclass in kind.__subclasses__():
        found |= _schedules(subclass)
    return found


def stored(element: str) -> str:
    """The element type in memory. MLIR cannot lower a load of an `i1`."""
    return {"i1": "i8", "i4": "i8", "i48": "i64"}.get(element, element)


def buffer_type(element: str, size: int) -> ir.Type:
    return ir.MemRefType.get([size], element_type(stored(element)))


def buffer_bytes(buffer: ir.Value) -> int:
    return int(buffer.type.shape[0] * buffer.type.element_type.width // 8)


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def statements(block: ir.Block) -> Iterator[ir.Operation]:
    """The buffers, kernels and control ops in and below a block, in program order."""
    for op in operations(block)[:-1]:
        yield op
        if op.name in CONTROL:
            for region in op.regions:
                yield from statements(region.blocks[0])


def is_kernel(op: ir.Operation) -> bool:
    return op.name not in BUFFERS and op.name not in CONTROL


def verify(module: ir.Module) -> None:
    main = functions(module)["main"]
    if foreign := [op.name for op in walk(main) if not op.name.startswith("kernel.") and op.name != "func.return"]:
        raise ModelError(f"expected only ops of the kernel dialect, found {foreign[0]}")
    for op in filter(is_kernel, statements(body(main))):
        Kernel.of(op)
