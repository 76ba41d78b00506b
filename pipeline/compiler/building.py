"""From a module to a `Program`: its memory, its boundary and its machine code."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
from mlir import ir

from tosajit.dialects.arrays import aligned_bytes, is_aligned_copy
from tosajit.dialects.custom_ops import CustomNode
from tosajit.dialects.errors import InputError, UnsupportedError
from tosajit.dialects.kernel import Callback, Kernel, Plain, Space, Statement, While
from tosajit.dialects.kernel.blocks import Block
from tosajit.dialects.kernel.graph import nested
from tosajit.dialects.modules import operations
from tosajit.passes.base import Compilation, Pass
from tosajit.passes.manager import PassManager, Printed
from tosajit.passes.plan_memory import peaks

from ..llvm.codegen import Unit, machine_for, translate
from ..llvm.cpu_check import checkable
from ..llvm.emitter import Emitter
from ..llvm.settings import generating
from ..llvm.stack import stack_bytes
from ..llvm.standalone import require_operating_system, with_interface
from ..program import Program, Variable
from .library import Library

_LONG_STEP = 50_000  # multiply-adds, beside which the few instructions of a call are nothing
_LONG_RUN = 100_000_000  # a shorter one has few steps to optimise, and would lose up to 2%


def program(manager: PassManager, *, watched: bool, cached: bool) -> Program:
    """LLVM works on finished kernels in other threads, unless someone has to see all the code in one piece."""
    compilation = manager.compilation
    options = compilation.options
    require_operating_system(options)
    manager.advance("kernels")
    with generating(options.target), closing(Emitter(options.target)) as emitter:
        library = Library(options.target, emitter, cached=cached)
        if not watched and not options.exported and all(isinstance(each, Pass) for each in manager.listed):
            compilation.library = library
        unit = _unit(manager)
        if watched:
            _assembly(manager, unit)
        if options.exported:
            return _exported(unit, _described(compilation), compilation)
        emitter.submit_unit(unit)
        described = _described(compilation)
        *kernels, entry = emitter.objects()
        return replace(described, objects=(entry, *library.objects(kernels)))


def _exported(unit: Unit, described: Program, compilation: Compilation) -> Program:
    """With the functions and the figures for a C program."""
    _require_no_callback(described)
    assert compilation.generated
    described = replace(described, live_bytes=tuple(size for _, size in peaks(compilation.generated.graph)))
    units = with_interface(unit, described, compilation.options)
    stack = stack_bytes(unit.assembly()) if described.target.instruction_set.is_microcontroller else None
    return replace(described, objects=tuple(each.object_code() for each in units), stack_bytes=stack)


def listings(manager: PassManager, to: str) -> dict[str, str]:
    """The text of stage `llvm` and, if that is asked for, of `asm`."""
    with generating(manager.compilation.options.target):
        unit = _unit(manager)
        return {"llvm": str(unit.code)} | ({"asm": _assembly(manager, unit)} if to == "asm" else {})


def _unit(manager: PassManager) -> Unit:
    compilation = manager.compilation
    options = compilation.options
    manager.advance("llvm")
    started = time.perf_counter()
    if options.shared:
        _tune_for(compilation.module, options.target.cpu)
    usable = checkable(options.target) if options.shared else options.target
    machine = machine_for(usable, optimizes=not _only_makes_long_calls(compilation))
    unit = Unit(translate(compilation.module), options.target, machine, threaded=options.threaded)
    _report(manager, "optimize-llvm", "llvm", started, lambda: str(unit.code))
    return unit


def _tune_for(module: ir.Module, cpu: str) -> None:
    """LLVM then orders instructions for this CPU, without assuming its features."""
    for op in operations(module.body):
        if op.name == "llvm.func":
            op.attributes["tune_cpu"] = ir.StringAttr.get(cpu, module.context)


def _only_makes_long_calls(compilation: Compilation) -> bool:
    """Whether all the work is in a library's kernels. LLVM then needs a sixth of the time for the rest."""
    if compilation.library is None or compilation.was_edited or (generated := compilation.generated) is None:
        return False
    kernels = generated.graph.kernels()
    has_plain = any(isinstance(kernel.computation, Plain) for kernel in kernels)
    return not has_plain and sum(kernel.macs for kernel in kernels) > max(_LONG_RUN, _LONG_STEP * len(kernels))


def _assembly(manager: PassManager, unit: Unit) -> str:
    started = time.perf_counter()
    text = unit.assembly()
    _report(manager, "llvm-to-asm", "asm", started, lambda: text)
    return text


def _report(manager: PassManager, name: str, stage: str, started: float, printed: Printed) -> None:
    seconds = time.perf_counter() - started
    for observer in manager.observers:
        observer.after_pass(name, seconds, printed)
        observer.after_stage(stage, printed)


def _described(compilation: Compilation) -> Program:
    """All but the machine code."""
    if (generated := compilation.generated) is None:
        raise InputError("expected no pass to go past stage kernels by itself: list kernels-to-vector among the passes")
    graph = generated.graph
    state = aligned_bytes(graph.bytes_in(Space.STATE))
    variables = []
    for buffer, port in graph.states.items():
        _place(state, buffer.offset or 0, port.initial)
        variables.append(Variable(port.name, buffer.offset or 0, buffer.bytes))
    return Program(
        target=graph.target,
        objects=(),
        weights=tuple(map(_memory_of, generated.blocks)),
        state=state,
        variables=tuple(variables),
        inputs=tuple(graph.inputs.values()),
        outputs=tuple(graph.outputs.values()),
        signatures=graph.signatures,
        ties=graph.ties,
        steps=generated.steps,
        arena_bytes=graph.bytes_in(Space.ARENA),
        scratch_bytes=generated.scratch_bytes,
        threaded=compilation.options.threaded,
        has_loops=any(map(_is_native_loop, nested(graph.statements))),
    )


def _memory_of(block: Block) -> np.ndarray:
    """Packed weights that fill it serve as they are."""
    for buffer in block.offsets:
        if buffer.bytes == block.size and buffer.data is not None and is_aligned_copy(buffer.data):
            return buffer.data.view(np.uint8)
    memory = aligned_bytes(block.size)
    for buffer, offset in block.offsets.items():
        assert buffer.data is not None
        _place(memory, offset, buffer.data)
    return memory


def _is_native_loop(statement: Statement) -> bool:
    if not isinstance(statement, While):
        return False
    each_turn = (inner for region in statement.regions for inner in region if isinstance(inner, Kernel))
    return not any(isinstance(kernel.computation, Callback) for kernel in each_turn)


def _require_no_callback(described: Program) -> None:
    if step := next((step for step in described.steps if step.callback), None):
        node = CustomNode._from_json(step.callback)
        advice = f"define {node.operator} with tosajit.tosa.lowering"
        raise UnsupportedError(f"{node}: a C program cannot call a NumPy function: {advice}")


def _place(memory: np.ndarray, offset: int, values: np.ndarray) -> None:
    memory[offset : offset + values.nbytes].view(values.dtype)[:] = values.reshape(-1)
