"""`tosajit build`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from .arguments import ModelPath
from .output import printable
from .settings import FOR_ANY_CPU, takes


@takes(*FOR_ANY_CPU, "time_passes")
def build(
    model: ModelPath,
    settings: Settings,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the two files go.")] = Path(),
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The C identifier. By default, from the file's name.")
    ] = None,
) -> None:
    """Write NAME.o, with the weights inside, and NAME.h, for a C program."""
    if name is None:
        name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", model.stem, flags=re.ASCII))
    written = api.build(model, output, name=name, **settings)
    print(printable(f"wrote {written[0]} and {written[1]}"))
