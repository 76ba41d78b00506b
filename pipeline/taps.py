"""A model at stage `named`, and one whose outputs are the results of its layers."""

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from tosajit.dialects.errors import InputError
from tosajit.dialects.modules import stage_of
from tosajit.passes.name_layers import name_layers
from tosajit.passes.select_signature import select_signature
from tosajit.passes.tap_layers import tap_layers

from .loading import load_module
from .options import InputShapes
from .recipe import Recipe
from .sources import Source, read_source


def named_module(source: Source, shapes: InputShapes | None, signature: str | None) -> ir.Module:
    """The model at stage `named`, with only the signature's function public."""
    module = load_module(source, shapes, signature)
    if stage_of(module) not in ("tfl", "named"):
        raise InputError("expected a TFLite model or IR at stage tfl or named, found TOSA, which has no nodes")
    select_signature(module, signature)
    if stage_of(module) == "tfl":
        name_layers(module)
    return module


def tapped(recipe: Recipe, layers: Sequence[str | int]) -> Recipe:
    """Passes and schedules are for the whole model, of which this may lack the layers that they name."""
    module = named_module(recipe.source, recipe.input_shapes, recipe.options.signature)
    tap_layers(module, layers, recipe.options.signature)
    options = replace(recipe.options, passes=(), schedule=())
    return replace(recipe, source=read_source(module), input_shapes={}, options=options)
