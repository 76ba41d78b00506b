"""What we use of LiteRT's C interface for delegates. Its wheel exports no function, so all go through `Context`."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from tosajit.dialects.errors import ExecutionError

KNOWN_RELEASES = ("2.4",)
"""Of `ai-edge-litert`: those whose structures are these, and those in delegate.ll."""

OK = 0
FAILED = 1
ALLOWS_DYNAMIC_TENSORS = 1

TYPES = {
    "float32": 1, "int32": 2, "uint8": 3, "int64": 4, "string": 5, "bool": 6, "int16": 7, "complex64": 8, "int8": 9,
    "float16": 10, "float64": 11, "uint32": 16, "uint16": 17,
}  # fmt: skip

Integers = POINTER(c_int)
"""Their number, and then the integers."""

libc = ctypes.CDLL(None)
libc.malloc.restype = Integers


def listed(integers: Any) -> tuple[int, ...]:
    return tuple(integers[1 : 1 + integers[0]])


def packed(values: Sequence[int]) -> ctypes.Array:
    return (c_int * (1 + len(values)))(len(values), *values)


class Tensor(Structure):
    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", Integers),
        ("_quantization_and_allocation_type", c_int * 3),
        ("bytes", c_size_t),
        ("_rest", c_void_p * 8),
    )


class Node(Structure):
    """Only its start."""

    _fields_ = (("_tensors", c_void_p * 4), ("user_data", c_void_p))


class Parameters(Structure):
    """Of one partition."""

    _fields_ = (("delegate", c_void_p), ("nodes", Integers), ("inputs", Integers), ("outputs", Integers))


class Context(Structure):
    """One subgraph."""

    def plan(self) -> tuple[int, ...]:
        self.GetExecutionPlan(self, byref(plan := Integers()))
        return listed(plan)

    def is_subgraph(self, index: int) -> bool:
        if self.AcquireSubgraphContext(self, index, byref(found := c_void_p())) != OK:
            return False
        self.ReleaseSubgraphContext(self, index)
        return found.value == ctypes.addressof(self)

    def resize(self, index: int, shape: Sequence[int]) -> None:
        given = packed(shape)
        owned = libc.malloc(c_size_t(ctypes.sizeof(given)))  # LiteRT frees it
        ctypes.memmove(owned, given, ctypes.sizeof(given))
        if self.ResizeTensor(self, self.tensors[index], owned) != OK:
            raise ExecutionError(f"LiteRT cannot give tensor {index} the shape {list(shape)}")

    def report(self, error: BaseException) -> None:
        """LiteRT raises the message once we return `FAILED`."""
        message = f"tosajit: {str(error) or type(error).__name__}"
        variadic = ctypes.cast(self.ReportError, CFUNCTYPE(None, POINTER(Context), c_char_p))
        variadic(self, b"%s", message.encode(errors="replace"))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around the work of a callback, whose exception ctypes would drop."""
        try:
            yield
        except BaseException as error:
            self.report(error)


Initialize = CFUNCTYPE(c_void_p, POINTER(Context), POINTER(Parameters), c_size_t)
PrepareNode = CFUNCTYPE(c_int, POINTER(Context), POINTER(Node))
PrepareSubgraph = CFUNCTYPE(c_int, POINTER(Context), c_void_p)


class Registration(Structure):
    """The kernel that stands for each partition."""

    _fields_ = (
        ("init", Initialize),
        ("free", c_void_p),
        ("prepare", PrepareNode),
        ("invoke", c_void_p),
        ("profiling_string", c_void_p),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
        ("_rest", c_void_p * 3),
    )


class NativeDelegate(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("Prepare", PrepareSubgraph),
        ("_buffer_handles", c_void_p * 3),
        ("flags", c_int64),
        ("_opaque_builder", c_void_p),
    )


def _method(*arguments: Any) -> Any:
    return CFUNCTYPE(c_int, POINTER(Context), *arguments)


Context._fields_ = (
    ("tensors_size", c_size_t),
    ("GetExecutionPlan", _method(POINTER(Integers))),
    ("tensors", POINTER(Tensor)),
    ("_implementation", c_void_p),
    ("ResizeTensor", _method(POINTER(Tensor), Integers)),
    ("ReportError", c_void_p),
    ("_tensors_and_nodes", c_void_p * 2),
    ("ReplaceNodeSubsetsWithDelegateKernels", _method(Registration, Integers, c_void_p)),
    ("_unused", c_void_p * 14),
    ("AcquireSubgraphContext", _method(c_int, POINTER(c_void_p))),
    ("ReleaseSubgraphContext", _method(c_int)),
)
