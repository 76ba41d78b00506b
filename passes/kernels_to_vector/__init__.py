"""Stage `kernels` to `vector`: one function for each distinct kernel, and one that runs the graph."""

from .driver import kernels_to_vector
