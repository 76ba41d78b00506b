"""Resizing pictures: by RESIZE where its fractions give the places that TFLite reads, and by gathering elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tosajit.dialects import tosa
from tosajit.dialects.errors import require
from tosajit.dialects.limits import spend
from tosajit.dialects.tosa import Tensor, idioms

from .indexing import take
from .node import Node
from .operands import Operand, store, stored
from .quantization import round_away
from .registry import FLOAT, QUANTIZED, lowers


@dataclass(frozen=True)
class _Grid:
    """Output i of an axis lies at (i * step + offset) / unit in the input."""

    inputs: int
    outputs: int
    unit: int
    step: int
    offset: int

    @property
    def places(self) -> np.ndarray:
        return (np.arange(self.outputs) * self.step + self.offset) / self.unit

    @property
    def border(self) -> int:
        return (self.outputs - 1) * self.step + self.offset - (self.inputs - 1) * self.unit

    @property
    def is_legal(self) -> bool:
        """Whether RESIZE takes it, at level 8K."""
        unit = self.unit
        scales = unit <= min(2048, 256 * self.step) and self.step < 16 * unit and max(self.inputs, self.outputs) < 16384
        return scales and -unit <= self.offset < 16 * unit and -16 * unit <= self.border < unit


@dataclass(frozen=True)
class _Axis:
    index: int
    inputs: int
    outputs: int
    align_corners: bool
    half_pixel: bool

    @property
    def ratio(self) -> tuple[int, int]:
        """A distance in the input, and the same distance in the output."""
        corners = int(self.align_corners and self.outputs > 1)
        return self.inputs - corners, self.outputs - corners

    @property
    def centres(self) -> np.ndarray:
        """Each output's distance from the input's edge, in TFLite's float32 arithmetic."""
        source, target = map(np.float32, self.ratio)
        return np.asarray((np.arange(self.outputs, dtype=np.float32) + 0.5 * self.half_pixel) * (source / target))

    @property
    def places(self) -> np.ndarray:
        return np.asarray(self.centres - 0.5 * self.half_pixel)

    @property
    def nearest(self) -> np.ndarray:
        whole = round_away(self.centres) if self.align_corners else np.floor(self.centres)
        return np.asarray(np.minimum(whole, self.inputs - 1), np.int32)

    def grid(self, unit: int, step: int, offset: int) -> _Grid:
        common = math.gcd(unit, step, offset)
        return _Grid(self.inputs, self.outputs, unit // common, step // common, offset // common)

    def exact_grid(self, less_a_half: bool) -> _Grid:
        source, target = self.ratio
        return self.grid(2 * target, 2 * source, source * self.half_pixel - target * less_a_half)

    def fixed_point_grid(self) -> _Grid:
        """The integer kernels round the step to 1/1024."""
        source, target = self.ratio
        step = (1024 * source + target // 2) // target
        return self.grid(1024, step, step // 2 - 512 if self.half_pixel else 0)

    def neighbours(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs below and above each place."""
        below, above = (np.clip(whole(places), 0, self.inputs - 1) for whole in (np.floor, np.ceil))
        return below, above

    def read(self, x: Tensor, places: np.ndarray) -> tuple[Tensor, Tensor, np.ndarray]:
        """The neighbours of each place, and the weight of the one above, shaped to broadcast."""
        below, above = self.neighbours(places)
        first, second = (take(x, self.index, tosa.constant(at, "i32")) for at in (below, above))
        return first, second, (places - below).reshape(-1, *[1] * (3 - self.index))

    @property
    def tables(self) -> list[Tensor]:
        """As `idioms.bilinear` takes them."""
        below, above = self.neighbours(self.places)
        weight = self.places - below
        tables = (below, "i32"), (1 - weight, "f32"), (above, "i32"), (weight, "f32")
        return [tosa.constant(table[None], element) for table, element in tables]


def _axes(node: Node, x: Operand, size: Operand) -> list[_Axis]:
    node.require_one_type(x)
    sizes = size.integers("the new size")
    require(x.rank == 4 and all(x.shape[1:3]), f"expected an input of rank 4 with pixels, found {list(x.shape)}")
    require(len(sizes) == 2 and min(sizes) > 0, f"expected a positive height and width, found {sizes}")
    spend("generated_bytes", 16 * sum(sizes), f"the places to read for a new size of {sizes}")
    options = node.option("align_corners", False), node.option("half_pixel_centers", False)
    return [_Axis(axis, x.shape[axis], outputs, *options) for axis, outputs in enumerate(sizes, 1)]


def _resize(x: Tensor, mode: str, grids: Sequence[_Grid]) -> Tensor:
    rows, columns = grids
    scale = rows.unit, rows.step, columns.unit, columns.step
    return tosa.resize(x, mode, scale, (rows.offset, columns.offset), (rows.border, columns.border))


@lowers("RESIZE_NEAREST_NEIGHBOR", types=(*FLOAT, *QUANTIZED))
def resize_nearest(node: Node, x: Operand, size: Operand) -> Tensor:
    rows, columns = axes = _axes(node, x, size)
    grids = [axis.exact_grid(less_a_half=not axis.align_corners) for axis in axes]
    if all(
        grid.is_legal and (np.clip(np.floor(grid.places + 0.5), 0, axis.inputs - 1) == axis.nearest).all()
        for axis, grid in zip(axes, grids, strict=True)
    ):
        return _resize(x, "NEAREST_NEIGHBOR", grids)
    return take(take(x, 2, tosa.constant(columns.nearest)), 1, tosa.constant(rows.nearest))


@lowers("RESIZE_BILINEAR", types=(*FLOAT, *QUANTIZED))
def resize_bilinear(node: Node, x: Operand, size: Operand) -> Tensor:
    rows, columns = axes = _axes(node, x, size)
    require(not (rows.align_corners and rows.half_pixel), "expected align_corners or half_pixel_centers, found both")
    if x.is_float and x.shape[1:3] == (1, 1):
        return tosa.tile(x, (1, rows.outputs, columns.outputs, 1))
    if x.dtype in ("int8", "int16"):
        return _bilinear_in_fixed_point(x, rows, columns)
    grids = [axis.exact_grid(less_a_half=axis.half_pixel) for axis in axes]
    drift = max(np.abs(axis.places - grid.places).max() for axis, grid in zip(axes, grids, strict=True))
    legal, units = all(grid.is_legal for grid in grids), grids[0].unit * grids[1].unit
    if x.is_float:
        is_close = legal and drift < 2**-16
        return _resize(x, "BILINEAR", grids) if is_close else idioms.bilinear(x, *rows.tables, *columns.tables)
    # uint8 is computed in float32 too. With weights of few bits that is exact, and integers give the same.
    if legal and not drift and units.bit_count() == 1 and units <= 1 << 15:
        return tosa.rescale(_resize(x, "BILINEAR", grids), 1 << 30, 29 + units.bit_length(), "i8", double_round=False)
    y = _bilinear_in_float(tosa.cast(stored(x), "f32"), rows, columns)
    return store(tosa.floor(y + 0.5), node.output)


def _bilinear_in_float(x: Tensor, rows: _Axis, columns: _Axis) -> Tensor:
    """In TFLite's order of operations, since for uint8 the last bit decides a tie."""
    top, bottom, down = rows.read(x, rows.places)
    top_left, top_right, across = columns.read(top * (1 - down), columns.places)
    bottom_left, bottom_right, _ = columns.read(bottom * down, columns.places)
    stay: np.ndarray = 1 - across
    return top_left * stay + bottom_left * stay + top_right * across + bottom_right * across


def _bilinear_in_fixed_point(x: Tensor, rows: _Axis, columns: _Axis) -> Tensor:
    """Weights of 10 bits on each axis, and one rounding with ties away from zero."""
    grids = [rows.fixed_point_grid(), columns.fixed_point_grid()]
    if x.element == "i8" and all(grid.is_legal for grid in grids):
        shift = 29 + (grids[0].unit * grids[1].unit).bit_length()
        return tosa.rescale(_resize(x, "BILINEAR", grids), (1 << 30) + 1, shift, "i8", double_round=False)
    top, bottom, down = rows.read(x, grids[0].places)
    blended = tosa.cast(top, "i32") * (1024 - 1024 * down) + tosa.cast(bottom, "i32") * (1024 * down)
    left, right, across = columns.read(blended, grids[1].places)
    # The sum has up to 36 bits, so it is held as 1024 * high + low.
    high = (left >> 10) * (1024 - 1024 * across) + (right >> 10) * (1024 * across)
    low = (left & 1023) * (1024 - 1024 * across) + (right & 1023) * (1024 * across)
    negative = (high + (low >> 10)) >> 31
    return tosa.cast((high + ((low + negative + (1 << 19)) >> 10)) >> 10, x.element)
