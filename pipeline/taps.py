"""Making the results of layers the outputs of their function."""

from collections.abc import Sequence
from dataclasses import replace

from mlir import ir

from tosajit.dialects import boundary, tfl
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import InputError
from tosajit.dialects.locations import layer_of
from tosajit.dialects.modules import body, create, operations, stage_of

from . import stages
from .loading import load_module
from .options import InputShapes, Options
from .recipe import Recipe
from .sources import Source, read_source


def named_module(source: Source, shapes: InputShapes | None, signature: str | None) -> ir.Module:
    """The model at stage `named`, with only the signature's function public."""
    module = load_module(source, shapes, signature)
    if stage_of(module) == "tosa":
        raise InputError("expected a TFLite model or IR at stage tfl or named, found TOSA, which has no nodes")
    stages.select_signature(module, signature)
    stages.advance(module, "named", Options())
    return module


def entry_of(module: ir.Module, signature: str | None) -> tuple[int, ir.Operation]:
    """The subgraph that a signature runs, and its function."""
    subgraphs = tfl.subgraphs(module)
    index = next((i for i, f in subgraphs.items() if any(s.key == signature for s in boundary.signatures(f))), 0)
    return index, subgraphs[index]


def find_layers(function: ir.Operation, layers: Sequence[str | int]) -> list[ir.Operation]:
    """A node's index stands for its last layer, which is its fused activation if it has one."""
    known: dict[object, ir.Operation] = {layer_of(op): op for op in operations(body(function)) if layer_of(op)}
    nodes = {tfl.index_of(op): op for op in tfl.nodes(function)}
    known |= nodes.items()
    if not layers:
        raise InputError("expected a layer name or a node index, found none")
    for layer in layers:
        if not (isinstance(layer, str) or hasattr(layer, "__index__")) or layer not in known:
            expected = f"a node index from 0 to {max(nodes, default=0)} or a layer name, as `check` lists them"
            raise InputError(f"expected {expected}, found {layer!r}")
        if not len(known[layer].results):
            raise InputError(f"expected a layer with a result, found {layer_of(known[layer])}, which has none")
    return [known[layer] for layer in layers]


def set_outputs(function: ir.Operation, outputs: Sequence[tuple[str, ir.Value]]) -> None:
    block, values = body(function), [value for _, value in outputs]
    with function.context, ir.Location.unknown():
        input_names, signatures = boundary.names(function)[0], boundary.signatures(function)
        operations(block)[-1].erase()
        with ir.InsertionPoint(block):
            create("func.return", values)
        kind = ir.FunctionType.get([argument.type for argument in block.arguments], [value.type for value in values])
        function.attributes["function_type"] = to_attribute(kind)
        boundary.set_names(function, input_names, [name for name, _ in outputs])
        boundary.set_signatures(function, [replace(signature, outputs=()) for signature in signatures])


def tapped(recipe: Recipe, layers: Sequence[str | int]) -> Recipe:
    module = named_module(recipe.source, recipe.input_shapes, recipe.options.signature)
    function = entry_of(module, recipe.options.signature)[1]
    set_outputs(function, [(str(layer_of(op)), value) for op in find_layers(function, layers) for value in op.results])
    return replace(recipe, source=read_source(module), input_shapes={})
