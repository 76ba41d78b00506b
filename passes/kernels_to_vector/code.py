"""What every generator works with: the function being written, and loops that cover a size with tiles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mlir import ir

from tosajit.dialects import vector
from tosajit.dialects.elements import I32, Element
from tosajit.dialects.kernel import Packing, Sliding, Window, floor_power_of_two, tiles
from tosajit.dialects.kernel.writing import buffer_type
from tosajit.dialects.target import Target
from tosajit.dialects.vector import Index, Memory, Vec

from .forms import Form
from .primitives import primitives_for


class Code:
    """A kernel's function takes its tasks, the run's status, its own fault code, its operands and scratch.

    It runs the tasks from `begin` to `end`. This thread has just run those from `origin` to `begin`.
    """

    def __init__(self, form: Form, target: Target, entry: ir.Block) -> None:
        self.form = form
        self.views = form.views
        self.target = target
        self.primitives = primitives_for(target)
        self._entry = entry
        origin, begin, end, status, self._fault, *buffers = entry.arguments
        self.origin, self._begin, self._end = map(Index.of, (origin, begin, end))
        self._status = Memory(status, I32)
        self.operands = [
            Memory(buffer, view.element.in_memory, Index.of(view.offset), constant=i < len(buffers) - 1)
            for i, (buffer, view) in enumerate(zip(buffers, form.views, strict=True))
        ]
        self.task_count = 1
        self.faults: list[str] = []

    @property
    def window(self) -> Window:
        assert isinstance(self.form.computation, Sliding)
        return self.form.computation.window

    @property
    def packing(self) -> Packing:
        assert self.form.packing
        return self.form.packing

    @property
    def channels(self) -> int:
        """Of an anchor's results."""
        return self.form.output.shape[-1]

    @contextmanager
    def tasks(self, count: int) -> Iterator[Index]:
        """The outermost loop, which threads may share. No result may depend on where they cut it."""
        self.task_count = count
        with vector.loop(1) if count == 1 else vector.loop(self._begin, self._end) as task:
            yield task

    def scratch(self, element: Element, size: int) -> Memory:
        """Memory of this thread's own, which keeps its contents from task to task after `origin`."""
        return Memory(self._entry.add_argument(buffer_type(element, size), ir.Location.unknown()), element)

    def begins_strip(self, task: Index, panel: Index) -> ir.Value:
        """Whether this task is the thread's first on its strip, and so must fill the scratch that the panels share."""
        return vector.either(panel.equals(0), task.equals(self.origin))

    def fail_if(self, condition: ir.Value, reason: str) -> None:
        """The kernel must still go on safely: the run continues, and the first fault is what it reports."""

        def record() -> None:
            status = self._status.load()
            fault = Vec(vector.pure("vector.broadcast", [self._fault], status.value.type), I32, 1)
            self._status.store(vector.select(status.compare("eq", 0), fault, status))

        vector.branch(condition, record)
        if reason not in self.faults:
            self.faults.append(reason)


Generator = Callable[[Code, Any], None]
GENERATORS: dict[type, Generator] = {}
"""By the type of a kernel's schedule, or of its computation if it has none."""


def generates(kind: type) -> Callable[[Generator], Generator]:
    def register(generator: Generator) -> Generator:
        GENERATORS[kind] = generator
        return generator

    return register


def tile_start(index: Index, size: int, tile: int) -> Index:
    """The last tile is moved back to end with the last element, so there is no remainder."""
    return index * tile if size % tile == 0 else (index * tile).at_most(max(size - tile, 0))


@contextmanager
def vectors(size: int, most: int) -> Iterator[tuple[Index, int]]:
    """A loop over the start and lane count of vectors that cover `size` elements. The last two may overlap."""
    lanes = min(most, floor_power_of_two(size))
    with vector.loop(tiles(size, lanes)) as index:
        yield tile_start(index, size, lanes), lanes


def sweep(size: int, lanes: int, state: list[Vec], body: Callable[[Index, int, list[Vec]], list[Vec]]) -> list[Vec]:
    """A fold over the start and lane count of vectors that cover each element once. The last are ever narrower."""
    done = size - size % lanes
    if done:
        state = vector.fold(0, size // lanes, state, lambda turn, carried: body(turn * lanes, lanes, carried))
    while done < size:
        narrower = floor_power_of_two(size - done)
        state = body(Index.of(done), narrower, state)
        done += narrower
    return state


def taps_inside(window: Window, axis: int, output: Index, size: int) -> tuple[Index, Index]:
    """The range of a window's taps that are not padding, at one place along an axis of this size."""
    taps, dilation, padding = window.size[axis], window.dilation[axis], window.padding[axis]
    outside = padding - output * window.stride[axis]
    first = (outside.at_least(0) + dilation - 1) // dilation if padding else Index()
    if window.span(axis, window.outputs[axis]) <= padding + size:
        return first, Index.of(taps)
    return first, (((outside + size).at_least(0) + dilation - 1) // dilation).at_most(taps)
