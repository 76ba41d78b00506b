"""`tosajit opt`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..files import write_file
from ..sources import read_source
from .arguments import ModelPath, protect
from .output import print_code, print_table


def _list_passes(asked: bool) -> None:
    if asked:
        from tosajit.passes.sequence import ON_REQUEST, SEQUENCE, TOSA_TO_KERNELS

        rows = [
            (kind.name(), "yes" if kind.required else "", kind.summary(), " ".join(kind.options()))
            for kind in (*SEQUENCE, *ON_REQUEST)
        ]
        print_table(["Pass", "Required", "Does", "Options"], rows)
        print(f"\ntosa-to-kernels stands for those from {TOSA_TO_KERNELS[0].name()} to {TOSA_TO_KERNELS[-1].name()}.")
        print("MLIR's own passes work too, with their options: cse, canonicalize{top-down}, func.func(cse).")
        raise typer.Exit


def opt(
    model: ModelPath,
    passes: Annotated[str, typer.Option("--passes", "-p", metavar="A,B", help="Ours and MLIR's, in order.")] = "",
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the IR whole.")] = None,
    list_passes: Annotated[
        bool, typer.Option("--list", callback=_list_passes, is_eager=True, help="Describe the passes.")
    ] = False,
) -> None:
    """Run chosen passes and print the result. With none, verify the IR and print it."""
    from ..printing import abridged
    from ..saving import encode, format_of

    source = read_source(model)
    if source.kind == "tflite":  # IR may be rewritten in place
        protect([model], output)
    module = api.run_passes(api.load(source), _split(passes))
    if output:
        write_file(output, encode(module, format_of(output)))
    else:
        print_code(abridged(module), "mlir")


def _split(pipeline: str) -> list[str]:
    """At the commas that are outside a pass's options and outside a nested pipeline."""
    passes, depth = [""], 0
    for piece in re.split("(,)", pipeline):
        depth += sum(map(piece.count, "({")) - sum(map(piece.count, ")}"))
        if piece == "," and not depth:
            passes.append("")
        else:
            passes[-1] += piece
    return [name.strip() for name in passes if name.strip()]
