"""`tosajit compare`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import api
from ..request import Settings
from ..tools.peers import peer_of
from .arguments import Inputs, Json, Mean, MoreInputs, Std, TflitePath, input_paths, parse_scaling, protect
from .output import print_json, print_table, printable, warnings_as_notes
from .settings import TO_RUN, takes


@takes(*TO_RUN)
def compare(
    model: TflitePath,
    settings: Settings,
    more: MoreInputs = None,
    inputs: Inputs = None,
    against: Annotated[
        str,
        typer.Option(
            metavar="WHAT", help="LiteRT's `reference` or `xnnpack`, tflite-micro's `micro`, or FLOAT.tflite."
        ),
    ] = "reference",
    tolerance: Annotated[
        float, typer.Option(min=0, metavar="T", help="For floats, as a share of the tensor's largest magnitude.")
    ] = 1e-4,
    save_first: Annotated[
        Path | None,
        typer.Option(metavar="FILE.tflite", help="Write the first differing node as a model, and its inputs as .npz."),
    ] = None,
    json: Json = False,
    mean: Mean = None,
    std: Std = None,
) -> None:
    """Compare each node's result with LiteRT's, or with the float model's to see where quantization loses accuracy.

    Inputs may be a batch or a folder, and are seeded by default. Exit with 1 if a node differs from a runtime's.
    """
    paths = input_paths(inputs, more)
    if save_first:
        if not peer_of(against):
            raise typer.BadParameter("it is for a comparison with LiteRT", param_hint="--save-first")
        protect([model, *paths], save_first)
        protect([model, *paths], save_first.parent / f"{save_first.stem}.npz")
    means, deviations = parse_scaling(mean, std)
    keywords: dict[str, Any] = {"against": against, "tolerance": tolerance, "mean": means, "std": deviations}
    with warnings_as_notes():
        result = api.compare(model, paths or None, **keywords, **settings)
    if json:
        print_json(result.to_dict())
    else:
        print_table(*result._table())
    if not peer_of(against):
        return
    if save_first and result.first:
        written = " and ".join(map(str, result.save_first(save_first)))
        print(printable(f"wrote {written}"), file=sys.stderr)
    raise typer.Exit(0 if result.matches else 1)
