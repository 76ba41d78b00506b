"""`tosajit build`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from .arguments import ModelPath
from .output import print_table, printable
from .settings import FOR_ANY_CPU, takes

_PEAKS_SHOWN = 8


@takes(*FOR_ANY_CPU, "threads", "time_passes")
def build(
    model: ModelPath,
    settings: Settings,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the two files go.")] = Path(),
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The C identifier. By default, from the file's name.")
    ] = None,
    shared: Annotated[bool, typer.Option("--shared", help="Write libNAME.so in place of the object.")] = False,
    python: Annotated[bool, typer.Option("--python", help="Write libNAME.so and NAME.py, which needs NumPy.")] = False,
    peak: Annotated[bool, typer.Option("--peak", help="List the layers that need the most RAM.")] = False,
) -> None:
    """Write a model for a program without tosajit: by default NAME.o, with the weights inside, and NAME.h."""
    if name is None:
        name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", model.stem, flags=re.ASCII))
    built = api.build(model, output, name=name, shared=shared, python=python, **settings)
    print(printable(f"wrote {built[0]} and {built[1]}"))
    print(f"target  {built.triple}, CPU {built.cpu}")
    print(f"flash   {built.flash:,} bytes of code and weights")
    print(f"RAM     {built.ram:,} bytes: {built.arena:,} of arena, {built.ram - built.arena:,} of inputs and outputs")
    if built.stack is not None:
        print(f"stack   {built.stack:,} bytes, and what the C library takes")
    if peak:
        print()
        print_table(["Layers", ">Bytes of activations"], [(at, f"{size:,}") for at, size in built.peaks[:_PEAKS_SHOWN]])
