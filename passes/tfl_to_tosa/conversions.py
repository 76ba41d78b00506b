"""Operators that change a tensor's number format."""

from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor

from . import quantization
from .node import Node
from .operands import Operand
from .registry import FLOAT, QUANTIZED, lowers


@lowers("QUANTIZE", types=(*FLOAT, *QUANTIZED, "int32"))
def quantize(node: Node, x: Operand) -> Tensor:
    allowed = QUANTIZED if x.is_float else (*QUANTIZED, "int32")
    require(node.output.dtype in allowed, f"cannot quantize {x.dtype} to {node.output.dtype}")
    return quantization.quantize(x, node.output) if x.is_float else quantization.requantize(x, node.output)


@lowers("DEQUANTIZE", types=("float16", "int4", *QUANTIZED))
def dequantize(node: Node, x: Operand) -> Tensor:
    return x if x.is_float else quantization.dequantize(x)


@lowers("DENSIFY", types=(*FLOAT, "float16", "int8"))
def densify(node: Node, x: Operand) -> Tensor:
    """The reader has expanded the constant already."""
    return x
