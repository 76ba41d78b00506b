"""The loop nest of a kernel: the fewest axes along which all that it loads and stores is strided."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosajit.dialects.kernel import Kernel, Reduce, Ref, Shape, View
from tosajit.dialects.kernel.expressions import with_loads
from tosajit.dialects.kernel.views import shape_from_cuts


def anchor_of(kernels: Sequence[Kernel]) -> Kernel | None:
    return next((kernel for kernel in kernels if kernel.computation.is_anchor), None)


def common_nest(kernels: Sequence[Kernel]) -> Shape | None:
    """For some kernels of which only the last stores its result. An anchor's channels stay the last axis."""
    root, anchor = kernels[-1], anchor_of(kernels)
    channels = anchor.channels if anchor else 1
    # A constant that repeats within the channels can be written out to their length.
    views = [ref.view for kernel in kernels for ref in kernel.loads if not ref.period or channels % ref.period]
    cuts = {root.output.view.size}
    if isinstance(root.computation, Reduce):
        cuts |= set(reduced_span(root, root.computation))
    else:
        views.append(root.output.view)
    cuts = cuts.union(*(view.cuts for view in views))
    if anchor is None:
        return shape_from_cuts(cuts)
    if any(cut % channels for cut in cuts - {1}):
        return None
    if channels > 1 and any(view.runs[-1][1] not in (0, 1) for view in views):
        return None
    rows = shape_from_cuts({cut // channels for cut in cuts - {1}})
    return rows and (*rows, channels)


def in_nest(kernel: Kernel, shape: Shape) -> Kernel:
    """The kernel with its loads and its output in the shape of a nest that fits them."""
    assert kernel.body
    computation = kernel.computation
    if isinstance(computation, Reduce):
        computation, view = _reduction_in_nest(kernel, computation, shape)
        output = kernel.output.seen(view)
    else:
        output = kernel.output.seen(kernel.output.view.reshape(shape))
    body = with_loads(kernel.body, lambda ref: _over(ref, output.shape))
    if (computation, body, output) == (kernel.computation, kernel.body, kernel.output):
        return kernel
    return replace(kernel, computation=computation, body=body, output=output)


def reduced_span(kernel: Kernel, reduction: Reduce) -> tuple[int, int]:
    """The number of elements after the reduced axes, and from them on."""
    shape = kernel.output.shape
    return math.prod(shape[reduction.axes[-1] + 1 :]), math.prod(shape[reduction.axes[0] :])


def _reduction_in_nest(kernel: Kernel, reduction: Reduce, shape: Shape) -> tuple[Reduce, View]:
    """The reduced axes may be several of the nest, or a new one if they have size 1."""
    inner, outer = reduced_span(kernel, reduction)
    axes = tuple(axis for axis in range(len(shape)) if inner <= math.prod(shape[axis + 1 :]) < outer)
    if inner == outer:
        shape, axes = (1, *shape), (0,)
    kept = View.dense(kernel.output.element, [1 if axis in axes else size for axis, size in enumerate(shape)])
    return replace(reduction, axes=axes), replace(kept, offset=kernel.output.view.offset).broadcast(shape)


def _over(ref: Ref, shape: Shape) -> Ref:
    if (view := ref.view.reshape(shape)) is not None:
        return ref.seen(view)
    assert ref.period and ref.buffer.data is not None
    row = np.resize(ref.buffer.data[ref.view.offset :][: ref.period], shape[-1])
    return Ref.constant(np.broadcast_to(row, shape), ref.element, ref.buffer.layers)
