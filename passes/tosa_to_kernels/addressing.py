"""Ops that move elements. Most become views; the others become copies, which their producers can absorb."""

from dataclasses import replace

import numpy as np

from tosajit.dialects.attributes import NUMPY_TYPES
from tosajit.dialects.limits import spend

from .graph import Block, Ref
from .reading import Op, addressed, known, reads

Shape = tuple[int, ...]


@reads("identity", "reshape")
def reshape(block: Block, op: Op, x: Ref, *_: Shape) -> Ref:
    x = block.reshape(x, op.result.shape)
    return addressed(block, x, x.view)


@reads("const")
def wide_constant(block: Block, op: Op, words: Ref) -> Ref:
    """A 64-bit constant, which TOSA holds as pairs of i32."""
    spend("generated_bytes", 4 * words.view.size, "a 64-bit constant")
    values = np.ascontiguousarray(known(words, "its words")).view(NUMPY_TYPES[op.result.element])
    return Ref.constant(values.reshape(op.result.shape), op.result.element, block.layers)


@reads("transpose")
def transpose(block: Block, op: Op, x: Ref) -> Ref:
    return addressed(block, x, x.view.select(op["perms"]))


@reads("slice")
def slice_(block: Block, op: Op, x: Ref, start: Shape, _: Shape) -> Ref:
    return addressed(block, x, x.view.slice(start, op.result.shape))


@reads("reverse")
def reverse(block: Block, op: Op, x: Ref) -> Ref:
    return addressed(block, x, x.view.reverse(op["axis"]))


@reads("tile")
def tile(block: Block, op: Op, x: Ref, multiples: Shape) -> Ref:
    """Each axis gets one of stride 0 in front of it."""
    shape = tuple(size for pair in zip(multiples, x.shape, strict=True) for size in pair)
    strides = tuple(step for stride in x.view.strides for step in (0, stride))
    return reshape(block, op, x.seen(replace(x.view, shape=shape, strides=strides)))  # type: ignore[return-value]


@reads("concat")
def concat(block: Block, op: Op, *parts: Ref) -> Ref:
    whole, start, axis = Ref.new(op.result.element, op.result.shape), 0, op["axis"]
    for part in parts:
        block.copy(part, whole.seen(whole.view.slice_axis(axis, start, part.shape[axis])))
        start += part.shape[axis]
    whole.buffer.parts = parts if axis == len(whole.shape) - 1 else ()
    return whole


@reads("pad")
def pad(block: Block, op: Op, x: Ref, padding: Shape, fill: Ref) -> Ref:
    """This stays one node until fusion, so that a convolution can take it over."""
    return block.write("pad", [x, fill], Ref.new(op.result.element, op.result.shape), padding=padding)


@reads("gather")
def gather(block: Block, op: Op, values: Ref, indices: Ref) -> Ref:
    batches, rows, channels = values.shape
    if batches == channels == 1:  # a look-up, which fuses like any elementwise op
        index = block.reshape(indices, op.result.shape)
        return block.elementwise("lookup", [index], op.result, table=block.reshape(block.contiguous(values), (rows,)))
    return block.write("gather", [block.with_dense_rows(values), indices], Ref.new(values.element, op.result.shape))


@reads("scatter")
def scatter(block: Block, op: Op, values: Ref, indices: Ref, updates: Ref) -> Ref:
    result = block.copy(values, Ref.new(values.element, values.shape))
    return block.write("scatter", [indices, block.with_dense_rows(updates)], result)
