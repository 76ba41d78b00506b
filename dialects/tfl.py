"""The `tfl` dialect: a TFLite model as it is stored. MLIR sees these ops as unregistered, so `verify` checks them.

Subgraph 0 is `@main` and subgraph N is `@gN`. A node is the op `tfl.<operator in lower case>`, with its position in
the attribute `node` and its options as further attributes, spelled as in the TFLite schema. Beside them there are:

    tfl.const       {value}     a tensor with a buffer
    tfl.variable    {tensor}    a tensor marked `is_variable`, which the node that reads it also updates.
                                An operand, if it has one, is first stored in it
    tfl.none                    an optional operand that is absent
    tfl.custom      {code, custom_options}
    tfl.unknown     {code}      a built-in that is newer than our schema
    tfl.activation  {function}  a fused activation, once `name-layers` has made it a layer of its own

`tfl.stored`, on any op or function, holds what the file said and only a writer needs, such as the names of tensors.
"""

import math
from dataclasses import dataclass

import numpy as np
import tflite as schema
from mlir import ir
from mlir.dialects import quant

from .attributes import array_of, element_type, from_attribute, to_attribute
from .errors import ModelError
from .limits import limits
from .memo import remembered
from .modules import body, functions, operations
from .names import newer_operator
from .signature import Quantization

OPERATORS = frozenset(name for name in vars(schema.BuiltinOperator) if name.isupper()) | {"UNKNOWN", "ACTIVATION"}
SOURCES = ("tfl.const", "tfl.variable", "tfl.none")
STORED = "tfl.stored"
BLOCK_SCALES = "tfl.block_scales"
"""On a node whose operand 1 is quantized in blocks along its rows: the scales, as [row, block]."""
UNKNOWN_QUANTIZATION = "tfl.unknown_quantization"
"""On a node with a tensor whose quantization the IR cannot state: its name."""

_ELEMENTS = {
    "bool": "i1", "int2": "i2", "int4": "i4", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64",
    "uint4": "ui4", "uint8": "ui8", "uint16": "ui16", "uint32": "ui32", "uint64": "ui64",
    "float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64",
    "complex64": "complex<f32>", "complex128": "complex<f64>",
}  # fmt: skip
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}
_QUANTIZABLE = {"int2": 2, "int4": 4, "uint4": 4, "int8": 8, "uint8": 8, "int16": 16, "int32": 32}


@dataclass(frozen=True)
class TensorType:
    """A TFLite tensor's stated type. `dtype` is the schema's name in lower case; a size of -1 is unknown."""

    shape: tuple[int, ...]
    dtype: str
    quantization: Quantization | None = None

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @remembered
    def to_mlir(self) -> ir.Type:
        """A tensor of `!quant.uniform`. What that cannot hold, such as int64 or a scale of 0, goes in the encoding."""
        shape = [ir.ShapedType.get_dynamic_size() if size < 0 else size for size in self.shape]
        plain = element_type(_ELEMENTS.get(self.dtype, f"!tfl.{self.dtype}"))
        if (q := self.quantization) is None:
            return ir.RankedTensorType.get(shape, plain)
        if self.dtype not in _QUANTIZABLE or min(q.scales) <= 0 or not math.isfinite(sum(q.scales)):
            encoding = {"scales": np.array(q.scales), "zero_points": np.array(q.zero_points), "axis": q.axis}
            return ir.RankedTensorType.get(shape, plain, to_attribute(encoding))
        bits, signed = _QUANTIZABLE[self.dtype], not self.dtype.startswith("u")
        low = -(1 << bits - 1) if signed else 0
        types = (int(signed), ir.IntegerType.get_signless(bits), ir.F32Type.get())
        bounds = (low, low + (1 << bits) - 1)
        if q.per_channel:
            element = quant.UniformQuantizedPerAxisType.get(*types, q.scales, q.zero_points, q.axis, *bounds)
        else:
            element = quant.UniformQuantizedType.get(*types, q.scale, q.zero_point, *bounds)
        return ir.RankedTensorType.get(shape, element)

    @staticmethod
    @remembered
    def from_mlir(tensor: ir.Type) -> "TensorType":
        if not isinstance(tensor, ir.RankedTensorType):
            raise ModelError(f"expected a ranked tensor, found {tensor}")
        shape, element = tuple(max(size, -1) for size in tensor.shape), tensor.element_type
        if isinstance(element, quant.UniformQuantizedPerAxisType):
            q = Quantization(tuple(element.scales), tuple(element.zero_points), element.quantized_dimension)
        elif isinstance(element, quant.UniformQuantizedType):
            q = Quantization((element.scale,), (element.zero_point,))
        else:
            dtype = _DTYPES.get(str(element), str(element).removeprefix("!tfl."))
            return TensorType(shape, dtype, None if tensor.encoding is None else _decode(tensor.encoding))
        return TensorType(shape, f"{'' if element.is_signed else 'u'}int{element.storage_type_integral_width}", q)


