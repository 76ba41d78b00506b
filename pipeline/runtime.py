"""Running a program. Nothing here needs MLIR."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.arrays import aligned_bytes
from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.frame import ENTRY, STOPPED, Slot
from tosajit.dialects.names import node_of

from .host.system import cores
from .model import CompiledModel, Runner, Variables
from .native.batches import SampleLoop
from .native.callbacks import Callback, with_callbacks
from .native.code import NativeCode
from .native.threads import MOST_THREADS, Team
from .program import Program
from .recipe import Recipe
from .state import State

_FUEL = 200_000_000  # cycles: few enough that Ctrl-C feels prompt
_LOADING_BYTES = 64 << 10  # about what an object file takes, once linked, beyond its size


class Frame(Runner):
    """What one run needs to itself: an arena, and the pointers to its inputs and outputs."""

    def __init__(self, model: "NativeModel") -> None:
        program = self._program = model._program
        self._keeps = model._code, model._team, model._state, model._weights  # alive, since the slots point into them
        self.arena = aligned_bytes(program.arena_bytes + model._threads * program.scratch_bytes)
        self.ticks = np.zeros(len(program.steps), np.int64)
        self._pointers = np.zeros(len(program.inputs) + len(program.outputs), np.uintp)
        self.slots = slots = aligned_bytes(8 * len(Slot)).view(np.uintp)
        slots[Slot.WEIGHTS] = model._weights.ctypes.data
        slots[Slot.ARENA] = self.arena.ctypes.data
        slots[Slot.STATE] = model._state.ctypes.data
        slots[Slot.TICKS] = self.ticks.ctypes.data
        slots[Slot.INPUTS] = self._pointers.ctypes.data
        slots[Slot.OUTPUTS] = self._pointers.ctypes.data + 8 * len(program.inputs)
        slots[Slot.POOL] = model._team.address if model._team else 0
        self._status = slots[Slot.STATUS :].view(np.int32)
        self._bound: tuple[np.ndarray, ...] = ()
        entry: Any = model._code.function(ENTRY)
        native: Callable[[], int] = partial(entry, ctypes.c_void_p(slots.ctypes.data))
        if model._callbacks:  # a second start would call them twice
            native = partial(_in_another_thread, native, slots) if program.has_loops else native
            native = partial(with_callbacks, native, slots, model._callbacks)
        elif program.has_loops:
            native = partial(_interruptibly, native, slots)
        self.call = native
        self.entry = model._code.address(ENTRY), slots.ctypes.data
        """For a caller in native code: the address of a function that returns the status, and its argument."""

    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self._bound = (*inputs, *outputs)
        self._pointers[:] = [array.ctypes.data for array in self._bound]

    def release(self) -> None:
        self._bound = ()

    def failure(self, status: int) -> ExecutionError:
        self._status[0] = 0
        step = self._program.steps[status - 1]
        node = node_of(step.blamed)
        return ExecutionError(f"{f'node {node[1]} ({step.blamed})' if node else step.name}: {step.fault}")


class _BatchFrame(Frame):
    """For a program that runs once for each sample. Each thread that takes whole samples has a frame of its own."""

    def __init__(self, model: "NativeModel") -> None:
        program = model._program
        is_profiled = model._recipe and model._recipe.options.profiled  # which times one step after another
        threads = 1 if is_profiled or program.samples < model._threads else model._threads
        self._frames = [Frame(model) for _ in range(threads)]
        lanes = [(frame.slots, frame._pointers) for frame in self._frames]
        sizes = [info.bytes // program.samples for info in program.inputs + program.outputs]
        self.call = loop = SampleLoop(model._code.address(ENTRY), model._team, lanes, program.samples, sizes)
        self.ticks = self._frames[0].ticks
        self.entry = loop.entry
        self._pointers = loop.starts

    def failure(self, status: int) -> ExecutionError:
        error, *_ = [frame.failure(status) for frame in self._frames]  # any of them may have failed
        return error


def _interruptibly(native: Callable[[], int], slots: np.ndarray) -> int:
    """A loop may never end, and Python handles Ctrl-C only in the main thread, between native calls. So a run that
    outlasts its fuel starts again in another thread, while this one just waits."""
    if threading.current_thread() is not threading.main_thread():
        return native()
    slots[Slot.FUEL] = _FUEL
    outcome = native()
    slots[Slot.FUEL] = 0
    return _in_another_thread(native, slots) if outcome == STOPPED else outcome


def _in_another_thread(native: Callable[[], int], slots: np.ndarray) -> int:
    status = slots[Slot.STATUS :].view(np.int32)
    status[0] = 0
    if threading.current_thread() is not threading.main_thread():
        return native()
    finished = threading.Lock()
    finished.acquire()

    def work() -> None:
        native()
        finished.release()

    worker = threading.Thread(target=work, daemon=True)
    try:
        worker.start()
        finished.acquire()
    except BaseException:
        status[0] = STOPPED
        if worker.ident is not None:
            worker.join()
        status[0] = 0
        raise
    return int(status[0])


class NativeModel(CompiledModel):
    """A program, loaded into this process."""

    def __init__(
        self, program: Program, threads: int = 1, recipe: Recipe | None = None, state: State | None = None
    ) -> None:
        self._recipe = recipe
        self._asked_threads = threads
        custom_ops = recipe.options.custom_ops if recipe else ()
        self._callbacks = {i: Callback(step, custom_ops) for i, step in enumerate(program.steps, 1) if step.callback}
        self._code = NativeCode(*program.objects)
        if os.environ.get("TOSAJIT_PERF_MAP", "0") not in ("", "0"):
            from .native import perf_map

            perf_map.add(self._code, program)
        self._threads = min(threads, cores(), MOST_THREADS) if program.threaded else 1
        self._team = Team(self._code, self._threads) if program.threaded else None
        self._weights = np.array([block.ctypes.data for block in program.weights], np.uintp)
        self._idle: list[Frame] = []
        self._program = program
        self._state = aligned_bytes(program.state.size)
        self._state[:] = program.state
        given = len(program.inputs) - len(program.ties)
        state = State(program.ties, program.inputs[given:]) if state is None else state
        state._require_fit(program.inputs[given:])
        now, first = (
            {v.name: block[v.offset :][: v.size] for v in program.variables} for block in (self._state, program.state)
        )
        super().__init__(program.inputs[:given], program.outputs, program.signatures, now, first, state)

    def __call__(self, /, *positional: ArrayLike, **named: ArrayLike) -> tuple[np.ndarray, ...]:
        inputs = self._checked(positional, named)
        outputs = tuple(np.empty(info.shape, info.dtype) for info in self.outputs)
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = self._frame()
        frame.bind(inputs, outputs)
        with self._turn:
            frame.run()
        frame.release()
        self._idle.append(frame)
        return outputs

    def tap(self, *layers: str | int) -> "NativeModel":
        if self._recipe is None:
            raise InputError("expected a model from `tosajit.compile`")
        recipe = self._recipe.tapped(layers)
        return NativeModel(recipe.program(), self._asked_threads, recipe)

    def _frame(self) -> Frame:
        return Frame(self) if self._program.samples == 1 else _BatchFrame(self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe and self._recipe.source.stage == "kernels":
            raise InputError(
                "a model from stage kernels suits one CPU and one release: to pickle it, compile with passes="
            )
        return _restore, (self._recipe, self._asked_threads, self._saved(), self.state if self.state else None)

    @property
    def _bytes(self) -> int:
        """Weights that are mapped from the cache are shared, and do not count."""
        program = self._program
        code = sum(len(content) + _LOADING_BYTES for content in program.objects)
        weights = sum(block.size for block in program.weights if block.flags.writeable)
        working = program.arena_bytes + program.scratch_bytes + 2 * program.state.size
        return code + weights + working * self._threads


def _restore(recipe: Recipe, threads: int, variables: Variables, state: State | None = None) -> NativeModel:
    recipe = recipe.for_host()
    model = NativeModel(recipe.program(), threads, recipe, state)
    for name, memory in model._variables.items():
        memory[:] = variables[name]
    return model
