"""The pass itself."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, from_attribute, to_attribute
from tosajit.dialects.kernel import Kernel, buffer_bytes, buffer_type, is_kernel, statements
from tosajit.dialects.limits import limits
from tosajit.dialects.modules import body, create_function, functions, name_of, set_stage
from tosajit.dialects.schedules import Plain, Weighted
from tosajit.dialects.target import Target

from . import depthwise, fourier, indexing, loops, matmul, pool, winograd  # noqa: F401 (they register the generators)
from .code import GENERATORS, Code
from .entry import Compiled, Entry, internal
from .plain import lower_plain_functions


def kernels_to_vector(
    module: ir.Module,
    target: Target,
    threaded: bool = False,
    profiled: bool = False,
    finished: Callable[[ir.Operation], None] | None = None,
) -> None:
    """Generate loops and vector code for each distinct kernel, and the function that calls them in order.

    `finished` gets each generated function at once. Nothing here looks at that function again.
    """
    with module.context, ir.Location.unknown():
        main = functions(module)["main"].detach_from_parent().operation
        if len(module.body.operations):
            lower_plain_functions(module)
        plain = functions(module)
        distinct: dict[Kernel, Compiled] = {}
        names: Counter[str] = Counter()
        kernels = {}
        for op in filter(is_kernel, statements(body(main))):
            kernel = Kernel.of(op)
            # Where a view starts is the caller's business, so that kernels which differ only in that are one.
            shared = replace(kernel, views=tuple(replace(v, offset=v.offset - v.extent[0]) for v in kernel.views))
            if shared not in distinct:
                if isinstance(kernel.schedule, Plain):
                    distinct[shared] = _adopt(plain[kernel.schedule.callee], kernel)
                else:
                    names[name := _name(kernel)] += 1
                    function, distinct[shared] = _generate(module, f"{name}_{names[name]}", shared, target)
                    if finished:
                        finished(function)
            kernels[op] = kernel, distinct[shared]
        for name in plain.keys() - {compiled.name for compiled in distinct.values()}:
            plain[name].erase()

        attributes = module.operation.attributes
        scratch = max((sum(compiled.scratch_sizes) for compiled in distinct.values()), default=0)
        arena = from_attribute(attributes["tosajit.arena_bytes"])
        ports = [op for op in statements(body(main)) if op.name in ("kernel.input", "kernel.output", "kernel.state")]
        limits.check("arena_bytes", arena + scratch + sum(buffer_bytes(op.result) for op in ports), "a call's memory")
        entry = Entry(module, kernels, arena, scratch, threaded, profiled)
        entry.write(main)
        attributes["tosajit.scratch_bytes"], attributes["tosajit.steps"] = map(to_attribute, (scratch, entry.steps))
        main.erase()
        set_stage(module, "vector")


def _name(kernel: Kernel) -> str:
    """Such as `matmul_i8_pmaddwd_6x16`."""
    schedule = kernel.schedule
    tile = f"_{schedule.dot}_{schedule.tile[0]}x{schedule.tile[1]}" if isinstance(schedule, Weighted) else ""
    return f"{kernel.kind}_{kernel.views[0].element}{tile}"


def _adopt(function: ir.Operation, kernel: Kernel) -> Compiled:
    internal(function)
    types = [argument.type for argument in body(function).arguments]
    return Compiled(name_of(function), types, len(kernel.views), ranged=False)


def _generate(module: ir.Module, name: str, kernel: Kernel, target: Target) -> tuple[ir.Operation, Compiled]:
    leading = [*[ir.IndexType.get()] * 3, buffer_type("i32", 1), element_type("i32")]
    buffers = [buffer_type(view.element, view.extent[1]) for view in kernel.views]
    with ir.InsertionPoint(module.body):
        function = create_function(name, [*leading, *buffers])
    entry = body(function)
    with vector.function_body(entry):
        code = Code(kernel, target, entry)
        GENERATORS[type(kernel.schedule)](code, kernel.schedule)
        vector.effect("func.return", ())
    types = [argument.type for argument in entry.arguments]
    function.attributes["function_type"] = to_attribute(ir.FunctionType.get(types, []))
    # Nothing that a kernel writes is reached through another of its arguments.
    apart = [{"llvm.noalias": ir.UnitAttr.get()} if position >= len(leading) else {} for position in range(len(types))]
    function.attributes["arg_attrs"] = to_attribute(apart)
    internal(function)
    return function, Compiled(name, types[len(leading) :], len(kernel.views), code.task_count, code.faults)
