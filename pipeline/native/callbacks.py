"""Calling users' NumPy functions from compiled code."""

import ctypes
from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np

from tosajit.dialects.custom_ops import CustomNode, CustomOp, Function, as_results
from tosajit.dialects.errors import ExecutionError, UnsupportedError
from tosajit.dialects.frame import STOPPED, Slot, Step
from tosajit.dialects.signature import TensorInfo

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_size_t))


class Callback:
    """A step that gives one result of a node's function."""

    def __init__(self, step: Step, custom_ops: Sequence[CustomOp]) -> None:
        self._node = node = CustomNode._from_json(step.callback)
        self._position = step.result
        self._expected = ", ".join(map(str, node.outputs))
        custom = next((op for op in custom_ops if op.operator == node.operator and not op.is_lowering), None)
        if custom is None:
            raise UnsupportedError(f"{node}: expected a NumPy function for {node.operator} in custom_ops, found none")
        self._function: Function = custom.for_node(node)

    def run(self, words: Sequence[int], results: list[np.ndarray]) -> None:
        """`Slot.CALLBACK` describes the words. A node's first step leaves `results` for its others."""
        inputs, outputs = self._node._passed
        if not self._position:
            results[:] = self._computed(map(_array_at, words[2 : 2 + len(inputs)], inputs))
        _array_at(words[1], outputs[self._position])[...] = results[self._position]

    def _computed(self, passed: Iterator[np.ndarray]) -> list[np.ndarray]:
        """The function gets copies, which it may keep or change."""
        node = self._node
        inputs = [x and (next(passed).copy() if all(x.shape) else np.empty(x.shape, x.dtype)) for x in node.inputs]
        try:
            results = as_results(self._function(*inputs))
        except Exception as error:
            error.add_note(f"in the function for {node}")
            raise
        found = ", ".join(map(_type_of, results))
        if found != self._expected:
            raise ExecutionError(
                f"{node}: expected its function to return {self._expected}, found {found or 'nothing'}"
            )
        return [result for result in results if result.size]


def _type_of(result: object) -> str:
    if isinstance(result, np.ndarray | np.generic):
        return f"{result.dtype.name}{list(result.shape)}"
    return type(result).__name__


def _array_at(address: int, info: TensorInfo) -> np.ndarray:
    memory = memoryview((ctypes.c_byte * info.bytes).from_address(address))
    return np.ndarray(info.shape, info.dtype, memory)


def with_callbacks(native: Callable[[], int], slots: np.ndarray, callbacks: dict[int, Callback]) -> int:
    """Run, and raise what a function raised. `callbacks` are by the step's number."""
    status = slots[Slot.STATUS :].view(np.int32)
    raised: list[BaseException] = []

    def serve() -> Generator[None, Sequence[int], None]:
        """ctypes drops an exception, and a pending Ctrl-C is raised as soon as Python is entered. A function would
        be entered before its `try`, but a generator resumes inside it."""
        results: list[np.ndarray] = []
        try:
            while True:
                words = yield
                callbacks[words[0]].run(words, results)
        except GeneratorExit:
            raise
        except BaseException as error:
            status[0] = STOPPED
            raised.append(error)
        yield

    server = serve()
    next(server)
    entry = _ENTRY(server.send)
    slots[Slot.CALLBACK] = ctypes.c_void_p.from_buffer(entry).value
    outcome = native()
    if raised:
        status[0] = 0
        raise raised.pop()
    return outcome
