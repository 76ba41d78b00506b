"""Operators that change a tensor's number format."""

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor

from . import quantization
from .node import Node
from .operands import Operand, paired, require_kind, store, stored
from .registry import FLOAT, MOVABLE, QUANTIZED, lowers


@lowers("QUANTIZE", types=(*FLOAT, *QUANTIZED, "int32"))
def quantize(node: Node, x: Operand) -> Tensor:
    allowed = QUANTIZED if x.is_float else (*QUANTIZED, "int32")
    require_kind(node.output.dtype in allowed, f"cannot quantize {x.dtype} to {node.output.dtype}")
    return quantization.quantize(x, node.output) if x.is_float else quantization.requantize(x, node.output)


@lowers("DEQUANTIZE", types=("float16", "int4", *QUANTIZED))
def dequantize(node: Node, x: Operand) -> Tensor:
    return x if x.is_float else quantization.dequantize(x)


@lowers("DENSIFY", types=(*FLOAT, "float16", "int8"))
def densify(node: Node, x: Operand) -> Tensor:
    """The reader has expanded the constant already."""
    return x


@lowers("CAST", types=(*MOVABLE, "float16", "int4"))
def cast(node: Node, x: Operand) -> Tensor:
    """Quantization is ignored. An integer wraps; a float truncates and saturates, and NaN gives the largest integer."""
    output = node.output
    require_kind(output.dtype in MOVABLE, f"cannot cast {x.dtype} to {output.dtype}")
    if x.dtype == output.dtype:
        return x
    if output.is_complex:
        real = tosa.cast(stored(x), "f32")
        return paired(real, tosa.broadcast_to(tosa.constant(0, "f32"), x.shape))
    if not x.is_float or output.dtype in ("float32", "bool"):
        return store(stored(x), output)
    whole = tosa.select(x < 0, tosa.ceil(x), tosa.select(x >= 0, tosa.floor(x), 2.0**64))
    return tosa.cast(whole - 128 if output.dtype == "uint8" else whole, output.element)
