"""Pools and resizes: each output pixel comes from a few input pixels, a vector of channels at a time."""

import math

from tosajit.dialects import vector
from tosajit.dialects.schedules import Pool, Resize
from tosajit.dialects.vector import Index, Memory, Vec, splat, unravel

from .body import apply, computed
from .code import Code, generates, vectors
from .depthwise import taps_inside
from .epilogue import finish


def _result_element(code: Code) -> str:
    return computed(next(step.element for step in code.kernel.body if step.op == "result"))


@generates(Pool)
def pool(code: Code, s: Pool) -> None:
    x, element = code.views[0], _result_element(code)
    neutral = 0 if s.combiner == "add" else -math.inf if element[0] == "f" else -(1 << int(element[1:]) - 1)
    with code.tasks(x.shape[0] * s.outputs[0]) as task:
        batch, oy = unravel(task, [x.shape[0], s.outputs[0]])
        rows = taps_inside(s, 0, oy, x.shape[1])
        with vector.loop(s.outputs[1]) as ox:
            columns = taps_inside(s, 1, ox, x.shape[2])
            corner = code.operands[0] + batch * x.strides[0]
            corner += (oy * s.stride[0] - s.padding[0]) * x.strides[1] + (ox * s.stride[1] - s.padding[1]) * x.strides[
                2
            ]
            with vectors(x.shape[3], 4 * code.target.lanes(element)) as (channel, lanes):

                def row(ky: Index, total: list[Vec]) -> list[Vec]:
                    def cell(kx: Index, total: list[Vec]) -> list[Vec]:
                        value = (corner + ky * x.strides[1] + kx * x.strides[2] + channel).load(lanes)
                        return [apply(code.target, s.combiner, value.to(element), total[0])]

                    return vector.fold(*columns, total, cell, unroll=3)

                (total,) = vector.fold(*rows, [splat(neutral, element, lanes)], row, unroll=3)
                finish(code, [task * s.outputs[1] + ox], channel, [total.split(code.target.lanes(element))])


@generates(Resize)
def resize(code: Code, s: Resize) -> None:
    """Bilinear blends the two source rows once, and then each pixel blends two cells of that."""
    x, element = code.views[0], _result_element(code)
    (batches, _, wide, channels), height, outputs = x.shape, code.views[1].shape[0], code.views[3].shape[0]
    most = 2 * code.target.lanes(element)

    def sources(table: int, output: Index) -> list[Index]:
        return [(code.operands[table] + output * 2 + i).load().index() for i in (0, 1)]

    def blend(table: int, output: Index, places: list[Memory], lanes: int) -> Vec:
        near, far = ((code.operands[table] + output * 2 + i).load().to(element).repeat(lanes) for i in (0, 1))
        return places[1].load(lanes).to(element).fma(far, places[0].load(lanes).to(element) * near)

    with code.tasks(batches * height) as task:
        batch, oy = unravel(task, [batches, height])
        above, below = (code.operands[0] + batch * x.strides[0] + y * x.strides[1] for y in sources(1, oy))
        line = code.scratch(element, wide * channels) if s.bilinear else above
        if s.bilinear:
            with vectors(wide * channels, most) as (start, lanes):
                (line + start).store(blend(2, oy, [above + start, below + start], lanes))
        with vector.loop(outputs) as ox:
            cells = [line + column * channels for column in sources(3, ox)]
            with vectors(channels, most if channels % most == 0 else most // 2) as (channel, lanes):
                value = (
                    blend(4, ox, [cell + channel for cell in cells], lanes)
                    if s.bilinear
                    else (cells[0] + channel).load(lanes)
                )
                finish(code, [task * outputs + ox], channel, [value.split(code.target.lanes(element))])
