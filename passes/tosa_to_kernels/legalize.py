"""The pass `legalize`."""

from dataclasses import dataclass, replace

from tosajit.dialects.kernel import Builder, Depthwise, Kernel, KernelGraph, Matmul, Pad, Window, expand
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass


@dataclass(frozen=True)
class Legalize(KernelPass):
    """Turn each PAD into copies, and give each computation its operands in the layout that it reads."""

    required = True

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        expand(graph, _legalize)


def _legalize(builder: Builder, kernel: Kernel) -> Kernel | None:
    computation = kernel.computation
    if isinstance(computation, Pad):
        _expand_pad(builder, kernel, computation)
        return None
    if isinstance(computation, Matmul):
        kernel = _pixels_as_rows(builder, kernel, computation)
    for role, axes in computation.dense_axes.items():
        operand = kernel.operands[role]
        will_be_packed = role == "weights" and operand.is_constant
        if not will_be_packed and not operand.view.has_dense_rows(axes):
            kernel = kernel.with_operands(**{role: builder.copy(operand)})
    return _column_as_row(kernel, computation) if isinstance(computation, Depthwise) else kernel


def _expand_pad(builder: Builder, kernel: Kernel, pad: Pad) -> None:
    """A copy into the middle, and a fill of each border."""
    x, fill, rest = kernel.operands["input"], kernel.operands["fill"], kernel.output
    builder.copy(x, rest.seen(rest.view.slice(pad.before, x.shape)))
    for axis, (before, size) in enumerate(zip(pad.before, x.shape, strict=True)):
        after = rest.shape[axis] - before - size
        for border in (rest.slice_axis(axis, 0, before), rest.slice_axis(axis, before + size, after)):
            if border.view.size:
                builder.copy(fill.broadcast(border.shape), border)
        rest = rest.slice_axis(axis, before, size)


def _pixels_as_rows(builder: Builder, kernel: Kernel, computation: Matmul) -> Kernel:
    """Under a 1x1 window, the pixels of all images that share weights are the rows of one matrix."""
    x = kernel.operands["input"]
    if not computation.window.is_pointwise(x.shape):
        return kernel
    batches, depth = kernel.operands["weights"].shape[0], x.shape[3]
    rows = x.view.size // (batches * depth)
    kernel = kernel.with_operands(input=builder.reshape(x, (batches, rows, 1, depth)))
    return replace(kernel, computation=replace(computation, window=Window((rows, 1))))


def _column_as_row(kernel: Kernel, computation: Depthwise) -> Kernel:
    """A depthwise kernel's tiles and groups run along rows, so a single column is better seen as a row."""
    x, window = kernel.operands["input"], computation.window
    is_column = x.shape[2] == window.outputs[1] == window.size[1] == 1 and not window.padding[1]
    if not is_column or not x.view.is_contiguous:
        return kernel
    turned = Window(
        *(pair[::-1] for pair in (window.outputs, window.size, window.stride, window.dilation, window.padding))
    )
    kernel = kernel.with_operands(input=x.select((0, 2, 1, 3)), weights=kernel.operands["weights"].select((1, 0, 2)))
    return replace(kernel, computation=replace(computation, window=turned))
