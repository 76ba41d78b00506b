"""`tosajit report`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .arguments import Cache, ModelPath, OptLevel, Shapes, SignatureKey, Threads, parse_shapes, protect
from .output import printable


def report(
    model: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where the page goes.")],
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to measure.")] = 0.5,
    shape: Shapes = None,
    signature: SignatureKey = None,
    threads: Threads = 1,
    opt_level: OptLevel = 2,
    cache: Cache = True,
) -> None:
    """Write one HTML page that works offline: the graph, and each node's time and its IR at every stage."""
    protect([model], output)
    api.report(
        model,
        output,
        seconds=seconds,
        threads=threads,
        input_shapes=parse_shapes(shape),
        signature=signature,
        opt_level=opt_level,
        cache=cache,
    )
    print(printable(f"wrote {output}"))
