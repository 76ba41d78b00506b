"""What a kernel computes, whatever its schedule. Each record is an op of the dialect, with its fields as attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ..custom_ops import CustomNode
from .buffers import Ref

Pair = tuple[int, int]


@dataclass(frozen=True)
class Window:
    """How a window slides over an [N, H, W, C] input. Each pair is for y, then x."""

    outputs: Pair
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)
    """Before the input. What follows it is implied by `outputs`."""

    @property
    def cells(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def pixels(self) -> int:
        """Of the output."""
        return self.outputs[0] * self.outputs[1]

    def span(self, axis: int, outputs: int = 1) -> int:
        """The number of input cells under this many neighbouring outputs."""
        return (outputs - 1) * self.stride[axis] + (self.size[axis] - 1) * self.dilation[axis] + 1

    def runs(self, channels: int) -> Pair:
        """The number and the length of its contiguous pieces: whole rows of it, unless it is dilated."""
        height, width = self.size
        return (height, width * channels) if self.dilation[1] == 1 else (height * width, channels)

    def is_padded(self, shape: tuple[int, ...]) -> bool:
        return any(self.padding) or any(self.span(axis, self.outputs[axis]) > shape[1 + axis] for axis in (0, 1))

    def is_pointwise(self, shape: tuple[int, ...]) -> bool:
        """Whether each pixel of the output reads the same pixel of the input, and no other."""
        return self == Window((shape[1], shape[2]), dilation=self.dilation)


@dataclass(frozen=True)
class Computation:
    roles: ClassVar[tuple[str, ...]] = ()
    """The names of its own operands, in order."""
    dense_axes: ClassVar[Mapping[str, int]] = {}
    """How many of an operand's last axes must be contiguous, from `legalize` on."""
    is_anchor: ClassVar[bool] = False
    """Whether it gives its results, channels last, to a body that finishes them."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Map(Computation):
    """Evaluates the body at each point of the output."""


@dataclass(frozen=True)
class Reduce(Computation):
    """Combines the body's values along some neighbouring axes, on which the output has stride 0."""

    combiner: str
    """A binary op of a body, or `argmax` or `argmax_number`."""
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Rowwise(Computation):
    """A map over a matrix, whose body may also reduce values over their row."""


@dataclass(frozen=True)
class Pad(Computation):
    """It lasts until `legalize`, so that a window can take it over."""

    roles = ("input", "fill")

    before: tuple[int, ...]


@dataclass(frozen=True)
class Sliding(Computation):
    is_anchor = True

    window: Window


@dataclass(frozen=True)
class Pool(Sliding):
    """Combines the cells of each window that are not padding."""

    roles = ("input",)
    dense_axes: ClassVar = {"input": 1}

    combiner: str


@dataclass(frozen=True)
class Weighted(Sliding):
    """The sum of (input - its zero point) * (weight - its zero point) over the window, plus a constant bias."""

    dense_axes: ClassVar = {"weights": 1, "input": 2}

    zero_points: Pair = (0, 0)


@dataclass(frozen=True)
class Depthwise(Weighted):
    """The weights are [y, x, channel]."""

    roles = ("input", "weights", "bias")


@dataclass(frozen=True)
class Matmul(Weighted):
    """Convolutions and matrix products. A matrix is an image one pixel wide.

    The weights are [batch, k, channel]. If some only fill a gap, `taps` is [window cell, channel] and false there.
    A packed kernel that repairs its sums has those, and its weights a second time as `filter` [k, channel].
    """

    roles = ("input", "weights", "bias", "filter", "taps")


@dataclass(frozen=True)
class Blockwise(Sliding):
    """A product of matrices of bytes, in f32, in which each block of k has its own `scales` [block, channel].

    The input and the weights are as a matmul's. Only a packed kernel has a bias.
    """

    roles = ("input", "weights", "bias", "scales")
    dense_axes: ClassVar = {"input": 2}


@dataclass(frozen=True)
class Resize(Computation):
    """`rows` holds the two source rows of each output row and `row_weights` their shares, and likewise for columns."""

    roles = ("input", "rows", "row_weights", "columns", "column_weights")
    dense_axes: ClassVar = {"input": 2}
    is_anchor = True

    bilinear: bool


@dataclass(frozen=True)
class Gather(Computation):
    """From values [N, K, C] and indices [N, W] to [N, W, C]."""

    roles = ("values", "indices")
    dense_axes: ClassVar = {"values": 1}


@dataclass(frozen=True)
class PackedGather(Computation):
    """A gather from one table of bytes, whose rows are the channels of weights that are packed for `Streams`."""

    roles = ("values", "indices")

    rows: int
    bits: int


@dataclass(frozen=True)
class Scatter(Computation):
    """Overwrites rows of its output [N, K, C], at indices [N, W], with updates [N, W, C]."""

    roles = ("indices", "updates")
    dense_axes: ClassVar = {"updates": 1}

    combiner: str = "replace"
    """Or the op that makes the new row from the old one and the update."""


@dataclass(frozen=True)
class Scan(Computation):
    """The running sums of [N, K, C] along K."""

    roles = ("input",)
    dense_axes: ClassVar = {"input": 2}


@dataclass(frozen=True)
class TopK(Computation):
    """From rows [N, C] to the places [N, K] of their largest elements, largest first and equal ones in their order."""

    roles = ("input",)
    dense_axes: ClassVar = {"input": 1}


@dataclass(frozen=True)
class Fourier(Computation):
    """From planes [N, H, W] to their spectra [2, N, H, W / 2 + 1], real parts first.

    `roots` holds the cosines and the sines of half a turn, clockwise.
    """

    roles = ("input", "roots")
    dense_axes: ClassVar = {"input": 1}


@dataclass(frozen=True)
class Plain(Computation):
    """Calls a function that holds one TOSA op, which upstream's passes turn into loops. Its operands are numbered."""

    callee: str


@dataclass(frozen=True)
class Callback(Computation):
    """Gives one result of a user's NumPy function. Its operands are numbered.

    The first result's kernel calls the function. Each other's reads the first result, and so comes after that call.
    """

    node: str
    """A `CustomNode` as JSON."""
    result: int = 0

    def problem(self, operands: Sequence[Ref], output: Ref) -> str:
        """Why the runtime, which goes by the node, would not stay inside these tensors. Empty if it would."""
        try:
            inputs, outputs = CustomNode._from_json(self.node)._passed
            stated = [*(outputs[:1] if self.result else inputs), outputs[self.result]]
        except (IndexError, RecursionError, TypeError, ValueError):
            return f"expected a node with a result {self.result}, found {str(self.node)[:200]}"
        found = [ref.view.size * ref.element.bytes for ref in (*operands, output) if ref.view.is_contiguous]
        are_numbers = all(x.dtype.kind in "biufc" and min(x.shape, default=1) > 0 for x in stated)
        fits = are_numbers and len(operands) + 1 == len(stated) and found == [x.bytes for x in stated]
        return "" if fits else f"expected dense tensors that hold {', '.join(map(str, stated))}"


COMPUTATIONS = (
    Map,
    Reduce,
    Rowwise,
    Pad,
    Pool,
    Depthwise,
    Matmul,
    Blockwise,
    Resize,
    Gather,
    PackedGather,
    Scatter,
    Scan,
    TopK,
    Fourier,
    Plain,
    Callback,
)
