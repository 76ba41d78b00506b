"""`tosajit compare`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..request import Settings
from ..sources import read_source
from .arguments import (
    Inputs,
    Json,
    Mean,
    ModelPath,
    MoreInputs,
    Std,
    input_paths,
    protect,
)
from .inputs import InputReader
from .output import print_json, print_table, printable
from .settings import TO_RUN, takes

Peer = StrEnum("Peer", ["reference", "xnnpack"])


@takes(*TO_RUN)
def compare(
    model: ModelPath,
    settings: Settings,
    more: MoreInputs = None,
    inputs: Inputs = None,
    against: Annotated[Peer, typer.Option(help="Which of LiteRT's kernels to compare with.")] = Peer.reference,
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
    """Compare each node's result with LiteRT's, on given or seeded inputs. Exit with 1 if any differs."""
    source = read_source(model)
    paths = input_paths(inputs, more)
    if save_first:
        protect([model, *paths], save_first)
        protect([model, *paths], save_first.parent / f"{save_first.stem}.npz")
    arrays = InputReader(source, api.compile(source, **settings), mean, std).read(paths) if paths else None
    result = api.compare(source, arrays, against=against.value, tolerance=tolerance, **settings)
    if json:
        print_json(result.to_dict())
    else:
        print_table(*result._table())
    if save_first and result.first:
        written = " and ".join(map(str, result.save_first(save_first)))
        print(printable(f"wrote {written}"), file=sys.stderr)
    raise typer.Exit(0 if result.matches else 1)
