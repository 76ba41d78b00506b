"""Other runtimes abort on some models, so they run in a process that we can afford to lose."""

import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from itertools import count
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tosajit.dialects.errors import ExecutionError, ModelError

from ..host.locks import new_lock
from ..tflite.editing import compact, part, reshaped
from ..tflite.records import Subgraph
from ..tflite.writer import write
from . import USE_DELEGATE

_tokens = count(1)
_started: "weakref.WeakValueDictionary[int, Child]" = weakref.WeakValueDictionary()


class Excerpt(NamedTuple):
    """Some nodes of a subgraph as a model of their own, with these tensors as its inputs and outputs."""

    subgraph: int
    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    xnnpack: bool = False


class Child:
    """It starts at the first request, and again after a crash or a `fork`. `graphs` are the TFLite model, if any."""

    def __init__(self, graphs: Sequence[Subgraph] = ()) -> None:
        self.graphs = graphs
        self._turn = new_lock()
        self._owner: int | None = None
        self.token = 0
        """A number for its present process, which no other has."""

    def run_tosa(self, flatbuffer: bytes, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._ask("the TOSA reference model", "run_tosa", flatbuffer, list(inputs))

    def run_litert(self, excerpt: Excerpt, inputs: Sequence[np.ndarray], resume: bool = False) -> list[np.ndarray]:
        """With `resume`, the last run's interpreter serves again if it is still there."""
        key = tuple(excerpt)
        while (outputs := self._ask("LiteRT", "run_litert", key, list(inputs), resume, False)) is None:
            content = self._file(excerpt, [array.shape for array in inputs])[0]
            self._ask("LiteRT", "keep_litert", key, content, excerpt.xnnpack)
        return outputs

    @staticmethod
    def holding(token: int) -> "Child":
        """The one whose process has that token, and so the state that LiteRT had then."""
        child = _started.get(token)
        if child is None or (child.token, child._owner) != (token, os.getpid()):
            cause = "a fork, a crash or an interruption"
            raise ExecutionError(f"the state that LiteRT held was lost in {cause}: call reset() to start again")
        return child

    def continue_litert(self, excerpt: Excerpt, inputs: Sequence[np.ndarray], reset_tensors: bool) -> list[np.ndarray]:
        """Go on from the state of this excerpt's last run."""
        outputs = self._ask("LiteRT", "run_litert", tuple(excerpt), list(inputs), True, reset_tensors)
        if outputs is None:
            raise ExecutionError(
                f"LiteRT holds the variables in another partition, such as a signature's: {USE_DELEGATE}"
            )
        return outputs

    def litert_shapes(self, excerpt: Excerpt, inputs: Sequence[tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        """Each tensor's shape once LiteRT has prepared the nodes. It fails if LiteRT does not support them."""
        content, tensors = self._file(excerpt, inputs)
        shapes = self._ask("LiteRT", "litert_shapes", content)
        return {tensors[index]: shape for index, shape in shapes if index < len(tensors)}  # the rest are temporaries

    def _file(self, excerpt: Excerpt, shapes: Sequence[tuple[int, ...]]) -> tuple[bytes, list[int]]:
        """The excerpt with inputs of these shapes, and the index in the whole model of each of its tensors."""
        first, *others = part(self.graphs, excerpt.subgraph, excerpt.nodes, excerpt.inputs, excerpt.outputs)
        first = reshaped(first, dict(zip(excerpt.inputs, shapes, strict=True)))
        try:
            return write(compact([first, *others])), sorted(first.used)
        except ModelError as error:
            raise ExecutionError(str(error)) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owner is not None:
            self._owner = None
            self._finalizer()

    def _ask(self, runtime: str, method: str, *arguments: object) -> Any:
        with self._turn:
            try:
                if self._owner != os.getpid():
                    self._start()
                logged = os.fstat(self._log.fileno()).st_size
                self._pipe.send((method, arguments))
                result, failure = self._pipe.recv()
            except (EOFError, ConnectionError):
                code, said = self._process.wait(), self._said(0, slice(-2, None))
                self.__exit__()
                how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
                raise ExecutionError(f"{runtime} crashed ({how}){said}") from None
            except BaseException:  # its late answer would be taken for that of the next request
                self.__exit__()
                raise
            if failure is not None:
                said = self._said(logged, slice(2)) if method in ("run_tosa", "run_micro") else ""
                raise ExecutionError(f"{runtime} failed: {failure[:500]}{said}")
            return result

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("worker.py"), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                process_group=0,  # out of the reach of Ctrl-C
            )
        self._owner = os.getpid()
        self.token = next(_tokens)
        _started[self.token] = self
        self._finalizer = weakref.finalize(self, _stop, self._owner, self._process, self._pipe, self._log)

    def _said(self, start: int, which: slice) -> str:
        """Some of the lines that it has logged since an offset."""
        end = os.fstat(self._log.fileno()).st_size
        lines = os.pread(self._log.fileno(), end - start, start).decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith(("INFO", "WARNING: Different TOSA"))]
        return f": {' '.join(said[which])[:500]}" if said else ""


def _stop(owner: int, process: subprocess.Popen, *files: Any) -> None:
    if owner == os.getpid():
        process.kill()
        process.wait()
    for file in files:
        file.close()