def _decode(encoding: ir.Attribute) -> Quantization:
    match from_attribute(encoding):
        case {"scales": np.ndarray() as scales, "zero_points": np.ndarray() as zero_points, "axis": int(axis)} if (
            scales.size == zero_points.size > 0
        ):
            return Quantization(tuple(scales.ravel().tolist()), tuple(map(int, zero_points.ravel())), axis)
    raise ModelError(f"expected a tensor encoding with scales, zero_points and axis, found {encoding}")


def function_name(subgraph: int) -> str:
    return f"g{subgraph}" if subgraph else "main"


def subgraphs(module: ir.Module) -> dict[int, ir.Operation]:
    """The module's functions by subgraph index."""
    found = {}
    for name, function in functions(module).items():
        if name != "main" and not (name[:1] == "g" and name[1:].isdecimal()):
            raise ModelError(f"expected functions named @main, @g1, @g2 and so on, found @{name}")
        found[0 if name == "main" else int(name[1:])] = function
    return found


def nodes(function: ir.Operation) -> list[ir.Operation]:
    """The ops of a subgraph that compute something."""
    return [op for op in operations(body(function))[:-1] if op.name not in SOURCES]


def index_of(node: ir.Operation) -> int:
    return int(node.attributes["node"].value)


def operator_of(node: ir.Operation) -> str:
    """`CONV_2D` for a built-in, the code for a custom operator, and the function for a fused activation."""
    match node.name:
        case "tfl.custom":
            return str(from_attribute(node.attributes["code"]))
        case "tfl.unknown":
            return newer_operator(from_attribute(node.attributes["code"]))
        case "tfl.activation":
            return str(from_attribute(node.attributes["function"]))
    return str(node.name).removeprefix("tfl.").upper()


def value_of(constant: ir.Operation) -> np.ndarray:
    """The values of a `tfl.const`. They are stored signless, in whole bytes, and what is not a number as bytes."""
    values = array_of(constant.attributes["value"])
    unsigned = TensorType.from_mlir(constant.result.type).dtype.startswith("uint")
    return values.view(f"u{values.itemsize}") if unsigned else values


_REQUIRED = {
    "tfl.const": {"value": ir.DenseElementsAttr},
    "tfl.variable": {"tensor": ir.IntegerAttr},
    "tfl.none": {},
    "tfl.custom": {"node": ir.IntegerAttr, "code": ir.StringAttr},
    "tfl.unknown": {"node": ir.IntegerAttr, "code": ir.IntegerAttr},
    "tfl.activation": {"node": ir.IntegerAttr, "function": ir.StringAttr},
}


def verify(module: ir.Module) -> None:
    """Check the structure that passes rely on. Whether a node makes sense is for its lowering to say."""
    graphs = subgraphs(module)
    if 0 not in graphs:
        raise ModelError("expected a function @main, found none")
    for index, function in graphs.items():
        where = f"@{function_name(index)}"
        if len(function.regions[0].blocks) != 1 or operations(body(function))[-1].name != "func.return":
            raise ModelError(f"{where}: expected one block that ends in a return")
        *ops, end = operations(body(function))
        for value in (*body(function).arguments, *end.operands):
            _verify_type(value.type, where)
        for op in ops:
            _verify_op(op, f"{op.name} in {where}")


def _verify_op(op: ir.Operation, where: str) -> None:
    if op.name not in SOURCES and not (op.name.startswith("tfl.") and op.name[4:].upper() in OPERATORS):
        raise ModelError(f"{where}: expected an op of the tfl dialect")
    for name, kind in _REQUIRED.get(op.name, {"node": ir.IntegerAttr}).items():
        if name not in op.attributes or not isinstance(op.attributes[name], kind):
            raise ModelError(f"{where}: expected the attribute '{name}', of kind {kind.__name__}")
    most_operands = int(op.name == "tfl.variable")
    if len(op.regions) or (op.name in SOURCES and (len(op.operands) > most_operands or len(op.results) != 1)):
        raise ModelError(f"{where}: found operands, results or regions that it does not take")
    if op.name != "tfl.none":
        for result in op.results:
            _verify_type(result.type, where)
    if op.name == "tfl.const":
        stated, shape = TensorType.from_mlir(op.result.type), tuple(op.attributes["value"].type.shape)
        if stated.dtype in _ELEMENTS and shape != stated.shape and not stated.dtype.startswith("complex"):
            raise ModelError(f"{where}: expected values of shape {list(stated.shape)}, found {list(shape)}")


def _verify_type(tensor: ir.Type, where: str) -> None:
    if not isinstance(tensor, ir.RankedTensorType):
        raise ModelError(f"{where}: expected a ranked tensor, found {tensor}")
    limits.check("rank", tensor.rank, f"the rank of a tensor of {where}")
    limits.check("tensor_bytes", math.prod(max(size, 1) for size in tensor.shape), f"the size of a tensor of {where}")
