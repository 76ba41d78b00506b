"""What IR below `tosa` says of itself: the release that wrote it, its target, and how far the passes had come."""

from functools import cache
from typing import Any

from mlir import ir

from .attributes import attributes_of, to_attribute
from .errors import ModelError
from .records import decode, encode
from .target import Target, instruction_set_of

_NAMING = ("triple", "cpu", "features", "lacks")


@cache
def _release() -> str:
    from importlib.metadata import version  # which is slow to import

    return version("tosajit")


def record_origin(module: ir.Module, target: Target, last_pass: str) -> None:
    attributes = module.operation.attributes
    with module.context:
        attributes["tosajit.release"] = to_attribute(_release())
        attributes["tosajit.target"] = to_attribute(_stated(target.essentials))
        attributes["tosajit.after"] = to_attribute(last_pass)


def _stated(target: Target) -> dict[str, Any]:
    """What names the CPU, and any field that does not follow from that."""
    usual = encode(Target.of(target.triple, target.cpu, target.features, target.lacks))
    return {name: value for name, value in encode(target).items() if name in _NAMING or value != usual.get(name)}


def last_pass_of(module: ir.Module) -> str:
    return str(attributes_of(module.operation).get("tosajit.after", ""))


def target_of(module: ir.Module) -> Target:
    stated = attributes_of(module.operation)
    if (release := stated.get("tosajit.release", "an earlier one")) != _release():
        advice = "lower the model again, or save it at stage tosa, which every later release reads"
        raise ModelError(f"expected IR below tosa from this release, {_release()}, found it from {release}: {advice}")
    try:
        fields = dict(stated["tosajit.target"])
        usual = Target.of(str(fields["triple"]), str(fields["cpu"]), tuple(fields["features"]))
        target = decode(Target, encode(usual) | fields)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"expected tosajit.target with a triple, a cpu and features, found an error: {error}"
        ) from None
    widths = [unit.bits for unit in instruction_set_of(target.triple).units]
    if target.vector_bits not in widths or target.registers < 8 or min(target.l1_bytes, target.l2_bytes) < 16:
        expected = f"vectors of {widths} bits, at least 8 registers and caches of at least 16 bytes"
        raise ModelError(f"tosajit.target: expected {expected}, found {target}")
    return target
