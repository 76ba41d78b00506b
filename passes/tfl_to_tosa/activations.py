"""Activation functions."""

import math

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.tosa import Tensor

from .node import Node
from .operands import Format, Operand
from .quantization import quantize_constant, requantize
from .registry import FLOAT, NUMBERS, QUANTIZED, lowers

RANGES = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def clamp(x: Tensor, format: Format, low: float, high: float) -> Tensor:
    """Clamp to real bounds."""
    if x.is_float:
        return tosa.clamp(x, low, high)
    if format.is_quantized and format.dtype in QUANTIZED:
        return tosa.clamp(x, *quantize_constant(np.array([low, high]), format).tolist())
    return tosa.clamp(x, low, min(high, format.bounds[1]))


@lowers("FUSED:RELU", "FUSED:RELU6", "FUSED:RELU_N1_TO_1", types=NUMBERS)
def fused_relu(node: Node, x: Operand) -> Tensor:
    return clamp(x, x.format, *RANGES[node.operator])


@lowers(*RANGES, types=(*FLOAT, *QUANTIZED))
def relu(node: Node, x: Operand) -> Tensor:
    return clamp(x if x.is_float else requantize(x, node.output), node.output, *RANGES[node.operator])
