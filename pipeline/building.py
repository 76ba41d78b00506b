"""From a module to a `Program`: its memory, its boundary and its machine code."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
from mlir import ir

from tosajit.dialects import boundary, kernel
from tosajit.dialects.attributes import array_of, attributes_of
from tosajit.dialects.modules import body, functions, operations, stage_of
from tosajit.dialects.signature import TensorInfo
from tosajit.passes.kernels_to_vector import kernels_to_vector
from tosajit.passes.tosa_to_kernels.driver import entry_function

from .codegen import Unit, to_llvm
from .emitter import Emitter
from .llvm_settings import generating
from .native import aligned_bytes
from .options import Options
from .program import Program, Step, Variable
from .stages import Observer, advance, select_signature
from .standalone import add_interface


def in_batches(module: ir.Module, options: Options, observe: Observer) -> Program:
    """The quick way. The code is never all in one place, so the observer hears of no stage after `kernels`."""
    described = _plan(module, options, observe)
    with generating(options.target), closing(Emitter(options.target)) as emitter:
        kernels_to_vector(module, options.target, options.threaded, options.profiled, emitter.take)
        program = _with_steps(described, module)
        entry = Unit(to_llvm(module), options.target, threaded=options.threaded)
        return replace(program, objects=(entry.object_code(), *emitter.objects()))


def in_one_piece(module: ir.Module, options: Options, observe: Observer) -> Program:
    """For dumps of every stage, and for a library, which is one object file."""
    described = _plan(module, options, observe)
    advance(module, "vector", options, observe)
    program = _with_steps(described, module)
    with generating(options.target):
        unit = _unit(module, options, observe)
        if options.exported:
            add_interface(unit, program, options.exported)
        return replace(program, objects=(unit.object_code(),))


def listing(module: ir.Module, stage: str, options: Options, observe: Observer) -> str:
    """A module at stage `vector` as the text of stage `llvm` or `asm`."""
    with generating(options.target):
        unit = _unit(module, options, observe)
        return unit.assembly() if stage == "asm" else str(unit.code)


def _unit(module: ir.Module, options: Options, observe: Observer) -> Unit:
    unit = Unit(to_llvm(module), options.target, threaded=options.threaded)
    observe("vector-to-llvm", "llvm", lambda: str(unit.code))
    observe("llvm-to-asm", "asm", unit.assembly)
    return unit


def _plan(module: ir.Module, options: Options, observe: Observer) -> Callable[..., Program]:
    """Take a module from stage `tfl`, `named` or `tosa` to `kernels`, and read off what the later stages forget."""
    ours = stage_of(module) != "tosa"
    select_signature(module, options.signature)
    advance(module, "tosa", options, observe)
    with module.context:
        function = entry_function(module)
        (arguments, results), signatures = boundary.ports(function), boundary.signatures(function)

    advance(module, "kernels", options, observe, ours=ours)
    main, sizes = functions(module)["main"], attributes_of(module.operation)
    weights, state = (aligned_bytes(sizes[f"tosajit.{kind}_bytes"]) for kind in ("weights", "state"))
    states, variables = [port for port in arguments if isinstance(port, boundary.State)], []
    for op in operations(body(main)):
        if op.name == "kernel.weights":
            _place(weights, op, array_of(op.attributes["value"]))
        elif op.name == "kernel.state":
            port = states[op.attributes["index"].value]
            variables.append(Variable(port.name, _place(state, op, port.initial), port.initial.nbytes))
    return partial(
        Program,
        target=options.target,
        weights=weights,
        state=state,
        variables=tuple(variables),
        inputs=tuple(port for port in arguments if isinstance(port, TensorInfo)),
        outputs=tuple(port for port in results if isinstance(port, TensorInfo)),
        signatures=tuple(signatures),
        arena_bytes=sizes["tosajit.arena_bytes"],
        live_bytes=sizes["tosajit.live_bytes"],
        threaded=options.threaded,
        has_loops=any(op.name == "kernel.while" for op in kernel.statements(body(main))),
    )


def _place(memory: np.ndarray, op: ir.Operation, values: np.ndarray) -> int:
    offset = int(op.attributes["offset"].value)
    memory[offset : offset + values.nbytes].view(values.dtype)[:] = values.reshape(-1)
    return offset


def _with_steps(described: Callable[..., Program], module: ir.Module) -> Program:
    """All but the machine code, once the module is at stage `vector`."""
    stated = attributes_of(module.operation)
    steps = tuple(Step(**step | {"layers": tuple(step["layers"])}) for step in stated["tosajit.steps"])
    return described(objects=(), steps=steps, scratch_bytes=stated["tosajit.scratch_bytes"])
