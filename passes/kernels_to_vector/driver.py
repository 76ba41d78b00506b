"""The pass itself."""

from collections.abc import Iterable
from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.attributes import element_type, to_attribute
from tosajit.dialects.elements import I32, Element
from tosajit.dialects.errors import ModelError
from tosajit.dialects.frame import Interface
from tosajit.dialects.kernel import Callback, KernelGraph, Plain, Space
from tosajit.dialects.kernel.verification import verify_ready
from tosajit.dialects.kernel.writing import buffer_type
from tosajit.dialects.limits import limits, spend
from tosajit.dialects.modules import body, create_function, declare_function, functions, name_of, set_stage, verify
from tosajit.dialects.target import Target
from tosajit.passes.base import Compilation, Generated, KernelLibrary, Pass

from .code import GENERATORS, Code
from .entry import Entry
from .forms import Form, form_of
from .plain import lower_plain_functions
from .wrappers import Callee, SharedWrappers, Wrappers, internal

_OPS_IN_A_FUNCTION = 50  # about what it takes to generate and compile one
_MANY_REPEATS = 200  # steps, whose own wrappers would take a tenth of a second. With a library, nobody reads those

_STACK_BITS = 128  # the alignment that callers give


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
        library = None if compilation.was_edited else compilation.library
        callees = _define(module, forms, graph.target, library)

        scratch = max((sum(callee.scratch_sizes(graph.target)) for callee in callees.values()), default=0)
        _check_memory(graph, scratch)
        kind = SharedWrappers if library and len(calls) - len(forms) >= _MANY_REPEATS else Wrappers
        wrappers = kind(module, graph.target, graph.bytes_in(Space.ARENA), scratch)
        entry = Entry(module, graph, compilation.options, calls, callees, wrappers)
        entry.write()
        if compilation.was_edited:
            verify(module)
        set_stage(module, "vector")
        compilation.generated = Generated(graph, entry.layout.blocks, tuple(entry.steps), scratch)


def _check_memory(graph: KernelGraph, scratch: int) -> None:
    boundary = sum(buffer.bytes for buffer in (*graph.inputs, *graph.outputs, *graph.states))
    limits.check("arena_bytes", graph.bytes_in(Space.ARENA) + scratch + boundary, "a call's memory")


def _define(
    module: ir.Module, forms: Iterable[Form], target: Target, library: KernelLibrary | None
) -> dict[Form, Callee]:
    if len(module.body.operations):
        lower_plain_functions(module)
    plain = functions(module)
    names = set()
    callees = {}
    for form in forms:
        if isinstance(form.computation, Plain):
            callees[form] = _adopt(plain.get(form.computation.callee), form)
            continue
        if isinstance(form.computation, Callback):
            callees[form] = Callee(form.computation.name, (), len(form.views))
            continue
        name = form.name
        while name in names:  # it has only the start of the digest
            name += "_"
        names.add(name)
        callees[form] = _provide(module, name, form, target, library)
    for name in plain.keys() - {callee.name for callee in callees.values()}:
        plain[name].erase()
    return callees


def _adopt(function: ir.Operation | None, form: Form) -> Callee:
    if function is None or len(body(function).arguments) < len(form.views):
        raise ModelError(f"expected a function for {form.computation}, found none that fits")
    internal(function)
    types = [argument.type for argument in body(function).arguments]
    return Callee(name_of(function), types, len(form.views), ranged=False)


def _provide(module: ir.Module, name: str, form: Form, target: Target, library: KernelLibrary | None) -> Callee:
    """The module gets the function, or only its declaration if there is a library."""
    interface = library.find(name, form.digest) if library else None
    if interface is None:
        function, interface = _generate(module, name, form, target)
        if library:
            library.add(function, form.digest, interface)
    buffers = [*_operand_types(form), *(buffer_type(Element(element), size) for element, size in interface.scratch)]
    if library:
        pointer = ir.Type.parse("!llvm.ptr")
        types = [*_leading_types(status=pointer), *[pointer] * len(buffers)]
        with ir.InsertionPoint(module.body):
            declare_function(name, ir.FunctionType.get(types, []))
    return Callee(name, buffers, len(form.views), interface.tasks, interface.faults, is_declared=bool(library))


def _leading_types(status: ir.Type) -> list[ir.Type]:
    return [*[ir.IndexType.get()] * 3, status, element_type(I32)]


def _operand_types(form: Form) -> list[ir.Type]:
    return [buffer_type(view.element.in_memory, view.extent[1]) for view in form.views]


def _generate(module: ir.Module, name: str, form: Form, target: Target) -> tuple[ir.Operation, Interface]:
    leading = _leading_types(status=buffer_type(I32, 1))
    with ir.InsertionPoint(module.body):
        function = create_function(name, [*leading, *_operand_types(form)])
    entry = body(function)
    with vector.function_body(entry):
        code = Code(form, target, entry)
        how = form.schedule or form.computation
        GENERATORS[type(how)](code, how)
        vector.effect("func.return", ())
        code.primitives.mend(function)
    types = [argument.type for argument in entry.arguments]
    function.attributes["function_type"] = to_attribute(ir.FunctionType.get(types, []))
    # Nothing that a kernel writes is reached through another of its arguments, unless it may work in place.
    shared = len(leading) + len(form.views) * target.small_memory
    apart = [{"llvm.noalias": ir.UnitAttr.get()} if position >= shared else {} for position in range(len(types))]
    function.attributes["arg_attrs"] = to_attribute(apart)
    internal(function)
    if target.vector_bits > _STACK_BITS:  # or its spills cross cache lines, in every other process
        function.attributes["passthrough"] = to_attribute([["alignstack", str(target.vector_bits // 8)]])
    scratch = tuple((str(each.element_type), each.shape[0]) for each in types[len(leading) + len(form.views) :])
    return function, Interface(scratch, code.task_count, tuple(code.faults))
