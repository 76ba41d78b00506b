"""The weights as blocks of memory, each of which may lie anywhere."""

from dataclasses import dataclass, field

from ..frame import LARGE_BLOCK
from .buffers import Buffer, Space
from .graph import KernelGraph


@dataclass
class Block:
    offsets: dict[Buffer, int] = field(default_factory=dict)
    size: int = 0


def blocks_of(graph: KernelGraph) -> tuple[Block, ...]:
    """The small buffers together, and then each large one alone, so that any program with those values can share it."""
    blocks = [Block()]
    for buffer in graph.buffers(Space.WEIGHTS):
        block = blocks[0]
        if buffer.bytes >= LARGE_BLOCK:
            blocks.append(block := Block())
        block.offsets[buffer] = block.size
        block.size += graph.target.aligned(buffer.bytes)
    return tuple(blocks)
