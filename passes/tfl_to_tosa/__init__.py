"""Lowering to TOSA. Each operator is one registered function in its family's module."""

from . import (
    activations,
    arithmetic,
    conversions,
    convolution,
    division,
    indexing,
    joining,
    logic,
    maths,
    matmul,
    padding,
    pooling,
    rearranging,
    reductions,
    resize,
    scattering,
    shapes,
    slicing,
    softmax,
)
from .driver import tfl_to_tosa, try_lowering
from .registry import LOWERINGS
