"""A thin builder for TOSA 1.0, so that a lowering reads like its formula.

Ops go to MLIR's current insertion point and location. Each computes its own result shape, refuses operands that do
not fit with an `UnsupportedError`, and folds when its operands are constants.
"""

# isort: skip_file
from .control import cond_if, isolate_regions, while_loop
from .elementwise import (
    abs_, bitcast, cast, ceil, clamp, clz, cos, equal, erf, exp, floor, log, maximum, minimum, mul, pow_,
    reciprocal, rescale, rsqrt, select, shift_right, sigmoid, sin, table, tanh,
)  # fmt: skip
from .layout import (
    around, broadcast_shape, broadcast_to, concat, gather, identity, normalize_axis, pad, reshape, reverse, scatter,
    slice_, slice_axis, tile, transpose, with_rank,
)  # fmt: skip
from .reductions import Window, argmax, avg_pool2d, convolve, matmul, max_pool2d, reduce, resize, transpose_conv2d
from .spectral import rfft2d
from .tensor import Shape, Tensor, Value, arange, constant, custom, exact_constant, folding_everything, wrap
