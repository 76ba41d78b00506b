"""The input under a strip of a matmul's output rows, and where each pixel's window lies in it."""

from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.kernel import Strips, tiles
from tosajit.dialects.vector import Index, Memory, unravel

from .code import Code, tile_start
from .scratch import copy_rows


@dataclass(frozen=True)
class Strip:
    code: Code
    schedule: Strips
    source: Memory
    down: int
    """The elements from one row of `source` to the next."""
    is_new: ir.Value
    """As `Code.begins_strip` gives it."""

    @staticmethod
    def of(code: Code, schedule: Strips, image: Memory, top: Index, is_new: ir.Value) -> "Strip":
        """From the output row `top` on. It is copied if the dot cannot read it in place."""
        x, window = code.views[0], code.window
        top *= window.stride[0]
        if not code.packing.copies_input:
            return Strip(code, schedule, image + top * x.strides[1], x.strides[1], is_new)
        rows = window.span(0, schedule.strip)
        cells = window.span(1, window.outputs[1])
        end = window.span(0, window.outputs[0])
        slack = schedule.dot.group  # the last group of a run may reach past it, where the weights are zero
        copied = code.scratch(schedule.dot.operand, rows * cells * x.shape[3] + slack)
        vector.branch(is_new, lambda: copy_rows(code, image, copied, top, rows, cells, end))
        return Strip(code, schedule, copied, cells * x.shape[3], is_new)

    @property
    def depth(self) -> int:
        return self.code.views[0].shape[3]

    @property
    def pixels(self) -> int:
        return self.schedule.strip * self.code.window.outputs[1]

    @property
    def tiles(self) -> int:
        return tiles(self.pixels, self.schedule.tile[0])

    def members(self, tile: Index) -> list[Index]:
        """A tile's pixels. If the strip has too few, the last one repeats."""
        rows = self.schedule.tile[0]
        first = tile_start(tile, self.pixels, rows)
        return [first + min(row, self.pixels - 1) for row in range(rows)]

    def corners(self, tile: Index) -> list[Memory]:
        """Where the windows of a tile's pixels start."""
        members, width = self.members(tile), self.code.window.outputs[1]
        lines = [(members[0] if width % len(members) == 0 else pixel) // width for pixel in members]
        if self.code.target.small_memory and self.schedule.strip == 1:  # which spares a division
            lines = [Index()] * len(members)
        return [self.corner(line, pixel - line * width) for pixel, line in zip(members, lines, strict=True)]

    def corner(self, y: Index, x: Index) -> Memory:
        stride = self.code.window.stride
        return self.source + y * stride[0] * self.down + x * stride[1] * self.depth

    def shift(self, run: Index) -> Index:
        """From a window's corner to one of its runs."""
        window = self.code.window
        runs, _ = window.runs(self.depth)
        ky, kx = unravel(run, [window.size[0], runs // window.size[0]])
        return ky * window.dilation[0] * self.down + kx * window.dilation[1] * self.depth
