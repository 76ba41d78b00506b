"""How far a kernel's output may overlap an input that nothing reads afterwards.

On one thread these kernels go through both from front to back, a band at a time. So they may share memory if the
output starts far enough ahead that no band is written over input that is still to be read:

    output   |  written  |  band  |              |
    input    <-- lead -->|  read  |  to be read            |
"""

import numpy as np

from tosajit.dialects.kernel import Buffer, Kernel, Map, Pool, Ref, Rows, Strips, tiles

_MAP_BAND = 64  # elements; no block of `kernels_to_vector/maps.py` over dense rows has more


def lead(kernel: Kernel, buffer: Buffer) -> int | None:
    """The bytes by which the output must start before this buffer. None if they have to be apart."""
    leads = [_lead(kernel, ref) for ref in kernel.reads if ref.buffer is buffer]
    known = [each for each in leads if each is not None]
    return max(0, *known) if kernel.output.is_whole and known and known == leads else None


def _lead(kernel: Kernel, ref: Ref) -> int | None:
    is_loaded = ref in kernel.loads and ref.view.is_contiguous
    roles = [role for role, operand in kernel.operands.items() if operand == ref]
    if any(expr.ref == ref and expr.op != "load" for expr in kernel.ops):
        return None
    if isinstance(kernel.computation, Map) and is_loaded:
        return _of_map(kernel, ref)
    if not isinstance(kernel.schedule, Strips | Rows) and not isinstance(kernel.computation, Pool):
        return None
    if roles == ["input"] and ref not in kernel.loads and min(ref.view.strides) >= 0:
        return _of_bands(kernel, ref, _window_starts(kernel, ref))
    if is_loaded and not roles and not (kernel.packing and kernel.packing.repairs):
        return _of_bands(kernel, ref, _first_rows(kernel) * kernel.window.outputs[1] * kernel.channels)
    return None


def _of_map(kernel: Kernel, ref: Ref) -> int | None:
    if any(load.view.runs and load.view.runs[-1][1] not in (0, 1) for load in kernel.loads):
        return None  # it may go in transposed blocks
    growth = max(kernel.output.element.bytes - ref.element.bytes, 0) * ref.view.size
    return _MAP_BAND * kernel.output.element.bytes + growth - ref.view.offset * ref.element.bytes


def _band_height(kernel: Kernel) -> int:
    return kernel.schedule.strip if isinstance(kernel.schedule, Strips) else 1


def _first_rows(kernel: Kernel) -> np.ndarray:
    """Of each band of output, counted through all the images."""
    height, band = kernel.window.outputs[0], _band_height(kernel)
    tops = np.minimum(np.arange(tiles(height, band)) * band, height - band)
    return (np.arange(kernel.operands["input"].shape[0])[:, None] * height + tops).ravel()


def _window_starts(kernel: Kernel, x: Ref) -> np.ndarray:
    """For each band, the first element of the input that is needed once it has begun to write."""
    window, packing = kernel.window, kernel.packing
    images, tops = np.divmod(_first_rows(kernel), window.outputs[0])
    rows = tops * window.stride[0] - window.padding[0]
    is_copied = packing is not None and packing.copies_input and not packing.repairs
    if is_copied and isinstance(kernel.schedule, Rows):  # its ring has kept the rows of the band before
        rows += (tops > 0) * max(window.span(0) - window.stride[0], 0)
    starts = images * x.view.strides[0] + rows.clip(0) * x.view.strides[1]
    return np.append(starts[1:], x.buffer.size) if is_copied else starts


def _of_bands(kernel: Kernel, ref: Ref, starts: np.ndarray) -> int:
    row_bytes = kernel.window.outputs[1] * kernel.channels * kernel.output.element.bytes
    written = (_first_rows(kernel) + _band_height(kernel)) * row_bytes
    needed = np.minimum.accumulate(starts[::-1])[::-1]
    return int((written - (ref.view.offset + needed) * ref.element.bytes).max())
