"""Computing once what several kernels would each compute, as when three hybrid layers quantize the same input.

This comes after fusion, since a value that gains readers before it could no longer stay in any one reader's registers.
"""

from collections import Counter
from collections.abc import Hashable

from tosajit.dialects.tosa.arithmetic import ELEMENTWISE

from .fusion import Group
from .graph import Buffer, Ref, nested

_COMPARABLE = {*ELEMENTWISE, "cast", "clamp", "reduce"} - {"intdiv"}  # they have plain attributes, and cannot fail


def merge_repeats(groups: list[Group]) -> list[Group]:
    nodes = nested([node for group in groups for node in group.nodes])
    writes = Counter(node.output.buffer for node in nodes)
    return _merge(groups, {buffer for buffer, count in writes.items() if count > 1})


def _merge(groups: list[Group], changing: set[Buffer]) -> list[Group]:
    firsts: dict[Hashable, Group] = {}
    for group in groups:
        group.regions = [_merge(region, changing) for region in group.regions]
        first = firsts.setdefault(_meaning(group, changing) or group, group)
        if first is not group:
            group.root.output.buffer.same_as = first.root.output.buffer
            first.root.layers = tuple(dict.fromkeys(first.root.layers + group.layers))
    return list(firsts.values())


def _meaning(group: Group, changing: set[Buffer]) -> Hashable:
    """What equal groups have in common, or None for one that must run in any case."""
    buffers = {ref.buffer for node in group.nodes for ref in (*node.inputs, node.output)}
    comparable = all(node.name in _COMPARABLE for node in group.nodes)
    if not comparable or group.root.output.buffer.kind != "alloc" or buffers & changing:
        return None
    inner = {node.output.buffer: position for position, node in enumerate(group.nodes)}

    def tensor(ref: Ref) -> Hashable:
        buffer = ref.buffer
        if buffer.data is not None and buffer.size == 1:
            return buffer.data.tobytes(), ref.view
        return inner.get(buffer, buffer.same_as or buffer), buffer.size, ref.view

    return tuple((node.name, repr(node.attributes), *map(tensor, (*node.inputs, node.output))) for node in group.nodes)
