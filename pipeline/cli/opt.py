"""`tosajit opt`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from ..sources import read_source
from .arguments import ModelPath, protect
from .output import print_code, print_table
from .settings import takes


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


@takes("passes", "schedule", "signature", "threads", "target", "cpu", "rounding", "state", "time_passes")
def opt(
    model: ModelPath,
    settings: Settings,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the IR whole.")] = None,
    dump_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the IR after each pass.")] = None,
    list_passes: Annotated[
        bool, typer.Option("--list", callback=_list_passes, is_eager=True, help="Describe the passes.")
    ] = False,
) -> None:
    """Run chosen passes and print the result. With none, verify the IR and print it."""
    source = read_source(model)
    if source.kind == "tflite":  # IR may be rewritten in place
        protect([model], output)
    module = api.run_passes(api.load(source), **settings | {"dump_dir": dump_dir})
    if output:
        api.save(module, output)
    else:
        from ..formats.printing import abridged

        print_code(abridged(module), "mlir")
