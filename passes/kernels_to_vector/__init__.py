"""Stage `kernels` to `vector`. Each computation or schedule has one registered generator."""

from . import (
    depthwise,
    depthwise_columns,
    fourier,
    indexing,
    maps,
    matmul,
    pool,
    reductions,
    rowwise,
    scan,
    streams,
    top_k,
    winograd,
)
from .driver import KernelsToVector
