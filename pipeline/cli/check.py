"""`tosajit check`."""

from dataclasses import asdict
from typing import Annotated

import typer

from tosajit.dialects.errors import NodeSupport

from .. import api
from ..request import Settings
from .arguments import Backends, Json, ModelPath, parse_names
from .output import print_json, print_table
from .settings import takes


@takes("input_shapes", "signature", "rounding")
def check(
    model: ModelPath,
    settings: Settings,
    json: Json = False,
    profile: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Allow only these TOSA profiles: pro_int, pro_fp.")
    ] = None,
    extension: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Allow only these TOSA extensions, such as doubleround.")
    ] = None,
    level: Annotated[str | None, typer.Option(metavar="8k|none", help="Hold sizes to this TOSA level.")] = None,
    backends: Backends = None,
) -> None:
    """Say for each node whether it compiles, or fits a TOSA target, and if not, why. Exit with 1 unless all do."""
    nodes = api.check(
        model,
        input_shapes=settings["input_shapes"],
        rounding=settings["rounding"],
        signature=settings["signature"],
        profiles=parse_names(profile),
        extensions=parse_names(extension),
        level=level,
        backends=parse_names(backends) or ("jit",),
    )
    supported = sum(node.supported for node in nodes)
    if json:
        print_json({"nodes": [asdict(node) for node in nodes]})
    else:
        rows = [(node.index, node.operator, node.name, _verdict(node, bool(backends))) for node in nodes]
        print_table([">Node", "Operator", "Layer", "Supported"], rows)
        print(f"\n{supported} of {len(nodes)} nodes are supported")
    raise typer.Exit(0 if supported == len(nodes) else 1)


def _verdict(node: NodeSupport, with_backend: bool) -> str:
    if not node.supported:
        return f"no: {node.reason}"
    verdict = f"yes, on {node.backend}" if with_backend else "yes"
    if node.custom_ops and node.backend == "jit":
        verdict += f", with tosa.custom {', '.join(node.custom_ops)}"
    return f"{verdict} ({node.reason})" if node.reason else verdict
