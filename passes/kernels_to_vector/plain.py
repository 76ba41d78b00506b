"""The plain path: upstream's passes turn functions of one TOSA op into loops, and their temporaries become scratch."""

from mlir import ir

from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import UnsupportedError
from tosajit.dialects.modules import body, describe, functions, run_upstream, walk

_PIPELINE = """
    func.func(tosa-to-linalg-named, tosa-to-linalg, tosa-to-arith{include-apply-rescale}, tosa-to-tensor),
    func.func(canonicalize, convert-elementwise-to-linalg),
    one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},
    buffer-results-to-out-params{hoist-static-allocs modify-public-functions},
    convert-bufferization-to-memref,
    canonicalize"""


def lower_plain_functions(module: ir.Module) -> None:
    """Afterwards each function takes its operands, then its result, then its scratch buffers."""
    for function in functions(module).values():
        del function.attributes["sym_visibility"]  # or the passes would take an uncalled function for dead
    try:
        run_upstream(module.operation, _PIPELINE)
        for op in list(walk(module.operation)):
            if op.name == "memref.copy":  # it would become a call into MLIR's runtime library
                _expand_copy(op)
        run_upstream(module.operation, "convert-linalg-to-loops,expand-strided-metadata,lower-affine,canonicalize")
    except ir.MLIRError as error:
        raise UnsupportedError(f"MLIR cannot lower an op to plain loops: {describe(error)}") from None
    for function in functions(module).values():
        entry = body(function)
        for op in [op for op in walk(function) if op.name == "memref.alloc"]:
            op.result.replace_all_uses_with(entry.add_argument(op.result.type, ir.Location.unknown()))
            op.erase()
        function.attributes["function_type"] = to_attribute(ir.FunctionType.get([a.type for a in entry.arguments], []))
        function.attributes["sym_visibility"] = to_attribute("private")


def _expand_copy(op: ir.Operation) -> None:
    from mlir.dialects import linalg  # slow to import, and rarely needed

    with ir.InsertionPoint(op), op.location:
        linalg.copy(op.operands[0], outs=[op.operands[1]])
    op.erase()
