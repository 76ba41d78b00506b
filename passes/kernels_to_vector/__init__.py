"""Stage `kernels` to `vector`. Each computation or schedule has one registered generator."""

from . import depthwise, fourier, indexing, maps, matmul, pool, reductions, winograd
from .driver import KernelsToVector
