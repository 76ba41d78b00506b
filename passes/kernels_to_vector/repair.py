"""Computing a convolution again, term by term, where a faster method may have spread an infinity or a NaN.

Winograd's transforms mix the inputs of a patch, and a weight of zero that only fills a gap turns an infinity into NaN.
"""

import functools
import operator
from collections.abc import Sequence

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.elements import F32
from tosajit.dialects.vector import Index, Memory, Vec, select, unravel

from .code import Code, taps_inside, vectors
from .epilogue import finish


def any_not_finite(sums: Sequence[Vec]) -> ir.Value:
    total = functools.reduce(operator.add, sums)
    zero = total - total
    return zero.compare("ne", zero).any()


def repair(code: Code, first: Index, count: int, channel: Index, bias: Memory) -> None:
    """One panel of `count` pixels, whose bias is at `bias`. `first` counts through all the outer axes."""
    assert code.form.schedule
    window = code.window
    x, weights, taps = code.views[0], code.views[3], code.views[4]
    batches, height, width, depth = x.shape
    register = code.target.lanes(F32)
    columns = min(code.form.schedule.tile[1], weights.shape[1])
    with vector.loop(first, first + count) as pixel, vectors(columns, 4 * register) as (start, lanes):
        batch, oy, ox = unravel(pixel, [batches, *window.outputs])

        def add_row(ky: Index, total: list[Vec]) -> list[Vec]:
            def add_cell(kx: Index, total: list[Vec]) -> list[Vec]:
                cell = ky * window.size[1] + kx
                source = code.operands[0] + batch * x.strides[0]
                source += (oy * window.stride[0] + ky * window.dilation[0] - window.padding[0]) * x.strides[1]
                source += (ox * window.stride[1] + kx * window.dilation[1] - window.padding[1]) * x.strides[2]

                def add_product(k: Index, total: list[Vec]) -> list[Vec]:
                    factors = code.operands[3] + (cell * depth + k) * weights.strides[0] + channel + start
                    return [(source + k).load().repeat(lanes).fma(factors.load(lanes).to(F32), total[0])]

                is_read = (code.operands[4] + cell * taps.strides[0] + channel + start).load(lanes).compare("ne", 0)
                return [select(is_read, vector.fold(0, depth, total, add_product)[0], total[0])]

            return vector.fold(*taps_inside(window, 1, ox, width), total, add_cell)

        (total,) = vector.fold(*taps_inside(window, 0, oy, height), [(bias + start).load(lanes)], add_row)
        finish(code, [pixel], channel + start, [total.split(register)])
