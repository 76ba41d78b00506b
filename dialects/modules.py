"""Creating, walking, verifying and printing modules of any stage."""

from collections.abc import Iterator, Sequence
from typing import Any

from mlir import ir
from mlir._mlir_libs._mlir import globals as binding_globals
from mlir.passmanager import PassManager

from .attributes import from_attribute, to_attribute, to_attributes
from .errors import ModelError

FORMAT_VERSION = 1
"""The version of saved `tfl`, `named` and `tosa` IR. See docs/reference.md before changing what they hold."""

STAGES = ("tfl", "named", "tosa", "kernels", "vector", "llvm", "asm")

SAVED_STAGES = STAGES[:3]
"""Those that every later release reads."""

_DIALECTS = ["func", "quant", "tosa", "tensor", "arith", "math", "scf", "vector", "memref", "llvm"]

# The bindings look for a dialect's Python module at each op until they find it. Here are `tfl` and `kernel`.
binding_globals.append_dialect_search_prefix(__package__)


def new_context() -> ir.Context:
    context = ir.Context(load_on_create_dialects=[])
    for name in _DIALECTS:
        context.get_dialect_descriptor(name)  # which loads it without importing its Python classes
    context.enable_multithreading(False)  # a thread pool would not survive `fork`
    context.allow_unregistered_dialects = True  # `tfl` and `kernel` are declared in Python
    return context


def stage_of(module: ir.Module) -> str:
    """The stage that a module says it is at. One that says nothing is TOSA from another producer."""
    attributes = module.operation.attributes
    version = from_attribute(attributes["tosajit.format"]) if "tosajit.format" in attributes else FORMAT_VERSION
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ModelError(f"expected IR of format version {FORMAT_VERSION} or older, found {version}: upgrade tosajit")
    stage = from_attribute(attributes["tosajit.stage"]) if "tosajit.stage" in attributes else "tosa"
    if not isinstance(stage, str) or stage not in STAGES:
        raise ModelError(f"expected tosajit.stage to be one of {', '.join(STAGES)}, found {stage}")
    return stage


def set_stage(module: ir.Module, stage: str) -> None:
    module.operation.attributes["tosajit.format"] = to_attribute(FORMAT_VERSION)
    module.operation.attributes["tosajit.stage"] = to_attribute(stage)


def create(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    /,
    **attributes: Any,
) -> ir.Operation:
    """Make an op at the current insertion point and location. Attributes are plain Python values."""
    return ir.Operation.create(
        name, results=results, operands=operands, attributes=to_attributes(attributes), regions=regions
    ).operation


def create_function(
    name: str, arguments: Sequence[ir.Type], results: Sequence[ir.Type] = (), /, **attributes: Any
) -> ir.Operation:
    """A `func.func` with an empty entry block."""
    function_type = ir.FunctionType.get(list(arguments), list(results))
    function = create("func.func", (), (), 1, sym_name=name, function_type=function_type, **attributes)
    function.regions[0].blocks.append(*arguments)
    return function


def declare_function(name: str, function_type: ir.Type) -> None:
    """A `func.func` that is defined elsewhere."""
    create("func.func", (), (), 1, sym_name=name, function_type=function_type, sym_visibility="private")


def name_of(function: ir.Operation) -> str:
    return str(function.attributes["sym_name"].value)


def body(op: ir.Operation, region: int = 0) -> ir.Block:
    return op.regions[region].blocks[0]


def operations(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block.operations]


def blocks_in(op: ir.Operation) -> list[ir.Block]:
    """The bindings end each loop over regions with a C++ exception, which takes long, so most ops are spared one."""
    return [block for region in op.regions for block in region.blocks] if len(op.regions) else []


def walk(op: ir.Operation) -> Iterator[ir.Operation]:
    """Every op inside `op`, in program order, each before those that it holds."""
    for block in blocks_in(op):
        for child in operations(block):
            yield child
            yield from walk(child)


def functions(module: ir.Module) -> dict[str, ir.Operation]:
    return {name_of(op): op for op in operations(module.body) if op.name == "func.func"}


def entry_function(module: ir.Module) -> ir.Operation:
    """`@main`, or the only function."""
    found = functions(module)
    if "main" not in found and len(found) != 1:
        raise ModelError(f"expected a function @main, found {', '.join(f'@{name}' for name in found) or 'none'}")
    function = found["main"] if "main" in found else next(iter(found.values()))
    if len(function.regions[0].blocks) != 1:
        raise ModelError("expected a function of one block")
    return function


def is_unused(op: ir.Operation) -> bool:
    """Whether it has results, and nothing reads them. An op without results is there for its effect."""
    return len(op.results) > 0 and not any(next(iter(result.uses), None) for result in op.results)


def erase_unused(block: ir.Block) -> None:
    """Erase the ops whose results nothing reads. Unlike `canonicalize`, this merges nothing and so keeps names."""
    for op in reversed(operations(block)):
        if is_unused(op):
            op.erase()
        else:
            for inner in blocks_in(op):
                erase_unused(inner)


def describe(error: ir.MLIRError) -> str:
    """MLIR's diagnostics on one line each, without the notes that would print whole ops."""
    lines = [f"{str(d.location)[4:-1]}: {d.message[:400]}" for d in error.error_diagnostics[:8]]
    return "\n".join(lines) or str(error.message)


def verify(module: ir.Module) -> None:
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise ModelError(f"the IR does not verify: {describe(error)}") from None


def run_upstream(op: ir.Operation, pipeline: str, *, verify_each: bool = True) -> None:
    """Run a comma-separated pipeline of MLIR's own passes on a module."""
    manager = PassManager.parse(f"builtin.module({pipeline})", op.context)
    manager.enable_verifier(verify_each)
    manager.run(op)


def to_text(op: ir.Module | ir.Operation, *, elide: bool = False, generic: bool = False, verified: bool = False) -> str:
    """The IR with layer names beside each op. With `elide`, large constants are left out and it cannot be read back."""
    text = op.operation.get_asm(
        large_elements_limit=16 if elide else None,
        enable_debug_info=True,
        use_local_scope=True,
        print_generic_op_form=generic,
        assume_verified=verified,
    )
    return str(text).replace(" loc(unknown)\n", "\n").removesuffix(" loc(unknown)").rstrip() + "\n"
