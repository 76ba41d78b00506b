"""One of LiteRT's partitions: the memory that delegate.ll runs it from, filled in for each set of input shapes."""

import ctypes
from functools import cache, lru_cache
from importlib import resources

import numpy as np

from tosajit.dialects.errors import ExecutionError

from ..backends.partitions import Partition
from ..model import REMEMBERED_SHAPES
from ..native.code import NativeCode
from ..runtime import Frame, NativeModel
from ..tflite.editing import Shape
from .claims import Claim
from .structures import TYPES, Context, libc, listed

_WORDS = 11  # of a %Kernel
_Report = ctypes.CFUNCTYPE(None, ctypes.c_int32)


class Resources:
    """Where each resource variable's latest value is: with the program that last ran on it, or here."""

    def __init__(self) -> None:
        self._places: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def pointer(self, name: str, first: np.ndarray) -> int:
        """The address of the value's address. The value comes here, since the program that has it may be unloaded."""
        if name not in self._places:
            home = first.copy()
            self._places[name] = home, np.array([home.ctypes.data], np.uintp)
        home, latest = self._places[name]
        if home.size != first.size:
            raise ExecutionError(f"the variable '{name}' holds {home.size} bytes, and now needs {first.size}")
        ctypes.memmove(home.ctypes.data, int(latest[0]), home.size)
        latest[0] = home.ctypes.data
        return latest.ctypes.data


class Kernel:
    def __init__(self, context: Context, claim: Claim, piece: Partition | None, threads: int, held: Resources) -> None:
        self._context = context
        self.claim = claim
        self._piece = piece
        self._threads = threads
        self._resources = held
        self.inputs = piece.inputs if piece else ()
        self.outputs = piece.outputs if piece else ()
        self._loaded = lru_cache(REMEMBERED_SHAPES)(self._load)
        self._frame: Frame
        self._report = _Report(lambda status: context.report(self._frame.failure(status)))
        self._words = np.zeros(_WORDS, np.uintp)
        self.address = self._words.ctypes.data

    def prepare(self) -> None:
        """Compile for the shapes that the inputs have now, and tell LiteRT those of the outputs."""
        if (piece := self._piece) is None:
            return
        tensors = self._context.tensors
        model, frame = self._loaded(piece, tuple(listed(tensors[i].dims) for i in self.inputs))
        for index, info in zip(self.inputs, model.inputs, strict=True):
            if tensors[index].type != TYPES[info.dtype.name]:
                raise ExecutionError(f"tensor {index}: expected {info}, found LiteRT's type {tensors[index].type}")
        for index, info in zip(self.outputs, model.outputs, strict=True):
            tensors[index].type = TYPES[info.dtype.name]  # where a node's option overrules the file's tensor
            self._context.resize(index, info.shape)

        ports = np.array(self.inputs + self.outputs, np.uintp)
        variables, shared = self._state_of(model, piece)
        self._words[:] = (
            *frame.entry,
            *(len(ports), ports.ctypes.data, frame._pointers.ctypes.data),
            *(len(variables), variables.ctypes.data),
            *(len(shared), shared.ctypes.data),
            *(ctypes.cast(function, ctypes.c_void_p).value for function in (libc.memcpy, self._report)),
        )
        self._frame = frame
        self._keeps = ports, variables, shared

    def _load(self, piece: Partition, shapes: tuple[Shape, ...]) -> tuple[NativeModel, Frame]:
        recipe = self.claim.recipe(piece, shapes)
        model = NativeModel(recipe.program(), self._threads, recipe)
        return model, model._frame()

    def _state_of(self, model: NativeModel, piece: Partition) -> tuple[np.ndarray, np.ndarray]:
        """A %Variable for each of the subgraph's variable tensors, and a %Resource for every other variable."""
        own = f"g{self.claim.entry}" if self.claim.entry and self.claim.is_whole(piece) else "main"
        variables = []
        shared = []
        for name, memory in model._variables.items():
            function, _, index = name.partition("/")
            if function != own or ":" in name:
                shared.append(
                    (self._resources.pointer(name, model._first_values[name]), memory.ctypes.data, memory.size)
                )
            elif (size := self._context.tensors[int(index)].bytes) == memory.size:
                variables.append((int(index), memory.ctypes.data, size))
            else:
                raise ExecutionError(f"the variable tensor {index} holds {size} bytes, and now needs {memory.size}")
        return np.array(variables, np.uintp), np.array(shared, np.uintp)


def invoke_address() -> int:
    return _code().address("tosajit_invoke")


@cache
def _code() -> NativeCode:
    return NativeCode.of_text(resources.files("tosajit.llvm").joinpath("delegate.ll").read_text())
