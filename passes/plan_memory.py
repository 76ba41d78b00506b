"""Giving every buffer its offset: in the weights, in the state, or in the one arena that activations share."""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from tosajit.dialects import kernel
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.limits import limits
from tosajit.dialects.modules import body, functions, operations


@dataclass
class _Life:
    """The size of a buffer, and the first and last kernel that need it."""

    size: int
    first: int
    last: int


def plan_memory(module: ir.Module) -> None:
    """Lay out the weights and the state, and pack the activations into one arena by their lifetimes."""
    main = body(functions(module)["main"])
    with module.context:
        sizes = {}
        for kind in ("weights", "state"):
            sizes[kind] = 0
            for op in operations(main):
                if op.name == f"kernel.{kind}":
                    op.attributes["offset"] = to_attribute(sizes[kind])
                    sizes[kind] += kernel.aligned(kernel.buffer_bytes(op.result))
        lives: dict[ir.Value, _Life] = {}
        _trace(main, lives, 0)
        for op in operations(main):
            if op.name in kernel.BUFFERS:
                limits.check("tensor_bytes", kernel.buffer_bytes(op.result), f"the size of a {op.result.type}")
        offsets, sizes["arena"], sizes["live"] = _pack(list(lives.values()))
        limits.check("arena_bytes", sizes["arena"], "the size of the arena")
        for buffer, offset in zip(lives, offsets, strict=True):
            buffer.owner.attributes["offset"] = to_attribute(offset)
        for name, size in sizes.items():
            module.operation.attributes[f"tosajit.{name}_bytes"] = to_attribute(size)


def _trace(block: ir.Block, lives: dict[ir.Value, _Life], time: int) -> int:
    for op in operations(block):
        start = time = time + 1
        for region in op.regions if op.name in kernel.CONTROL else ():
            time = _trace(region.blocks[0], lives, time)
        for buffer in op.operands:
            if buffer.owner.name == "kernel.alloc":
                life = lives.setdefault(buffer, _Life(kernel.aligned(kernel.buffer_bytes(buffer)), start, time))
                life.first, life.last = min(life.first, start), time
        if op.name == "kernel.while":  # what comes from before a loop is needed again in its next turn
            for life in lives.values():
                if life.first <= start <= life.last:
                    life.last = time
    return time


def _pack(lives: list[_Life]) -> tuple[list[int], int, int]:
    """Offsets, the arena's size, and the most that is alive at once, which no plan can beat."""
    if not lives:
        return [], 0, 0
    size, first, last = np.array([(life.size, life.first, life.last) for life in lives]).T
    change = np.zeros(last.max() + 2, np.int64)
    np.add.at(change, first, size)
    np.add.at(change, last + 1, -size)
    alive = change.cumsum()
    bound = int(alive.max())
    pressure = np.array([alive[a : b + 1].max() for a, b in zip(first, last, strict=True)])
    best = None
    for order in (np.lexsort((first, -size)), np.lexsort((-size, -pressure)), np.argsort(first, kind="stable")):
        for ceiling in (0, bound):
            offsets = _place(order, size, first, last, ceiling)
            if best is None or (offsets + size).max() < (best + size).max():
                best = offsets
            if (best + size).max() <= bound * 1.02:
                return best.tolist(), int((best + size).max()), bound
    assert best is not None
    return best.tolist(), int((best + size).max()), bound


def _place(order: np.ndarray, size: np.ndarray, first: np.ndarray, last: np.ndarray, ceiling: int) -> np.ndarray:
    """Each buffer goes in the lowest gap among those placed that are alive with it. Given a ceiling, one that cannot
    go at the bottom goes against the ceiling if it can, so that a chain of layers alternates between the two ends."""
    offsets = np.full(len(size), -1, np.int64)
    for i in order:
        others = np.flatnonzero((offsets >= 0) & (first <= last[i]) & (last >= first[i]))
        others = others[np.argsort(offsets[others])]
        ends = np.maximum.accumulate(np.concatenate([[0], offsets[others] + size[others]]))
        gaps = np.flatnonzero(offsets[others] - ends[:-1] >= size[i])
        offsets[i] = ends[gaps[0]] if len(gaps) else ends[-1]
        if offsets[i] and ends[-1] + size[i] <= ceiling:
            offsets[i] = ceiling - size[i]
    return offsets
