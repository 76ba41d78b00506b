"""Ops that move elements. Most become views; the others become copies, which their producers can absorb."""

from dataclasses import replace

import numpy as np

from tosajit.dialects.kernel import Builder, Gather, Pad, Ref, Scatter, Shape
from tosajit.dialects.limits import spend

from .registry import Op, known, reads

_MOST_LAYERS = 8  # that a view remembers


def _addressed(builder: Builder, ref: Ref) -> Ref:
    """The result of an op that is only addressing. Its layer goes to whichever kernel reads it."""
    return Ref(ref.buffer, ref.view, tuple(dict.fromkeys(ref.layers + builder.layers))[-_MOST_LAYERS:])


@reads("identity", "reshape")
def reshape(builder: Builder, op: Op, x: Ref, *_: Shape) -> Ref:
    return _addressed(builder, builder.reshape(x, op.result.shape))


@reads("const")
def wide_constant(builder: Builder, op: Op, words: Ref) -> Ref:
    """A 64-bit constant, which TOSA holds as pairs of i32."""
    spend("generated_bytes", 4 * words.view.size, "a 64-bit constant")
    values = np.ascontiguousarray(known(words, "its words")).view(op.result.element.dtype)
    return Ref.constant(values.reshape(op.result.shape), op.result.element, builder.layers)


@reads("transpose")
def transpose(builder: Builder, op: Op, x: Ref) -> Ref:
    return _addressed(builder, x.select(op["perms"]))


@reads("slice")
def slice_(builder: Builder, op: Op, x: Ref, start: Shape, _: Shape) -> Ref:
    return _addressed(builder, x.seen(x.view.slice(start, op.result.shape)))


@reads("reverse")
def reverse(builder: Builder, op: Op, x: Ref) -> Ref:
    return _addressed(builder, x.seen(x.view.reverse(op["axis"])))


@reads("tile")
def tile(builder: Builder, op: Op, x: Ref, multiples: Shape) -> Ref:
    """Each axis gets one of stride 0 in front of it."""
    shape = tuple(size for pair in zip(multiples, x.shape, strict=True) for size in pair)
    strides = tuple(each for stride in x.view.strides for each in (0, stride))
    repeated = x.seen(replace(x.view, shape=shape, strides=strides))
    return _addressed(builder, builder.reshape(repeated, op.result.shape))


@reads("concat")
def concat(builder: Builder, op: Op, *parts: Ref) -> Ref:
    whole = Ref.new(op.result.element, op.result.shape)
    axis = op["axis"]
    start = 0
    for part in parts:
        builder.copy(part, whole.slice_axis(axis, start, part.shape[axis]))
        start += part.shape[axis]
    return whole


@reads("pad")
def pad(builder: Builder, op: Op, x: Ref, padding: Shape, fill: Ref) -> Ref:
    return builder.kernel(Pad(padding[::2]), {"input": x, "fill": fill}, Ref.new(x.element, op.result.shape))


@reads("gather")
def gather(builder: Builder, op: Op, values: Ref, indices: Ref) -> Ref:
    batches, rows, channels = values.shape
    if batches == channels == 1:  # a look-up, which fuses like any elementwise op
        index = builder.reshape(indices, op.result.shape)
        entries = builder.reshape(builder.contiguous(values), (rows,))
        return builder.elementwise("checked_lookup", [index], op.result, table=entries, can_fail=True)
    output = Ref.new(values.element, op.result.shape)
    return builder.kernel(Gather(), {"values": values, "indices": indices}, output, can_fail=True)


@reads("scatter")
def scatter(builder: Builder, op: Op, values: Ref, indices: Ref, updates: Ref) -> Ref:
    return builder.kernel(Scatter(), {"indices": indices, "updates": updates}, builder.copy(values), can_fail=True)
