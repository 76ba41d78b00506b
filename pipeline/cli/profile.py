"""`tosajit profile`."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..host.files import write_file
from ..request import Settings
from .arguments import Json, ModelPath, protect
from .output import print_json, print_table
from .settings import TO_RUN, takes


@takes(*TO_RUN, "state", "time_passes")
def profile(
    model: ModelPath,
    settings: Settings,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="List only the slowest, slowest first.")] = None,
    json: Json = False,
    trace: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Also write a Chrome trace.")] = None,
    seconds: Annotated[float, typer.Option(min=0, metavar="S", help="How long to measure.")] = 0.5,
) -> None:
    """Measure each kernel's time, and how near it comes to this core's multiply-add limit."""
    protect([model], trace)
    result = api.profile(model, seconds=seconds, **settings)
    if trace:
        write_file(trace, dumps(result.chrome_trace()))
    if json:
        print_json(result.to_dict())
    else:
        print_table(*result._table(top))
