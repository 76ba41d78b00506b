"""Lowering to TOSA. Each operator is one registered function in its family's module."""

from . import activations, arithmetic, conversions, convolution, matmul, pooling, reductions, shapes, softmax
from .driver import tfl_to_tosa, try_lowering
from .registry import LOWERINGS
