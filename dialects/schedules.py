"""The kinds of kernel. Each record is an op of the `kernel` dialect, and its fields are the op's attributes.

A kernel's operands are its own, listed here, then those that its body reads, then its output.
"""

from dataclasses import dataclass

Pair = tuple[int, ...]


@dataclass(frozen=True)
class Schedule:
    pass


@dataclass(frozen=True)
class Map(Schedule):
    """Evaluates the body at each point of the output."""


@dataclass(frozen=True)
class Reduce(Schedule):
    """Combines the body's values along `axes`, on which the output has stride 0."""

    combiner: str
    """A binary body op, or `argmax` or `argmax_number`."""
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Sliding(Schedule):
    """A window over an [N, H, W, C] input. Each pair is for y, then x. The body finishes each result."""

    window: Pair
    stride: Pair
    dilation: Pair
    padding: Pair
    """Before the input. What follows it is implied by `outputs`."""
    outputs: Pair

    def span(self, axis: int, outputs: int = 1) -> int:
        """The number of input cells under this many neighbouring outputs."""
        return (outputs - 1) * self.stride[axis] + (self.window[axis] - 1) * self.dilation[axis] + 1


@dataclass(frozen=True)
class Pool(Sliding):
    """Combines the cells of each window that are not padding. Operands: input."""

    combiner: str


@dataclass(frozen=True)
class Weighted(Sliding):
    """Sums of products in a register tile. Operands: input, weights, bias."""

    dot: str
    tile: Pair
    """Pixels and channels."""
    staged: bool
    """Whether input rows are first copied to scratch: padded, in the dot's type, and with `input_offset` added."""
    input_offset: int
    fill: int
    """The staged value of padding."""
    packed: bool
    """False for weights that are only known at run time."""
    weight_offset: int
    """Added to each weight as it is read from its operand."""


@dataclass(frozen=True)
class Depthwise(Weighted):
    """Packed weights are [channel block, y, group of x, channel, x in group]; others are [y, x, channel]."""


@dataclass(frozen=True)
class Matmul(Weighted):
    """Convolutions and matrix products. A matrix is an image one pixel wide.

    Packed weights are [batch, panel, run, group, channel, k in group], where a run is the part of the window
    that is contiguous in the input. Weights that are only known at run time are [batch, k, channel].
    """

    strip: int
    """Output rows that share one staged piece of the input."""
    step: int
    """Groups of k in one turn of the inner loop."""
    widened: bool
    """Whether a panel of narrow weights is first copied to scratch in the dot's type, once for all its tiles."""
    repairs: bool
    """Whether sums that are not finite are computed again, term by term. Two operands then follow the bias: the weights
    as [k, channel], and [window cell, channel], which is false where a weight only fills a gap."""


@dataclass(frozen=True)
class Winograd(Matmul):
    """A 3x3 convolution in patches of `size` by `size` outputs, which the tile and the strip count in place of pixels.

    The weights have a run for each of the (size + 2)^2 points.
    """

    size: int


WINOGRAD_POINTS = {2: (1.0,), 4: (0.625, 1.5)}
"""By size, with their negatives, 0 and infinity. Points either side of 1 keep the float error lowest."""


@dataclass(frozen=True)
class Resize(Schedule):
    """Operands: input, the two source indices of each output row and their weights, and the same for columns."""

    bilinear: bool


@dataclass(frozen=True)
class Gather(Schedule):
    """Operands: values [N, K, C], indices [N, W]."""


@dataclass(frozen=True)
class Scatter(Schedule):
    """Overwrites rows of its output [N, K, C]. Operands: indices [N, W], updates [N, W, C]."""


@dataclass(frozen=True)
class Fourier(Schedule):
    """From planes [N, H, W] to their spectra [2, N, H, W / 2 + 1], real parts first.

    Operands: input, and the cosines and the sines of half a turn, clockwise.
    """


@dataclass(frozen=True)
class Plain(Schedule):
    """Calls a function that holds one TOSA op, which upstream's passes turn into loops."""

    callee: str


def tiles(size: int, tile: int) -> int:
    """How many cover a size. The last is moved back to overlap the one before, so there is no remainder."""
    return -(-size // tile)


def floor_power_of_two(n: int) -> int:
    return 1 << n.bit_length() - 1
