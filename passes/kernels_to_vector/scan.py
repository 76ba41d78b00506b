"""Running sums."""

from tosajit.dialects import vector
from tosajit.dialects.kernel import Scan, floor_power_of_two
from tosajit.dialects.vector import Index, Memory, Vec, splat

from .code import Code, generates, sweep
from .loops import at, nest


@generates(Scan)
def scan(code: Code, _: Scan) -> None:
    x, output = code.views
    batches, length, columns = x.shape
    lanes = min(4 * code.target.lanes(x.element), floor_power_of_two(columns))
    with nest(code, (batches, 1, columns), (1, 1, lanes)) as corner:
        source = at(code.operands[0], x, corner)
        destination = at(code.operands[1], output, corner)

        def add_row(row: Index, totals: list[Vec]) -> list[Vec]:
            total = totals[0] + (source + row * columns).load(lanes)
            (destination + row * columns).store(total)
            return [total]

        if columns > 1:
            vector.fold(0, length, [splat(0, x.element, lanes)], add_row)
        else:
            _along_lanes(code, source, destination, length)


def _along_lanes(code: Code, source: Memory, destination: Memory, length: int) -> None:
    """Each vector is added to itself, moved by 1, 2, 4 and so on lanes. Only its last lane goes on to the next."""

    def add_vector(start: Index, lanes: int, totals: list[Vec]) -> list[Vec]:
        sums = (source + start).load(lanes)
        for distance in (1 << bit for bit in range(lanes.bit_length() - 1)):
            sums += sums.like(0).shuffle(range(lanes - distance, 2 * lanes - distance), sums)
        (destination + start).store(sums + totals[0].repeat(lanes))
        return [totals[0] + sums.slice(lanes - 1, 1)]

    sweep(length, code.target.lanes(source.element), [splat(0, source.element, 1)], add_vector)
