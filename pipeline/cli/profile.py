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


@takes(*TO_RUN, "time_passes")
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
        return
    rows = [
        (
            " ".join(k.layers),
            k.kernel,
            f"{k.us:,.1f}",
            f"{k.us / (result.total_us or 1):.0%}",
            *((f"{k.macs:,}", f"{k.gops:.1f}", f"{k.share:.0%}") if k.gops else ()),
        )
        for k in (sorted(result.kernels, key=lambda k: -k.us)[:top] if top else result.kernels)
    ]
    print_table(["Layers", "Kernel", ">µs", ">Time", ">Multiply-adds", ">Gop/s", ">Of limit"], rows)
    print(f"\n{result.total_us:,.1f} µs in {len(result.kernels)} kernels")
    for dtype, gops in result.limits.items():
        print(f"One core's measured limit in {dtype} is {gops:.0f} Gop/s")
