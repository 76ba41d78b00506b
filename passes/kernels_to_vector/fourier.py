"""The discrete Fourier transform of real planes, in float64, so that a loud frequency does not drown the quiet ones.

It is Stockham's form of the radix-2 transform, which goes back and forth between two buffers and needs no reordering.
"""

from dataclasses import dataclass

from tosajit.dialects import vector
from tosajit.dialects.elements import F64
from tosajit.dialects.kernel import Fourier
from tosajit.dialects.vector import Index, Memory, Vec, concat

from .code import Code, generates
from .scratch import copy, fill


@dataclass(frozen=True)
class _Complex:
    """Complex numbers in memory, with their real and imaginary parts apart."""

    real: Memory
    imaginary: Memory

    def __add__(self, elements: Index | int) -> "_Complex":
        return _Complex(self.real + elements, self.imaginary + elements)

    def load(self, lanes: int) -> tuple[Vec, Vec]:
        return self.real.load(lanes), self.imaginary.load(lanes)


@generates(Fourier)
def fourier(code: Code, _: Fourier) -> None:
    """A task is one plane: each of its rows, and then all its columns at once."""
    x = code.views[0]
    output = code.form.output
    planes, height, width = x.shape
    buffers = [_Complex(code.scratch(F64, height * width), code.scratch(F64, height * width)) for _ in range(2)]
    with code.tasks(planes) as plane:
        fill(code, buffers[0].imaginary, height * width, 0)
        with vector.loop(height) as row:
            source = code.operands[0] + plane * x.strides[0] + row * x.strides[1]
            copy(code, source, buffers[0].real + row * width, width)
            _transform(code, [buffer + row * width for buffer in buffers], width, inner=1)
        swaps = width.bit_length() - 1
        spectrum = _transform(code, buffers[::-1] if swaps % 2 else buffers, height, inner=width)
        with vector.loop(height) as row:
            destination = code.operands[-1] + plane * output.strides[1] + row * output.strides[2]
            copy(code, spectrum.real + row * width, destination, output.shape[3])
            copy(code, spectrum.imaginary + row * width, destination + output.strides[0], output.shape[3])


def _transform(code: Code, buffers: list[_Complex], length: int, inner: int) -> _Complex:
    """Of [length, inner] numbers in the first buffer, along the first axis. Returns the buffer that has the result."""
    source, destination = buffers
    for level in range(length.bit_length() - 1):
        _butterflies(code, source, destination, blocks=length >> level + 1, size=inner << level)
        source, destination = destination, source
    return source


def _butterflies(code: Code, source: _Complex, destination: _Complex, blocks: int, size: int) -> None:
    """Blocks j of the source's halves, a and b, give the two blocks a + b and (a - b) e^(-i pi j / blocks)."""
    roots = code.operands[1]
    count = code.views[1].shape[1]
    half = blocks * size
    lanes = min(code.target.lanes(F64), half)
    run = min(size, lanes)  # of lanes that belong to one block
    together = lanes // run
    with vector.loop(blocks // together) as turn, vector.loop(size // run) as piece:
        block = turn * together

        def root(part: int) -> Vec:
            places = [roots + part * count + (block + j) * (count // blocks) for j in range(together)]
            return concat([place.load().repeat(run) for place in places])

        cosine, sine = root(0), root(1)
        a = (source + (block * size + piece * run)).load(lanes)
        b = (source + (block * size + piece * run + half)).load(lanes)
        real, imaginary = a[0] - b[0], a[1] - b[1]
        sums = a[0] + b[0], a[1] + b[1]
        turned = real * cosine - imaginary * sine, real * sine + imaginary * cosine
        first = destination + (block * 2 * size + piece * run)
        for memory, even, odd in zip((first.real, first.imaginary), sums, turned, strict=True):
            for j in range(together):
                (memory + 2 * j * size).store(even.slice(j * run, run))
                (memory + (2 * j + 1) * size).store(odd.slice(j * run, run))
