"""`tosajit report`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from .arguments import ModelPath, protect
from .output import printable
from .settings import TO_RUN, takes


@takes(*TO_RUN)
def report(
    model: ModelPath,
    settings: Settings,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where the page goes.")],
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to measure.")] = 0.5,
) -> None:
    """Write one HTML page that works offline: the graph, and each node's time and its IR at every stage."""
    protect([model], output)
    api.report(model, output, seconds=seconds, **settings)
    print(printable(f"wrote {output}"))
