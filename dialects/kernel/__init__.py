"""The `kernel` dialect: kernels that read and write views of flat buffers. It is the one IR of the middle end.

Passes share it as typed objects. It becomes MLIR only for a dump or a user's pass, and is verified on the way back.

    views, buffers   where a tensor's elements are
    computations     what a kernel computes, such as a convolution
    expressions      its body, which finishes each result in registers
    schedules        how it runs: tiles, and the layout of its operands
    graph            kernels, branches and loops in program order
    builder          adding kernels to a graph
    writing          to MLIR
    parsing          from MLIR
    legality         which schedules can work
    verification     what every pass may rely on
"""

from .buffers import MOST_ELEMENTS, Buffer, Ref, Space
from .builder import Builder, expand
from .computations import (
    Blockwise,
    Callback,
    Computation,
    Depthwise,
    Fourier,
    Gather,
    Map,
    Matmul,
    PackedGather,
    Pad,
    Plain,
    Pool,
    Reduce,
    Resize,
    Rowwise,
    Scan,
    Scatter,
    Sliding,
    TopK,
    Weighted,
    Window,
)
from .expressions import Expr, Rescale
from .graph import Commit, Control, If, Kernel, KernelGraph, Statement, While
from .schedules import Columns, Packing, Rows, Schedule, Sparse, Streams, Strips, Winograd, floor_power_of_two, tiles
from .views import Shape, View
