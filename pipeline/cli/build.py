"""`tosajit build`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .arguments import Cpu, ModelPath, OptLevel, Shapes, SignatureKey, Triple, parse_shapes
from .output import printable


def build(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the two files go.")] = Path(),
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The C identifier. By default, from the file's name.")
    ] = None,
    target: Triple = None,
    cpu: Cpu = None,
    shape: Shapes = None,
    signature: SignatureKey = None,
    opt_level: OptLevel = 2,
) -> None:
    """Write NAME.o, with the weights inside, and NAME.h, for a C program."""
    if name is None:
        name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"\W", "_", model.stem, flags=re.ASCII))
    options = {"input_shapes": parse_shapes(shape), "signature": signature, "opt_level": opt_level}
    written = api.build(model, output, name=name, target=target, cpu=cpu, **options)  # type: ignore[arg-type]
    print(printable(f"wrote {written[0]} and {written[1]}"))
