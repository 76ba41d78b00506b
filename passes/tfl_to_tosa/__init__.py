"""Lowering to TOSA. Each operator is one registered function in its family's module."""

from . import (
    activations,
    arithmetic,
    complex_numbers,
    control_flow,
    conversions,
    convolution,
    detection,
    division,
    indexing,
    joining,
    logic,
    lstm,
    maths,
    matmul,
    normalization,
    padding,
    pooling,
    rearranging,
    recurrent,
    reductions,
    resize,
    scattering,
    shapes,
    slicing,
    softmax,
    sorting,
    spectral,
    variables,
)
from .driver import TflToTosa, try_lowering
from .registry import LOWERINGS
