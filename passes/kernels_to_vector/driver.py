"""The pass itself."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, to_attribute
from tosajit.dialects.elements import I32
from tosajit.dialects.errors import ModelError
from tosajit.dialects.kernel import Callback, KernelGraph, Plain, Space
from tosajit.dialects.kernel.verification import verify_ready
from tosajit.dialects.kernel.writing import buffer_type
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.modules import body, create_function, functions, name_of, set_stage, verify
from tosajit.dialects.target import Target
from tosajit.passes.base import Compilation, Generated, Pass

from .code import GENERATORS, Code
from .entry import Callee, Entry, internal
from .forms import Form, form_of
from .plain import lower_plain_functions

_OPS_IN_A_FUNCTION = 50  # about what it takes to generate and compile one


@dataclass(frozen=True)
class KernelsToVector(Pass):
    """Generate loops and vector code for each distinct kernel, and the function that calls them in order."""

    takes = ("kernels",)
    required = True

    def run(self, compilation: Compilation) -> None:
        verify_ready(compilation.graph)
        graph, module = compilation.take_graph()
        calls = {kernel: form_of(kernel) for kernel in graph.kernels()}
        forms = dict.fromkeys(form for form, _ in calls.values())
        spend("generated_ops", len(calls) + _OPS_IN_A_FUNCTION * len(forms), f"{len(forms):,} distinct kernels")
        callees = _define(module, forms, graph.target, None if compilation.was_edited else compilation.hand_over)

        scratch = max((sum(callee.scratch_sizes) for callee in callees.values()), default=0)
        _check_memory(graph, scratch)
        entry = Entry(module, graph, compilation.options, calls, callees, scratch)
        entry.write()
        if compilation.was_edited:
            verify(module)
        set_stage(module, "vector")
        compilation.generated = Generated(graph, tuple(entry.steps), scratch)


def _check_memory(graph: KernelGraph, scratch: int) -> None:
    boundary = sum(buffer.bytes for buffer in (*graph.inputs, *graph.outputs, *graph.states))
    limits.check("arena_bytes", graph.bytes_in(Space.ARENA) + scratch + boundary, "a call's memory")


def _define(
    module: ir.Module, forms: Iterable[Form], target: Target, hand_over: Callable[[ir.Operation], None] | None
) -> dict[Form, Callee]:
    if len(module.body.operations):
        lower_plain_functions(module)
    plain = functions(module)
    names: Counter[str] = Counter()
    callees = {}
    for form in forms:
        if isinstance(form.computation, Plain):
            callees[form] = _adopt(plain.get(form.computation.callee), form)
            continue
        if isinstance(form.computation, Callback):
            callees[form] = Callee(form.computation.name, (), len(form.views))
            continue
        names[form.name] += 1
        function, callees[form] = _generate(module, f"{form.name}_{names[form.name]}", form, target)
        if hand_over:
            hand_over(function)
    for name in plain.keys() - {callee.name for callee in callees.values()}:
        plain[name].erase()
    return callees


def _adopt(function: ir.Operation | None, form: Form) -> Callee:
    if function is None or len(body(function).arguments) < len(form.views):
        raise ModelError(f"expected a function for {form.computation}, found none that fits")
    internal(function)
    types = [argument.type for argument in body(function).arguments]
    return Callee(name_of(function), types, len(form.views), ranged=False)


def _generate(module: ir.Module, name: str, form: Form, target: Target) -> tuple[ir.Operation, Callee]:
    leading = [*[ir.IndexType.get()] * 3, buffer_type(I32, 1), element_type(I32)]
    buffers = [buffer_type(view.element.in_memory, view.extent[1]) for view in form.views]
    with ir.InsertionPoint(module.body):
        function = create_function(name, [*leading, *buffers])
    entry = body(function)
    with vector.function_body(entry):
        code = Code(form, target, entry)
        how = form.schedule or form.computation
        GENERATORS[type(how)](code, how)
        vector.effect("func.return", ())
    types = [argument.type for argument in entry.arguments]
    function.attributes["function_type"] = to_attribute(ir.FunctionType.get(types, []))
    # Nothing that a kernel writes is reached through another of its arguments.
    apart = [{"llvm.noalias": ir.UnitAttr.get()} if position >= len(leading) else {} for position in range(len(types))]
    function.attributes["arg_attrs"] = to_attribute(apart)
    internal(function)
    return function, Callee(name, types[len(leading) :], len(form.views), code.task_count, code.faults)
