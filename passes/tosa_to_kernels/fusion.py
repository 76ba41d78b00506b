"""Grouping nodes into kernels.

A group has one loop nest. Its last node, the root, writes memory; what the others compute stays in registers. At most
one of them is an anchor, such as a convolution, and then the others finish its results as they leave the tile.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from tosajit.dialects.target import width
from tosajit.dialects.views import shape_from_cuts

from .graph import Block, Buffer, Node, Ref, nested, read_by
from .pointwise import FUSIBLE

ANCHORS = ("matmul", "depthwise", "pool", "resize")
_MOST_NODES = 48  # bounds register pressure and compile time


@dataclass(eq=False)
class Group:
    nodes: list[Node]
    """In program order."""
    regions: list[list["Group"]] = field(default_factory=list)

    @property
    def root(self) -> Node:
        return self.nodes[-1]

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(layer for node in self.nodes for layer in node.layers)

    @property
    def anchor(self) -> Node | None:
        return next((node for node in self.nodes if node.name in ANCHORS), None)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The loop nest in which every operand is strided, if there is one. An anchor's channels are its last axis."""
        anchor = self.anchor
        channels = anchor.output.shape[-1] if anchor else 1
        operands = [ref for node in self.nodes if node is not anchor for ref in (*node.inputs, *_parameters(node))]
        # A constant that repeats within the channels can be written out to their length.
        views = [ref.view for ref in operands if not (ref.period and channels % ref.period == 0)]
        cuts = {anchor.output.view.size} if anchor else {self.root.inputs[0].view.size}
        if self.root.name == "reduce":
            whole, axis = self.root.inputs[0].shape, self.root.attributes["axis"]
            cuts |= {math.prod(whole), math.prod(whole[axis:]), math.prod(whole[axis + 1 :])}
        else:
            views.append(self.root.output.view)
        cuts = cuts.union(*(view.cuts for view in views))
        if anchor is None:
            return shape_from_cuts(cuts)
        if any(cut % channels for cut in cuts - {1}):
            return None
        if channels > 1 and any(view.runs[-1][1] not in (0, 1) for view in views):
            return None
        rows = shape_from_cuts({cut // channels for cut in cuts - {1}})
        return rows and (*rows, channels)


def _parameters(node: Node) -> list[Ref]:
    """A rescale's multipliers are operands too, though it keeps them as attributes."""
    if node.name != "rescale":
        return []
    return [Ref.constant(np.broadcast_to(node.attributes["multiplier"], node.output.shape))]


def fuse(nodes: list[Node]) -> list[Group]:
    return _Fuser(nodes := _expand_pads(_prune(nodes))).groups(nodes)


def _prune(nodes: list[Node]) -> list[Node]:
    """Drop the nodes whose results nothing reads, such as a PAD that its convolution took over."""
    live: set[Buffer] = set()
    kept = []
    for node in reversed(nodes):
        if node.regions or node.output.buffer in live or node.output.buffer.kind != "alloc":
            live.update(ref.buffer for inner in nested([node]) for ref in read_by(inner))
            kept.append(node)
    return kept[::-1]


def _expand_pads(nodes: list[Node]) -> list[Node]:
    """A PAD is a copy into the middle and a fill of each border."""
    block = Block()
    for node in nodes:
        node.regions = [_expand_pads(region) for region in node.regions]
        if node.name != "pad":
            block.nodes.append(node)
            continue
        (x, fill), padding, rest, block.layers = node.inputs, node.attributes["padding"], node.output.view, node.layers
        block.copy(x, node.output.seen(rest.slice(padding[::2], x.shape)))
        for axis, size in enumerate(x.shape):
            before, after = padding[2 * axis : 2 * axis + 2]
            for border in (rest.slice_axis(axis, 0, before), rest.slice_axis(axis, before + size, after)):
                if border.size:
                    block.copy(fill.seen(fill.view.broadcast(border.shape)), node.output.seen(border))
            rest = rest.slice_axis(axis, before, size)
    return block.nodes


class _Fuser:
    def __init__(self, nodes: list[Node]) -> None:
        self.readers: dict[Buffer, list[Node]] = defaultdict(list)
        self.writers: dict[Buffer, int] = defaultdict(int)
        for node in nested(nodes):
            self.writers[node.output.buffer] += 1
            for ref in read_by(node):
                self.readers[ref.buffer].append(node)

    def groups(self, nodes: list[Node]) -> list[Group]:
        """From the end: a producer joins the group that holds all its readers."""
        owner: dict[Node, Group] = {}
        found = []
        position = {node: i for i, node in enumerate(nodes)}
        for unit in reversed(self._units(nodes)):
            hosts = {owner.get(reader) for reader in self._elementwise_readers(unit.root)}
            host = hosts.pop() if len(hosts) == 1 else None
            if host is not None and self._can_join(unit, host):
                host.nodes = sorted(unit.nodes + host.nodes, key=position.__getitem__)
            else:
                found.append(host := unit)
                unit.regions = [self.groups(region) for region in unit.root.regions]
            owner |= dict.fromkeys(unit.nodes, host)
        return found[::-1]

    def _units(self, nodes: list[Node]) -> list[Group]:
        """An anchor keeps the ops that narrow its result. Else, of two convolutions that feed one ADD, the first would
        lose its rescale to the second's kernel and store 32-bit sums."""
        here, units, taken = set(nodes), {}, set()
        for anchor in (node for node in nodes if node.name in ANCHORS):
            chain = [anchor]
            while len(readers := self._elementwise_readers(chain[-1])) == 1 and readers[0] in here:
                computed = [ref for ref in read_by(readers[0]) if ref.buffer.data is None]
                if len(computed) > 1 or readers[0].name == "reduce" or not self._can_join(Group(chain), Group(readers)):
                    break
                chain += readers
            narrowest = min(reversed(chain), key=lambda node: width(node.output.element))
            units[narrowest] = Group(chain[: chain.index(narrowest) + 1])
            taken.update(units[narrowest].nodes)
        return [units.get(node) or Group([node]) for node in nodes if node in units or node not in taken]

    def _elementwise_readers(self, node: Node) -> list[Node]:
        """The readers of a node's result, provided that each reads all of it element by element."""
        buffer = node.output.buffer
        if buffer.kind != "alloc" or self.writers[buffer] > 1 or not node.output.is_whole:
            return []
        for reader in self.readers[buffer]:
            if reader.name not in (*FUSIBLE, "reduce") or reader.attributes.get("alone"):
                return []
            if not all(ref.is_whole for ref in reader.inputs if ref.buffer is buffer):
                return []
            if "table" in reader.attributes and reader.attributes["table"].buffer is buffer:
                return []
        return list(self.readers[buffer])

    @staticmethod
    def _can_join(unit: Group, host: Group) -> bool:
        if unit.root.name not in (*FUSIBLE, *ANCHORS) or len(unit.nodes) + len(host.nodes) > _MOST_NODES:
            return False
        if unit.anchor and (host.anchor or host.root.name == "reduce"):
            return False
        return Group(unit.nodes + host.nodes).shape is not None
