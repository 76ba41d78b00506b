"""The pass `rewrite-products`: matrix products whose shapes suit a register tile badly."""

from dataclasses import dataclass
from functools import partial

from tosajit.dialects.elements import F32
from tosajit.dialects.kernel import (
    MOST_ELEMENTS,
    Buffer,
    Builder,
    Kernel,
    KernelGraph,
    Matmul,
    Ref,
    View,
    Window,
    expand,
)
from tosajit.dialects.options import Options
from tosajit.passes.base import KernelPass

_FEW_ROWS = 4  # times fewer than the other side has, and than the sums are long
_REDUCTION_OVERHEAD = 16  # what starting and ending a sum costs, in terms
_MOST_LANES = 8  # that count: with more columns, a reduction waits for its loads


@dataclass(frozen=True)
class RewriteProducts(KernelPass):
    """Multiply a broadcast pixel once, turn a product round, or make a reduction of a narrow one."""

    context: bool = True
    turn: bool = True
    narrow: bool = True

    def rewrite(self, graph: KernelGraph, options: Options) -> None:
        if self.context:
            expand(graph, partial(_split_context, graph.writers()))
        if self.turn:
            expand(graph, _turn_round)
        if self.narrow:
            expand(graph, partial(_reduce_narrow, graph.target.lanes(F32)))


def _is_product(kernel: Kernel) -> bool:
    """Whether it is a plain product of matrices, and stores its sums as they are."""
    if not isinstance(kernel.computation, Matmul) or "taps" in kernel.operands or len(kernel.ops) > 1:
        return False
    return kernel.window.is_pointwise(kernel.operands["input"].shape)


def _is_one_pixel(image: Ref) -> bool:
    return not any(stride for _, stride in image.view.select((1, 2)).runs)


def _split_context(writers: dict[Buffer, list[Kernel]], builder: Builder, kernel: Kernel) -> Kernel | None:
    """Global context is often one pixel, broadcast and concatenated to an image. Its products are computed once."""
    if not _is_product(kernel) or (x := kernel.operands["input"]).element is not F32:
        return kernel
    parts = _concatenated(x, writers[x.buffer])
    if len(parts) != 2 or sum(map(_is_one_pixel, parts)) != 1:
        return kernel
    sums = []
    start = 0
    for part in parts:
        operands = {"input": part, "weights": kernel.operands["weights"].slice_axis(1, start, part.shape[3])}
        start += part.shape[3]
        if _is_one_pixel(part):
            operands["input"] = part.slice_axis(1, 0, 1).slice_axis(2, 0, 1)
            operands |= {role: ref for role, ref in kernel.operands.items() if role == "bias"}
        batches, height, width, depth = operands["input"].shape
        output = Ref.new(F32, (batches, height, width, kernel.channels))
        sums.append(builder.kernel(Matmul(Window((height, width))), operands, output, macs=output.view.size * depth))
    builder.elementwise("add", sums, builder.reshape(kernel.output, (*x.shape[:3], kernel.channels)))
    return None


def _concatenated(x: Ref, writers: list[Kernel]) -> list[Ref]:
    """The images whose channels were copied side by side to make `x`, if that is how it was made."""
    parts = []
    start = 0
    for writer in writers:
        source = writer.copied
        if source is None or len(source.shape) != 4 or writer.alone:
            return []
        if writer.output.view != x.view.slice_axis(3, start, source.shape[3]):
            return []
        parts.append(source)
        start += source.shape[3]
    return parts if start == x.shape[3] else []


def _turn_round(builder: Builder, kernel: Kernel) -> Kernel | None:
    """A few rows times a transposed matrix, as in a step of attention. Turned round, the small side gets packed."""
    if not _is_product(kernel) or "bias" in kernel.operands:
        return kernel
    assert isinstance(kernel.computation, Matmul)
    x, weights = kernel.operands["input"], kernel.operands["weights"]
    batches, depth, columns = weights.shape
    rows = x.shape[1]
    is_transposed = not weights.is_constant and weights.view.strides[1] == 1
    if not is_transposed or x.shape != (batches, rows, 1, depth) or _FEW_ROWS * rows > min(depth, columns):
        return kernel
    operands = {
        "input": builder.reshape(weights.select((0, 2, 1)), (batches, columns, 1, depth)),
        "weights": x.select((0, 3, 1)),
    }
    computation = Matmul(Window((columns, 1)), kernel.computation.zero_points[::-1])
    turned = builder.kernel(
        computation, operands, Ref.new(kernel.output.element, (batches, columns, rows)), macs=kernel.macs
    )
    builder.copy(turned.select((0, 2, 1)), builder.reshape(kernel.output, (batches, rows, columns)))
    return None


def _reduce_narrow(lanes: int, builder: Builder, kernel: Kernel) -> Kernel | None:
    """A few long columns would leave most of a tile's lanes empty, so here the lanes run along the sum."""
    if not _is_product(kernel) or (x := kernel.operands["input"]).element is not F32:
        return kernel
    weights = kernel.operands["weights"]
    batches, depth, columns = weights.shape
    in_a_tile = depth * min(lanes, _MOST_LANES) * 3 // 4  # its time, in terms of a reduction
    if columns * (depth + _REDUCTION_OVERHEAD) >= in_a_tile or x.view.size * columns > MOST_ELEMENTS:
        return kernel
    rows = builder.reshape(x, (batches, x.view.size // (batches * depth), 1, depth))
    factors = builder.reshape(builder.with_dense_rows(weights.select((0, 2, 1))), (batches, 1, columns, depth))
    each = View.dense(F32, (*rows.shape[:2], columns, depth))
    products = builder.elementwise("mul", [builder.with_dense_rows(rows), factors], each)
    if bias := kernel.operands.get("bias"):
        sums = builder.reduce("add", products, 3, kernel.output.view, macs=each.size)
        builder.elementwise("add", [sums, bias], kernel.output)
    else:
        builder.reduce("add", products, 3, kernel.output, macs=each.size)
    return None
