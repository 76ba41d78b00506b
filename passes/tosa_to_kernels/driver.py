"""The pass itself: from one TOSA function to `@main` in the `kernel` dialect."""

import numpy as np
from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import dense, element_of
from tosajit.dialects.errors import ModelError
from tosajit.dialects.kernel import buffer_type, stored
from tosajit.dialects.limits import spend
from tosajit.dialects.locations import named
from tosajit.dialects.modules import body, create, create_function, functions, operations, set_stage
from tosajit.dialects.schedules import Winograd
from tosajit.dialects.target import Target

from . import addressing, pointwise, spectral, windows  # noqa: F401 (they register the readers)
from .fusion import Group, fuse
from .graph import Buffer
from .plain import PlainFunctions
from .reading import FunctionReader
from .repeats import merge_repeats
from .selection import select
from .widening import widen_narrow_convolutions

_MOST_TRANSFORMED = 24 << 20  # weights in Winograd's form, which is up to four times as large
_OPS_IN_A_KERNEL = 50  # about what it takes to generate and compile a new one


def entry_function(module: ir.Module) -> ir.Operation:
    """`@main`, or the only function."""
    found = functions(module)
    if "main" not in found and len(found) != 1:
        raise ModelError(f"expected a function @main, found {', '.join(f'@{name}' for name in found) or 'none'}")
    function = found["main"] if "main" in found else next(iter(found.values()))
    if len(function.regions[0].blocks) != 1:
        raise ModelError("expected a function of one block")
    return function


def tosa_to_kernels(module: ir.Module, target: Target, opt_level: int = 2) -> None:
    """Fuse the ops into kernels, choose their tiles and pack their weights. Level 0 leaves each op to plain loops."""
    with module.context, ir.Location.unknown():
        source, lowered = entry_function(module), ir.Module.create()
        nodes = FunctionReader(None if opt_level else PlainFunctions(lowered)).function(source)
        widen_narrow_convolutions(nodes, target)
        groups = merge_repeats(fuse(nodes))
        with ir.InsertionPoint.at_block_begin(lowered.body):
            main = create_function("main", ())
        writer = _Writer(body(main), target)
        with ir.InsertionPoint(body(main)):
            states = [port for port in boundary.ports(source)[0] if isinstance(port, boundary.State)]
            for index, state in enumerate(states):  # all of them, so that the layout does not depend on their use
                writer.declare_state(index, state.initial)
            writer.groups(groups)
            create("func.return")
        for op in operations(module.body):
            op.erase()
        for op in operations(lowered.body):
            module.body.append(op)
        set_stage(module, "kernels")


class _Writer:
    def __init__(self, entry: ir.Block, target: Target) -> None:
        self.entry, self.target = entry, target
        self.buffers: dict[object, ir.Value] = {}
        self.forms: set[object] = set()
        self.transformed = 0
        self.outermost: ir.Operation | None = None

    def declare_state(self, index: int, initial: np.ndarray) -> None:
        spend("generated_bytes", initial.nbytes, "the first value of a state")
        kind = buffer_type(element_of(initial.dtype), initial.size)
        self.buffers["state", index] = create("kernel.state", (), [kind], index=index).result

    def buffer(self, buffer: Buffer) -> ir.Value:
        """Declared just before its first use, and outside any branch or loop."""
        buffer = buffer.same_as or buffer
        key: object = buffer if buffer.index is None else (buffer.kind, buffer.index)
        value = None
        if buffer.data is not None and key not in self.buffers:
            value = dense(buffer.data.view(np.int8) if buffer.element == "i1" else buffer.data, stored(buffer.element))
            key = value if buffer.data.size > 1024 or value in self.buffers else key  # equal weights are stored once
        if key not in self.buffers:
            with ir.InsertionPoint(self.outermost or self.entry), named(*buffer.layers):
                kind = buffer_type(buffer.element, buffer.size)
                self.buffers[key] = create(f"kernel.{buffer.kind}", (), [kind], index=buffer.index, value=value).result
        return self.buffers[key]

    def groups(self, groups: list[Group]) -> None:
        for group in groups:
            with named(*group.layers):
                self._control(group) if group.regions else self._kernel(group)

    def _control(self, group: Group) -> None:
        operands = [self.buffer(ref.buffer) for ref in group.root.inputs]
        op, outer = create(f"kernel.{group.root.name}", operands, (), len(group.regions)), self.outermost
        self.outermost = outer or op
        for region, groups in zip(op.regions, group.regions, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                self.groups(groups)
                create("kernel.yield")
        self.outermost = outer

    def _kernel(self, group: Group) -> None:
        anchor = group.anchor
        kernel, operands = select(group, self.target, winograd=self.transformed < _MOST_TRANSFORMED)
        if anchor and isinstance(kernel.schedule, Winograd):
            self.transformed += anchor.inputs[1].view.size // 9 * (kernel.schedule.size + 2) ** 2
        form = kernel.schedule, kernel.body, tuple((view.shape, view.strides) for view in kernel.views)
        spend("generated_ops", 1 if form in self.forms else _OPS_IN_A_KERNEL, "another kernel")
        self.forms.add(form)
        macs = (anchor or group.root).attributes.get("macs")
        owner = next(iter((anchor or group.root).attributes.get("owner", ())), None)
        checking = (node for node in group.nodes if node.name in ("lookup", "gather", "scatter", "intdiv"))
        blames = next((node.layers[-1] for node in checking if node.layers), None)
        kernel.create([self.buffer(ref.buffer) for ref in operands], macs=macs, owner=owner, blames=blames)
