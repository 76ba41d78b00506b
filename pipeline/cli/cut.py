"""`tosajit cut`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..host import mlir_libraries
from ..request import Settings
from .arguments import TflitePath, parse_names, protect
from .settings import takes


@takes("signature")
def cut(
    model: TflitePath,
    settings: Settings,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .tflite file to write.")],
    nodes: Annotated[
        list[str] | None, typer.Option(metavar="2-5,7", help="The nodes to keep: indices, ranges or layer names.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option(metavar="TENSOR", help="Start at this tensor or layer. Repeat it for more.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="TENSOR", help="End at this tensor or layer. Repeat it for more.")
    ] = None,
) -> None:
    """Write some nodes, or what lies between some tensors, as a model of its own."""
    if bool(nodes) == bool(inputs or outputs):
        raise typer.BadParameter("give either --nodes, or --inputs and --outputs")
    protect([model], output)

    mlir_libraries.load()
    from ..graph import Graph

    graph = Graph(model, signature=settings["signature"])
    if nodes:
        graph.cut(nodes=[graph.node(key) for key in _keys(parse_names(nodes) or [])])
    else:
        graph.cut(inputs=inputs or None, outputs=outputs or None)
    api.save(graph, output)
    print(graph)


def _keys(names: list[str]) -> Iterator[int | str]:
    for name in names:
        if not (match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", name, re.ASCII)):
            yield name
        elif indices := range(int(match[1]), int(match[2] or match[1]) + 1):
            yield from indices
        else:
            raise typer.BadParameter(f"expected the first node before the last, found {name}", param_hint="--nodes")
