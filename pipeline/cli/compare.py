"""`tosajit compare`."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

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
)
from .inputs import InputReader
from .output import print_json, print_table, printable
from .settings import TO_RUN, takes

if TYPE_CHECKING:
    from ..tools.comparison import Comparison, Difference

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
    json: Json = False,
    mean: Mean = None,
    std: Std = None,
) -> None:
    """Compare each node's result with LiteRT's, on given or seeded inputs. Exit with 1 if any differs."""
    source = read_source(model)
    paths = input_paths(inputs, more)
    arrays = InputReader(source, api.compile(source, **settings), mean, std).read(paths) if paths else None
    result = api.compare(source, arrays, against=against.value, tolerance=tolerance, **settings)
    if json:
        print_json(result.to_dict())
    else:
        rows = [(node.index, node.operator, node.name, *_figures(node)) for node in result.nodes]
        rows += [("", "output", output.name, *_figures(output)) for output in result.outputs]
        print_table([">Node", "Operator", "Layer", ">Values", ">Differ", ">By at most"], rows)
        print(f"\n{printable(_verdict(result))}")
    raise typer.Exit(0 if result.matches else 1)


def _figures(difference: Difference) -> tuple[str, ...]:
    if not difference.values and not difference.differing:
        return "-", "-", "-"
    return f"{difference.values:,}", f"{difference.differing:,}", f"{difference.largest:.3g}"


def _verdict(result: Comparison) -> str:
    peer = "XNNPACK" if result.against == "xnnpack" else "LiteRT's reference kernels"
    if first := result.first:
        amount = f"{first.differing:,} of {first.values:,} values, by at most {first.largest:.3g}"
        return f"The first node that differs from {peer} is {first.index} {first.operator} ({first.name}): {amount}"
    if result.matches:
        return f"No node differs from {peer}"
    return f"No node differs from {peer} when each stores its result, but an output of the fused model does"
