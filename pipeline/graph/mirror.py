"""Keeping a user's module the same as the graph that was made from it."""

from mlir import ir

from tosajit.dialects import tfl
from tosajit.dialects.errors import InputError
from tosajit.dialects.modules import operations, stage_of
from tosajit.passes.name_layers import name_layers

from ..sources import read_source
from ..tflite.importer import import_into
from ..tflite.records import Model


class Mirror:
    def __init__(self, module: ir.Module, digest: str) -> None:
        self._module = module
        self._digest = digest

    @property
    def selected(self) -> int:
        """The subgraph that would be compiled. Once a signature is selected, the others are private."""
        return min(
            (i for i, f in tfl.subgraphs(self._module).items() if "sym_visibility" not in f.attributes), default=0
        )

    def show(self, model: Model, entry: int) -> None:
        module = self._module
        if read_source(module).digest != self._digest:
            raise InputError("the module has changed since this graph was made from it: make a new Graph(module)")
        with module.context, ir.Location.unknown():
            import_into(draft := ir.Module.create(), model)
            if stage_of(module) == "named":
                name_layers(draft)
            old = tfl.subgraphs(module)
            for index, function in tfl.subgraphs(draft).items():
                if index != entry and index in old and "sym_visibility" in old[index].attributes:
                    function.attributes["sym_visibility"] = old[index].attributes["sym_visibility"]
        for function in old.values():
            function.erase()
        for function in operations(draft.body):
            module.body.append(function)
        self._digest = read_source(module).digest
