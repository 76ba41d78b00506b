"""Running a compiled model. Nothing here needs MLIR."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosajit.dialects.errors import ExecutionError, InputError
from tosajit.dialects.frame import ENTRY, STOPPED, Slot
from tosajit.dialects.names import node_of
from tosajit.dialects.signature import TensorInfo

from .host.system import cores
from .native.batches import SampleLoop
from .native.callbacks import Callback, with_callbacks
from .native.code import NativeCode, aligned_bytes
from .native.threads import MOST_THREADS, Team
from .program import Program
from .recipe import Recipe
from .state import State

_FUEL = 200_000_000  # cycles: few enough that Ctrl-C feels prompt


def checked_input(value: ArrayLike, expected: TensorInfo) -> np.ndarray:
    """The value as a contiguous, aligned array in this machine's byte order. It is never cast or reshaped."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"input '{expected.name}': expected {expected}, found no array: {error}") from None
    if array.shape != expected.shape or array.dtype.newbyteorder("=") != expected.dtype:
        raise InputError(f"input '{expected.name}': expected {expected}, found {array.dtype.name}{list(array.shape)}")
    flags = array.flags
    return (
        array
        if flags.c_contiguous and flags.aligned and array.dtype.isnative
        else array.astype(expected.dtype, order="C")
    )


class Frame:
    """What one run needs to itself: an arena, and the pointers to its inputs and outputs."""

    def __init__(self, model: "CompiledModel") -> None:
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
        self.call: Callable[[], int] = native
        """Run, and return the status. Any but 0 goes to `failure`."""

    def bind(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        """The caller has checked the arrays."""
        self._bound = (*inputs, *outputs)
        self._pointers[:] = [array.ctypes.data for array in self._bound]

    def release(self) -> None:
        self._bound = ()

    def run(self) -> None:
        if status := self.call():
            raise self.failure(status)

    def failure(self, status: int) -> ExecutionError:
        """The error to raise. After this the frame can run again."""
        self._status[0] = 0
        step = self._program.steps[status - 1]
        node = node_of(step.blamed)
        return ExecutionError(f"{f'node {node[1]} ({step.blamed})' if node else step.name}: {step.fault}")


class _BatchFrame(Frame):
    """For a program that runs once for each sample. Each thread that takes whole samples has a frame of its own."""

    def __init__(self, model: "CompiledModel") -> None:
        program = model._program
        is_profiled = model._recipe and model._recipe.options.profiled  # which times one step after another
        threads = 1 if is_profiled or program.samples < model._threads else model._threads
        self._frames = [Frame(model) for _ in range(threads)]
        lanes = [(frame.slots, frame._pointers) for frame in self._frames]
        sizes = [info.bytes // program.samples for info in program.inputs + program.outputs]
        self.call = loop = SampleLoop(model._code.address(ENTRY), model._team, lanes, program.samples, sizes)
        self.ticks = self._frames[0].ticks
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


class CompiledModel:
    """A model as native code. Call it with its inputs, by position or by name, to get a tuple of new arrays.

    Several threads may call it at once. If it has state, their calls take turns. It pickles as its source and its
    state, and is compiled for the machine where it lands, or found in that machine's cache.
    """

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
        self._adopt(program, state)

    def _adopt(self, program: Program, shared: State | None = None) -> None:
        self._program = program
        self._inputs_given = len(program.inputs) - len(program.ties)
        tied = program.inputs[self._inputs_given :]
        self.state = State(program.ties, tied) if shared is None else shared
        """The tensors that `state=` has tied."""
        self.state._require_fit(tied)
        self._state = aligned_bytes(program.state.size)
        self._state[:] = program.state
        self._turn = self.state._lock if program.variables or program.ties else nullcontext()
        self._positions = {name: i for signature in program.signatures for name, i in signature.inputs}
        self._positions |= {info.name: i for i, info in reversed(list(enumerate(self.inputs)))}

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._program.inputs[: self._inputs_given]

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._program.outputs

    def reset(self) -> None:
        """Give every variable its first value again, and every tied tensor zeros."""
        with self._turn:
            self._state[:] = self._program.state
            for array in self.state.values():
                array[...] = 0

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

    def tap(self, *layers: str | int) -> "CompiledModel":
        """A new model with the same inputs, whose outputs are the results of these layers, by name or node index.

        An index gives all of the node's results, after its fused activation. Variables start from their first values.
        """
        if self._recipe is None:
            raise InputError("expected a model from `tosajit.compile`")
        recipe = self._recipe.tapped(layers)
        return CompiledModel(recipe.program(), self._asked_threads, recipe)

    def _frame(self) -> Frame:
        return Frame(self) if self._program.samples == 1 else _BatchFrame(self)

    def _checked(self, positional: Sequence[ArrayLike], named: dict[str, ArrayLike]) -> list[np.ndarray]:
        values = self._in_order(positional, named) if named or len(positional) != len(self.inputs) else positional
        return [*map(checked_input, values, self.inputs), *self.state._arrays.values()]

    def _in_order(self, positional: Sequence[ArrayLike], named: dict[str, ArrayLike]) -> list[ArrayLike]:
        expected = ", ".join(f"'{info.name}' {info}" for info in self.inputs)
        values = dict(enumerate(positional))
        for name, value in named.items():
            if name not in self._positions or self._positions[name] in values:
                problem = "twice" if name in self._positions else "instead"
                raise InputError(f"expected the inputs {expected}, found '{name}' {problem}")
            values[self._positions[name]] = value
        if len(values) != len(self.inputs):
            raise InputError(
                f"expected {len(self.inputs)} input{'s' * (len(self.inputs) != 1)} ({expected}), found {len(values)}"
            )
        return [values[i] for i in range(len(values))]

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe and self._recipe.source.stage == "kernels":
            raise InputError(
                "a model from stage kernels suits one CPU and one release: to pickle it, compile with passes="
            )
        with self._turn:
            variables = {v.name: self._state[v.offset :][: v.size].copy() for v in self._program.variables}
        return _restore, (self._recipe, self._asked_threads, variables, self.state if self.state else None)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<tosajit.CompiledModel ({inputs}) -> ({outputs})>"


def _restore(
    recipe: Recipe, threads: int, variables: dict[str, np.ndarray], state: State | None = None
) -> CompiledModel:
    recipe = recipe.for_host()
    model = CompiledModel(recipe.program(), threads, recipe, state)
    for variable in model._program.variables:
        model._state[variable.offset :][: variable.size] = variables[variable.name]
    return model
