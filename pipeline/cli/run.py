"""`tosajit run`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from .. import api
from .arguments import Cache, ModelPath, OptLevel, Shapes, SignatureKey, Threads, parse_shapes, protect
from .arrays import read_inputs, write_outputs
from .output import printable


def run(
    model: ModelPath,
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="", readable=False)] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", "-i", metavar="FILE...", readable=False, help="The inputs, as .npy or .npz files."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")] = None,
    shape: Shapes = None,
    signature: SignatureKey = None,
    threads: Threads = 1,
    opt_level: OptLevel = 2,
    cache: Cache = True,
) -> None:
    """Compile a model, run it once and print its outputs."""
    if more and len(inputs or ()) > 1:  # the parser does not keep their order among each other
        raise typer.BadParameter("give all files after one --input, or each after its own", param_hint="--input")
    paths = [*(inputs or ()), *(more or ())]
    protect([model, *paths], output)
    compiled = api.compile(
        model, threads=threads, input_shapes=parse_shapes(shape), signature=signature, opt_level=opt_level, cache=cache
    )
    results = compiled(*read_inputs(paths, compiled.inputs))
    if output:
        write_outputs(output, compiled.outputs, results)
    for info, values in zip(compiled.outputs, results, strict=True):
        print(f"{printable(info.name)}: {info}\n{np.array2string(values, threshold=100, max_line_width=120)}")
