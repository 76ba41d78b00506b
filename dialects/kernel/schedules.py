"""How a convolution or matrix product runs. Each record is an op inside its kernel, with its fields as attributes."""

from dataclasses import dataclass

from ..instruction_sets import Dot
from ..target import Target
from .computations import Pair


@dataclass(frozen=True)
class Schedule:
    dot: Dot
    tile: Pair
    """The pixels and the channels whose sums stay in registers."""


@dataclass(frozen=True)
class Rows(Schedule):
    """For a depthwise convolution: one output row at a time.

    Packed weights are [panel, y, group of x, channel, x in group].
    """


@dataclass(frozen=True)
class Columns(Schedule):
    """For a depthwise convolution of integers: as `Rows`, but a dot's taps lie in a column, so no input is copied.

    Packed weights are [panel, x, group of y, channel, y in group].
    """


@dataclass(frozen=True)
class Strips(Schedule):
    """For a matmul: one panel of channels on one strip of output rows at a time.

    Packed weights are [batch, panel, run of the window, group, channel, k in group].
    """

    strip: int
    unroll: int
    """The groups of k in one turn of the inner loop."""


@dataclass(frozen=True)
class Sparse(Strips):
    """For a matmul of floats: as `Strips`, but a tile leaves out each k at which all its pixels are 0."""


@dataclass(frozen=True)
class Winograd(Schedule):
    """For a 3x3 matmul: as `Strips`, with patches of `patch` by `patch` outputs in place of pixels.

    The packed weights have a run for each point. There are as many points as inputs under a patch.
    """

    strip: int
    unroll: int
    patch: int

    @property
    def transform(self) -> "Transform":
        return (_FLOAT_TRANSFORMS if self.dot is Dot.FMA else _INTEGER_TRANSFORMS)[self.patch]


@dataclass(frozen=True)
class Transform:
    """The numbers of Winograd's method along one axis."""

    points: tuple[float, ...]
    """With their negatives, 0 and infinity."""
    scale: int = 1
    """Of the filter's values, so that none is a fraction. The sums come out times its square, modulo 2^32."""
    late: int = 1
    """The part of that scale which infinity gets only after the product, so that its weights fit 16 bits."""


PATCHES = (2, 4)
_FLOAT_TRANSFORMS = {2: Transform((1,)), 4: Transform((0.625, 1.5))}  # points either side of 1 keep the error lowest
_INTEGER_TRANSFORMS = {2: Transform((1,), 2), 4: Transform((1, 2), 24, 4)}


@dataclass(frozen=True)
class Streams(Schedule):
    """For a dense layer: as `Strips`, but a tile reads several narrow panels side by side. So one layout serves every
    tile, whatever the number of rows.

    Packed weights are bytes [panel, block, word, channel, k in group], and each block is padded to whole spans. A word
    holds 8 / `bits` groups, the first in the lowest bits. Narrow weights are counted from their least value.
    The bias is [panel, 1, channel], and the scales are [panel, block, channel].
    """

    strip: int
    unroll: int
    bits: int


WIDTHS = (2, 4, 8)
"""The bits that a weight may have there."""

SPAN = 32
"""So many products of a byte and 4 bits can be summed in two halves of 16 bits."""


def panel_width(dot: Dot, target: Target) -> int:
    """The channels in a panel of `Streams`: a vector of sums, or as many as fill a load."""
    return max(target.lanes(dot.accumulator), 8)


SCHEDULES = (Rows, Columns, Strips, Sparse, Winograd, Streams)


@dataclass(frozen=True)
class Packing:
    """How the operands reach the dot primitive. The bias is then [batch, panel, channel], and holds the zero points."""

    copies_input: bool = False
    """Whether rows are first copied to scratch: padded, in the dot's type, and with `input_offset` added."""
    input_offset: int = 0
    fill: int = 0
    """The padding of that copy."""
    at_run_time: bool = False
    """Whether the weights are only known then, and so have kept their layout."""
    weight_offset: int = 0
    """Added to each weight as it is read."""
    window_factor: int = 0
    """Taken from each weight to make it fit a byte. Each result gains the sum of its window's inputs times this."""
    widens_panel: bool = False
    """Whether a panel of narrow weights is first copied to scratch in the dot's type, once for all its tiles."""
    repairs: bool = False
    """Whether sums that are not finite are computed again, term by term."""


def tiles(size: int, tile: int) -> int:
    """How many cover a size. The last is moved back to overlap the one before, so there is no remainder."""
    return -(-size // tile)


def floor_power_of_two(n: int) -> int:
    return 1 << n.bit_length() - 1
