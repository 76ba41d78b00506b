"""Operators that change a tensor's number format."""

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.tosa import Tensor, idioms

from . import quantization
from .halves import HALVES, from_bits, rounded, to_bits
from .node import Node
from .operands import NIBBLES, Format, Operand, paired, require_kind, store, stored
from .registry import FLOAT, MOVABLE, NUMBERS, QUANTIZED, UNSIGNED, lowers

_BIT_PATTERNS = (*NUMBERS, *UNSIGNED, *HALVES)


@lowers("QUANTIZE", types=(*FLOAT, *QUANTIZED, "int32"))
def quantize(node: Node, x: Operand) -> Tensor:
    allowed = (*QUANTIZED, *NIBBLES) if x.is_float else (*QUANTIZED, "int32")
    require_kind(node.output.dtype in allowed, f"cannot quantize {x.dtype} to {node.output.dtype}")
    return quantization.quantize(x, node.output) if x.is_float else quantization.requantize(x, node.output)


@lowers("DEQUANTIZE", types=("float16", *NIBBLES, *QUANTIZED))
def dequantize(node: Node, x: Operand) -> Tensor:
    return rounded(x if x.is_float else quantization.dequantize(x), node.output.dtype)


@lowers("FAKE_QUANT", types=FLOAT)
def fake_quant(node: Node, x: Operand) -> Tensor:
    """Rounds to a grid of 2^num_bits values, whose range is moved until 0 lies on it."""
    low, high = (np.float32(node.option(bound, 0.0)) for bound in ("min", "max"))
    bits = node.option("num_bits", 0)
    require_kind(not node.option("narrow_range", False), "narrow_range is not supported, as in LiteRT")
    require_kind(0 < bits <= 16, f"expected from 1 to 16 bits, found {bits}")
    require_kind(0 < float(high) - float(low) < 2**127, f"expected a range from min to max, found {low} to {high}")
    steps = np.float32((1 << bits) - 1)
    scale = (high - low) / steps
    zero_point = np.clip(quantization.round_away(-low / scale), 0, steps)
    first, last = -zero_point * scale, (steps - zero_point) * scale
    return idioms.round_away((tosa.clamp(x, first, last, ignore_nan=True) - first) * (1 / scale)) * scale + first


@lowers("DENSIFY", types=(*FLOAT, "float16", "int8"))
def densify(node: Node, x: Operand) -> Tensor:
    """The reader has expanded the constant already."""
    return x


@lowers("CAST", types=(*MOVABLE, *NIBBLES))
def cast(node: Node, x: Operand) -> Tensor:
    """Quantization is ignored. An integer wraps; a float truncates and saturates, and NaN gives the largest integer."""
    output = node.output
    allowed = (*MOVABLE, *NIBBLES) if x.is_float else MOVABLE
    require_kind(output.dtype in allowed, f"cannot cast {x.dtype} to {output.dtype}")
    if x.dtype == output.dtype:
        return x
    if output.is_complex:
        real = tosa.cast(stored(x), "f32")
        return paired(real, tosa.broadcast_to(tosa.constant(0, "f32"), x.shape))
    if not x.is_float or output.element in ("f32", "i1"):
        return rounded(store(stored(x), output), output.dtype)
    whole = tosa.select(x < 0, tosa.ceil(x), tosa.select(x >= 0, tosa.floor(x), 2.0**64))
    if output.dtype in UNSIGNED:
        return store(tosa.clamp(tosa.cast(whole, "i64"), 0, np.iinfo(output.dtype).max), output)
    if output.dtype in NIBBLES:
        whole = tosa.clamp(whole, *output.bounds)
    return tosa.cast(whole - 128 if output.dtype == "uint8" else whole, output.element)


@lowers("BITCAST", types=_BIT_PATTERNS)
def bitcast(node: Node, x: Operand) -> Tensor:
    """The parts of a wider type lie along a last axis, the lowest bits first."""
    output = node.output
    require_kind(output.dtype in _BIT_PATTERNS, f"cannot read the bits of {x.dtype} as {output.dtype}")
    bits = _bits_of(x)
    before = int(bits.element[1:])
    after = 16 if output.dtype in HALVES else int(output.element[1:])
    wide = "i64" if 64 in (before, after) else "i32"
    if before > after:
        bits = tosa.reshape(tosa.cast(bits, wide), (*x.shape, 1)) >> np.arange(0, before, after)
    elif before < after:
        count = after // before
        require(x.shape[-1:] == (count,), f"expected a last axis of {count}, found {list(x.shape)}")
        parts = (tosa.cast(bits, wide) & (1 << before) - 1) << np.arange(0, after, before)
        bits = tosa.reshape(tosa.reduce("sum", parts, [-1]), x.shape[:-1])
    return _with_bits(tosa.cast(bits, f"i{after}"), output)


def _bits_of(x: Operand) -> Tensor:
    if x.dtype in HALVES:
        return to_bits(x, x.dtype)
    return tosa.bitcast(x) if x.is_float else x ^ -128 if x.dtype == "uint8" else x


def _with_bits(bits: Tensor, output: Format) -> Tensor:
    if output.dtype in HALVES:
        return from_bits(bits, output.dtype)
    return tosa.bitcast(bits) if output.dtype == "float32" else bits ^ -128 if output.dtype == "uint8" else bits
