"""Small additions to llvmlite's builder of LLVM IR."""

from llvmlite import ir

BIT = ir.IntType(1)
BYTE = ir.IntType(8)
INT = ir.IntType(32)
LONG = ir.IntType(64)
POINTER = ir.PointerType()
NULL = POINTER(None)
VOID = ir.VoidType()


def function(module: ir.Module, name: str, result: ir.Type, *parameters: ir.Type) -> ir.IRBuilder:
    """A builder at the start of a new function."""
    return ir.IRBuilder(ir.Function(module, ir.FunctionType(result, parameters), name).append_basic_block())


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """It declares a function that the module does not have yet."""
    module = builder.module
    types = [POINTER if isinstance(each.type, ir.PointerType) else each.type for each in arguments]
    callee = module.globals.get(name) or ir.Function(module, ir.FunctionType(result, types), name)
    return builder.call(callee, arguments)


def constant(module: ir.Module, name: str, data: bytes, alignment: int = 1) -> ir.GlobalVariable:
    variable = ir.GlobalVariable(module, ir.ArrayType(BYTE, len(data)), name)
    escaped = "\\" + data.hex("\\") if data else ""  # llvmlite's own escaping goes byte by byte
    variable.initializer = ir.FormattedConstant(variable.value_type, f'c"{escaped}"')
    variable.global_constant = True
    variable.linkage = "internal"
    variable.align = alignment
    return variable
