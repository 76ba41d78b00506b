"""A model at stage `named`, and one whose outputs are the results of its layers."""

from collections.abc import Sequence

from mlir import ir

from tosajit.dialects.errors import InputError
from tosajit.dialects.modules import stage_of
from tosajit.passes.name_layers import name_layers
from tosajit.passes.select_signature import select_signature
from tosajit.passes.tap_layers import tap_layers

from ..options import InputShapes
from ..sources import Source
from .loading import load_module


def named_module(source: Source, shapes: InputShapes | None, signature: str | None) -> ir.Module:
    """The model at stage `named`, with only the signature's function public."""
    module = load_module(source, shapes, signature, lossless=False)
    if stage_of(module) not in ("tfl", "named"):
        raise InputError("expected a TFLite model or IR at stage tfl or named, found TOSA, which has no nodes")
    select_signature(module, signature)
    if stage_of(module) == "tfl":
        name_layers(module)
    return module


def tapped_module(
    source: Source, shapes: InputShapes | None, signature: str | None, layers: Sequence[str | int]
) -> ir.Module:
    module = named_module(source, shapes, signature)
    tap_layers(module, layers, signature)
    return module
