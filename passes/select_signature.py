"""The pass `select-signature`."""

from dataclasses import dataclass

from mlir import ir

from tosajit.dialects import boundary
from tosajit.dialects.attributes import to_attribute
from tosajit.dialects.errors import InputError
from tosajit.dialects.modules import SAVED_STAGES, functions, stage_of

from .base import Compilation, Pass


@dataclass(frozen=True)
class SelectSignature(Pass):
    """Leave one function to compile: that of a signature, or `@main`."""

    takes = SAVED_STAGES
    required = True

    signature: str | None = None
    """By default, that of the options."""

    def run(self, compilation: Compilation) -> None:
        select_signature(compilation.module, self.signature or compilation.options.signature)


def select_signature(module: ir.Module, signature: str | None) -> None:
    found = functions(module)
    keys = {s.key: name for name, function in found.items() for s in boundary.signatures(function)}
    if signature is not None and signature not in keys:
        raise InputError(f"expected one of the signatures {sorted(keys)}, found {signature!r}")
    chosen = "main" if signature is None else keys[signature]
    if chosen not in found or "sym_visibility" in found[chosen].attributes:  # another was selected before
        if signature is None:
            return
        del found[chosen].attributes["sym_visibility"]
    with module.context:
        for name, function in found.items():
            if name == chosen:
                continue
            if stage_of(module) == "tosa":
                function.erase()
            else:  # a node may still call it
                function.attributes["sym_visibility"] = to_attribute("private")
