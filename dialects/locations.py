"""Layer names as MLIR locations."""

from collections.abc import Iterable

from mlir import ir


def named(*names: str) -> ir.Location:
    """The location of an op that belongs to these layers."""
    locations = [ir.Location.name(name) for name in dict.fromkeys(names)]
    if not locations:
        return ir.Location.unknown()
    return locations[0] if len(locations) == 1 else ir.Location.fused(locations)


def layers_of(op: ir.Operation | ir.OpView) -> list[str]:
    """The names in an op's location."""
    return list(dict.fromkeys(_names(op.location)))


def layer_of(op: ir.Operation | ir.OpView) -> str | None:
    return next(iter(_names(op.location)), None)


def _names(location: ir.Location) -> Iterable[str]:
    if location.is_a_name():
        yield location.name_str
    elif location.is_a_fused():
        for part in location.locations:
            yield from _names(part)
