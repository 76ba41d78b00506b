"""The pass `tosa-to-buffers`. Each TOSA op is one registered function in its family's module."""

from . import addressing, idioms, pointwise, pools, products, spectral
from .driver import TosaToBuffers
