"""Files as memory. Python's `mmap` keeps a descriptor open for each, and a model may have thousands of blocks."""

import ctypes
import io
import mmap
import os
import weakref

import numpy as np

_libc = ctypes.CDLL(None)
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_libc.mmap.restype = ctypes.c_void_p
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
_FAILED = ctypes.c_void_p(-1).value


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (address, True)}
        weakref.finalize(self, _libc.munmap, address, size).atexit = False


def mapped(file: io.FileIO) -> np.ndarray:
    """Its bytes, read-only, for as long as the array or a view of it lives."""
    size = os.fstat(file.fileno()).st_size
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == _FAILED:
        raise OSError("the file cannot be mapped")
    return np.asarray(_Mapping(address, size))
