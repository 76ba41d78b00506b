"""Stage `tosa` to `kernels`: read the ops as nodes on buffers, fuse them, and choose and pack for each kernel."""

from .driver import tosa_to_kernels
