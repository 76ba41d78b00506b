"""Pools and resizes: each output pixel comes from a few input pixels, a vector of channels at a time."""

from tosajit.dialects import vector
from tosajit.dialects.elements import Element
from tosajit.dialects.kernel import Pool, Resize, floor_power_of_two
from tosajit.dialects.vector import Index, Memory, Vec, splat, unravel

from .code import Code, generates, taps_inside, vectors
from .combiners import combiner_for
from .epilogue import finish


def _result_element(code: Code) -> Element:
    return next(op.element for op in code.form.body if op.name == "result").in_registers


@generates(Pool)
def pool(code: Code, computation: Pool) -> None:
    x, window = code.views[0], computation.window
    batches, height, width, channels = x.shape
    element = _result_element(code)
    combiner = combiner_for(code, computation.combiner, element)
    with code.tasks(batches * window.outputs[0]) as task:
        batch, oy = unravel(task, [batches, window.outputs[0]])
        rows = taps_inside(window, 0, oy, height)
        with vector.loop(window.outputs[1]) as ox:
            columns = taps_inside(window, 1, ox, width)
            corner = code.operands[0] + batch * x.strides[0]
            corner += (oy * window.stride[0] - window.padding[0]) * x.strides[1]
            corner += (ox * window.stride[1] - window.padding[1]) * x.strides[2]
            with vectors(channels, 4 * code.target.lanes(element)) as (channel, lanes):

                def row(ky: Index, total: list[Vec]) -> list[Vec]:
                    def cell(kx: Index, total: list[Vec]) -> list[Vec]:
                        value = (corner + ky * x.strides[1] + kx * x.strides[2] + channel).load(lanes)
                        return combiner.combine(total, [value.to(element)])

                    return vector.fold(*columns, total, cell, unroll=3)

                total = combiner.result(vector.fold(*rows, combiner.start(lanes), row, unroll=3))
                finish(code, [task * window.outputs[1] + ox], channel, [total.split(code.target.lanes(element))])


@generates(Resize)
def resize(code: Code, computation: Resize) -> None:
    """Bilinear blends the two source rows once, and then each pixel blends two cells of that.

    A pixel that is narrower than a register is blended as one vector, which may reach into the next.
    """
    x = code.views[0]
    batches, _, width, channels = x.shape
    height, outputs = code.views[1].shape[0], code.views[3].shape[0]
    element = _result_element(code)
    most = 2 * code.target.lanes(element)
    pixel = floor_power_of_two(2 * channels - 1)

    def sources(table: int, output: Index) -> list[Index]:
        return [(code.operands[table] + output * 2 + i).load().index() for i in (0, 1)]

    def blend(table: int, output: Index, places: list[Memory], lanes: int) -> Vec:
        near, far = ((code.operands[table] + output * 2 + i).load().to(element).repeat(lanes) for i in (0, 1))
        return places[1].load(lanes).to(element).fma(far, places[0].load(lanes).to(element) * near)

    with code.tasks(batches * height) as task:
        batch, oy = unravel(task, [batches, height])
        above, below = (code.operands[0] + batch * x.strides[0] + y * x.strides[1] for y in sources(1, oy))
        line = code.scratch(element, width * channels + pixel) if computation.bilinear else above
        if computation.bilinear:
            with vectors(width * channels, most) as (start, lanes):
                (line + start).store(blend(2, oy, [above + start, below + start], lanes))
            (line + width * channels).store(splat(0, element, pixel))  # a stray subnormal would be slow
        with vector.loop(outputs) as ox:
            cells = [line + column * channels for column in sources(3, ox)]
            if computation.bilinear and pixel <= code.target.lanes(element):
                finish(code, [task * outputs + ox], Index(), [[blend(4, ox, cells, pixel)]])
            else:
                with vectors(channels, most if channels % most == 0 else most // 2) as (channel, lanes):
                    places = [cell + channel for cell in cells]
                    value = blend(4, ox, places, lanes) if computation.bilinear else places[0].load(lanes)
                    finish(code, [task * outputs + ox], channel, [value.split(code.target.lanes(element))])
