"""Running a model with each buffer against a page that may not be touched, so that a stray access ends the process."""

import ctypes
import mmap

import numpy as np

from tosajit.dialects.frame import Slot
from tosajit.runtime import Frame

PAGE = mmap.PAGESIZE


def guarded(values, at_end):
    pages = -(-values.nbytes // PAGE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * PAGE), np.uint8)
    for page in (0, pages + 1):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page * PAGE), ctypes.c_size_t(PAGE), 0) == 0
        )
    start = (pages + 1) * PAGE - values.nbytes if at_end else PAGE
    array = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def run_guarded(model, inputs, at_end):
    frame = Frame(model)
    blocks = [guarded(block, at_end) for block in model._program.weights]
    weights = np.array([block.ctypes.data for block in blocks], np.uintp)
    arena = guarded(np.full_like(frame.arena, 0xFF), at_end)
    frame.slots[Slot.WEIGHTS], frame.slots[Slot.ARENA] = weights.ctypes.data, arena.ctypes.data
    outputs = [guarded(np.zeros(y.shape, y.dtype), at_end) for y in model.outputs]
    frame.bind([guarded(x, at_end) for x in inputs], outputs)
    frame.run()
    return outputs
