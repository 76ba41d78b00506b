"""`tosajit report`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from .arguments import Inputs, Mean, MoreInputs, Std, TflitePath, input_paths, parse_scaling, protect
from .output import printable, warnings_as_notes
from .settings import TO_RUN, takes


@takes(*TO_RUN)
def report(
    model: TflitePath,
    settings: Settings,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where the page goes.")],
    more: MoreInputs = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FLOAT.tflite", readable=False, help="Also show the accuracy beside it.")
    ] = None,
    inputs: Inputs = None,
    mean: Mean = None,
    std: Std = None,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to measure.")] = 0.5,
) -> None:
    """Write one HTML page that works offline: the graph, and each node's time and its IR at every stage."""
    paths = input_paths(inputs, more)
    protect([model, *paths, *filter(None, [against])], output)
    means, stds = parse_scaling(mean, std)
    with warnings_as_notes():
        api.report(
            model, output, seconds=seconds, against=against, inputs=paths or None, mean=means, std=stds, **settings
        )
    print(printable(f"wrote {output}"))
